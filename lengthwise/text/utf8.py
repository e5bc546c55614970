"""Texts as Arrow keeps them: one run of UTF-8 bytes, which compiled code reads without Python strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, bounds_of


@dataclass(frozen=True)
class Utf8Texts:
    """Text t is `data[bounds[t]:bounds[t + 1]]`. A missing text is empty. Both arrays are read-only."""

    data: NDArray[np.uint8]
    bounds: Ints  # of int64; the first need not be 0

    def __post_init__(self) -> None:
        # numba would compile every function once more for arrays that can be written to.
        self.data.flags.writeable = self.bounds.flags.writeable = False

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Self:
        encoded = [(text or "").encode("utf-8", "surrogatepass") for text in texts]
        bounds = bounds_of(np.array([len(text) for text in encoded], np.int64))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), bounds.astype(np.int64))

    def strings(self) -> list[str]:
        data = self.data.data
        return [
            str(data[start:end], "utf-8", "surrogatepass") for start, end in pairwise(self.bounds.tolist())
        ]

    def take(self, rows: Ints) -> Self:
        """Return a copy of the texts at these indices."""
        starts, ends, data = self.bounds[rows], self.bounds[rows + 1], self.data.data
        taken = b"".join([data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)])
        return type(self)(np.frombuffer(taken, np.uint8), bounds_of(ends - starts))


def utf8_inputs(
    texts: Sequence[str | None], pairs: Sequence[str | None] | None
) -> tuple[Utf8Texts, Utf8Texts | None]:
    return Utf8Texts.of(texts), None if pairs is None else Utf8Texts.of(pairs)
