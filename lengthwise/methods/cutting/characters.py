"""A batch's texts as one array of characters, each with flags for what it is."""

import sys
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

from lengthwise.methods.tokens import Ints, Tokens, bounds_of

SPACE, PUNCTUATION, MARK, UNSPACED, DIGIT, CLAUSE_END, TAG, PROTECTED = (np.uint8(1 << n) for n in range(8))

_CLASSES = {
    SPACE: r"\s",
    PUNCTUATION: r"\p{P}",
    MARK: r"\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}",
    UNSPACED: r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー",
    DIGIT: "0-9",
    CLAUSE_END: r"\p{Terminal_Punctuation}…—–()",
}


@cache
def _flags_by_code() -> NDArray[np.uint8]:
    everything = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    flags = np.zeros(len(everything), np.uint8)
    for flag, members in _CLASSES.items():
        for run in regex.finditer(f"[{members}]+", everything):
            flags[run.start() : run.end()] |= flag
    return flags


def flags_of(character: str) -> np.uint8:
    return _flags_by_code()[ord(character)]


class Characters:
    """Positions are in `joined`, where a line break stands before and after every text."""

    def __init__(self, tokens: Tokens) -> None:
        self.texts = tokens.texts
        self.joined = "\n".join(["", *self.texts, ""])
        self.bases = bounds_of([len(text) + 1 for text in self.texts]) + 1
        self.codes = np.frombuffer(self.joined.encode("utf-32-le"), "<u4")
        self.flags = _flags_by_code().take(self.codes)
        token_bases = np.repeat(self.bases[:-1], np.diff(tokens.bounds))
        self.token_starts, self.token_ends = tokens.starts + token_bases, tokens.ends + token_bases

    def where(self, flag: np.uint8) -> Ints:
        return np.flatnonzero(self.flags & flag != 0)

    def text_at(self, positions: Ints) -> Ints:
        return np.searchsorted(self.bases, positions, "right") - 1
