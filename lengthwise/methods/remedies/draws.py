"""A row's random choices, which follow from the seed and the row's number alone."""

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.hashing import stable_hash
from lengthwise.methods.tokens import Ints


def uniform(seed: int, rows: Ints, purpose: str) -> NDArray[np.float64]:
    """One number from 0 up to 1 for each row."""
    return np.array([stable_hash(seed, row, purpose) >> 10 for row in rows.tolist()], np.int64) / 2**53


def generator(seed: int, row: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(stable_hash(seed, row, purpose))
