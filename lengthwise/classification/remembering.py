"""A network that reads each distinct sequence once."""

import numpy as np

from lengthwise.actors import Forward
from lengthwise.methods.model_inputs import Sequences


class RememberingForward:
    """It keeps every output, so make a new one for each batch of rows."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._outputs: dict[bytes, np.ndarray] = {}

    def __call__(self, sequences: Sequences) -> np.ndarray:
        keys = [
            sequences.ids[start:end].tobytes() + sequences.types[start:end].tobytes()
            for start, end in zip(sequences.bounds[:-1], sequences.bounds[1:], strict=True)
        ]
        unread = {key: number for number, key in enumerate(keys) if key not in self._outputs}
        if unread:
            outputs = self._forward(sequences.take(np.array(list(unread.values()))))
            self._outputs.update(zip(unread, outputs, strict=True))
        return np.array([self._outputs[key] for key in keys])
