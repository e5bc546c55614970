"""Texts as Arrow keeps them: one run of UTF-8 bytes, which compiled code reads without Python strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.methods.tokens import Ints, bounds_of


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
