"""Measures of generated text that need no model: keyword coverage, diversity and copying."""

import zlib
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

COPY_WORDS = 8  # shorter n-grams recur by chance in texts on the same subject

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def words_of(text: str | None) -> list[str]:
    """Return a text's words, without case or punctuation. In a script without spaces, each character is a
    word.
    """
    return _WORD.findall((text or "").casefold())


def runs(words: Sequence[str], length: int) -> Hashes:
    """Return a hash of each word n-gram of this length."""
    singles = np.array([zlib.crc32(word.encode()) for word in words], np.uint64)
    hashes = np.zeros(max(0, len(words) - length + 1), np.uint64)
    for offset in range(length):
        hashes = hashes * _MIXER + singles[offset : offset + len(hashes)]
    return hashes


def keywords_used(keywords: Sequence[str], words: Sequence[str]) -> tuple[int, int]:
    """Return how many distinct keywords occur as whole words, and how many there are."""
    wanted = {" ".join(words_of(keyword)) for keyword in keywords} - {""}
    text = f" {' '.join(words)} "
    return sum(f" {keyword} " in text for keyword in wanted), len(wanted)


def among(hashes: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Mark the hashes that are in `known`, which must be sorted."""
    if not len(known):
        return np.zeros(len(hashes), bool)
    return known[np.searchsorted(known, hashes).clip(max=len(known) - 1)] == hashes


def copied_words(words: Sequence[str], known: Hashes) -> int:
    """Count the words that lie in one of the known n-grams of `COPY_WORDS` words."""
    starts = among(runs(words, COPY_WORDS), known)
    return int(np.count_nonzero(np.convolve(starts, np.ones(COPY_WORDS, int)))) if starts.any() else 0
