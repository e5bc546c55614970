"""Keeping one network loaded, with its outputs, for a job that runs it on the same rows again and again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lengthwise.networks.inputs import Sequences

Forward = Callable[[Sequences], np.ndarray]

_MAX_BYTES = 2**28  # later outputs are not kept


class RememberedOutputs:
    def __init__(self) -> None:
        self._forward: Forward | None = None
        self._outputs: dict[bytes, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a worker sees each row once, and gets no memory

    def around(self, load: Callable[[], Forward]) -> Forward:
        """Return the network, which is loaded only the first time."""
        self._forward = self._forward or load()
        return self._remembered

    def _remembered(self, sequences: Sequences) -> np.ndarray:
        assert self._forward is not None
        keys = [ids.tobytes() for ids in np.split(sequences.ids, sequences.bounds[1:-1])]
        new: dict[bytes, np.ndarray] = {}
        if missing := [row for row, key in enumerate(keys) if key not in self._outputs]:
            outputs = self._forward(sequences.take(np.array(missing)))
            new = {keys[row]: output for row, output in zip(missing, outputs, strict=True)}
            if len(self._outputs) * outputs[0].nbytes < _MAX_BYTES:
                self._outputs |= new
        return np.stack([new[key] if key in new else self._outputs[key] for key in keys])
