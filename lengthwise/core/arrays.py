"""Types of NumPy arrays, and sequences of different lengths that are held in one flat array."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def bounds_of(lengths: Sequence[int] | Ints | Mask) -> NDArray[np.int64]:
    """Return the offsets of consecutive segments of these lengths: the start of each, then the end of the
    last.
    """
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def positions_within(bounds: Ints) -> NDArray[np.int64]:
    """Return each element's index within its segment. Bounds [0, 2, 5] give [0, 1, 0, 1, 2]."""
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
