"""The cross-validation fold of a row. The formula never changes, since stored guides depend on it."""

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.text.utf8 import Utf8Texts

FOLDS = 5


def hash_folds(hashes: Ints) -> Ints:
    """Return each row's fold from the hash of its text, or from the hash that its group shares."""
    return (hashes % FOLDS).astype(np.int8)


def text_folds(texts: Utf8Texts, pairs: Utf8Texts | None) -> Ints:
    """Return each row's fold from its text alone, so that copies share one."""
    from lengthwise.linear.hashing import text_hashes  # lazy import: numba is slow to import

    return hash_folds(text_hashes(texts, pairs))
