"""Rejecting generated texts that aren't worth training on: blank, copied or repetitive ones."""

from collections.abc import Sequence

import numpy as np

from lengthwise.core.hashing import stable_hash
from lengthwise.generation.text_metrics import COPY_WORDS, Hashes, runs

BLANK, COPIED, REPEATED, OTHER_CLASS = REASONS = ("blank", "copied", "repeated", "other_class")

_MAX_SHARED = 0.5  # of a text's words, or of its trigrams


def passages(words: Sequence[str]) -> Hashes:
    """Return the hashes of a text's word n-grams and, last, of the whole text, which may be shorter."""
    return np.append(runs(words, COPY_WORDS), np.uint64(stable_hash(*words)))


def is_mostly_among(words: Sequence[str], known: set[int]) -> bool:
    """Return whether the whole text, or over half of its words, lie in known passages."""
    *starts, whole = (passage in known for passage in passages(words).tolist())
    shared = int(np.count_nonzero(np.convolve(starts, np.ones(COPY_WORDS)))) if starts else 0
    return whole or shared > _MAX_SHARED * len(words)


def rejection_reason(words: Sequence[str], real: set[int], kept: set[int]) -> str | None:
    """Return why a generated text is rejected, or None to keep it.

    `real` holds the `passages` of the real rows, and `kept` those of the generated texts kept so far.
    """
    if not words:
        return BLANK
    if is_mostly_among(words, real):
        return COPIED
    trigrams = runs(words, 3)
    if len(np.unique(trigrams)) < _MAX_SHARED * len(trigrams) or is_mostly_among(words, kept):
        return REPEATED
    return None
