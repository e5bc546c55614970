"""Which rows a guide was fitted on, so that it can shorten those without leaking their labels.

Plain cross-fitting is not enough. If each of two rows is shortened by a guide that saw the other's label,
both keep the words on which their labels agree. A classifier that trains on one and is validated on the other
then scores 70% on random labels. So the folds lie in a ring, and each learns only from the half of the ring
before it: of any two folds, just one learns from the other. A new row is shortened by a guide of all folds.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, Mask

_BITS = 2**22


def learns_from(folds: int) -> Mask:
    """Return a matrix that marks, for each of an odd number of folds, the folds that its guide may see."""
    steps_back = np.subtract.outer(np.arange(folds), np.arange(folds)) % folds
    return (steps_back > 0) & (steps_back <= folds // 2)


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A Bloom filter of the rows' hashes, which takes 512 KB for any number of rows.

    A new row that is mistaken for a fitted one is only shortened by its fold's guide. That is common only
    after millions of rows, when a fold's guide is as good as the guide of all.
    """

    bits: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(_BITS // 8, np.uint8))

    def add(self, hashes: Ints) -> None:
        np.bitwise_or.at(self.bits, *self._bytes_and_masks(hashes))

    def contains(self, hashes: Ints) -> Mask:
        indices, masks = self._bytes_and_masks(hashes)
        return self.bits[indices] & masks > 0

    def _bytes_and_masks(self, hashes: Ints) -> tuple[Ints, NDArray[np.uint8]]:
        return (hashes >> 3) % len(self.bits), (1 << (hashes & 7)).astype(np.uint8)
