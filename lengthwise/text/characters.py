"""A batch's texts as one array of characters, each with flags for what it is."""

import sys
from copy import copy
from functools import cache
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.text import markup
from lengthwise.text.tokens import Tokens

SPACE, PUNCTUATION, MARK, JOINER, UNSPACED, DIGIT, LETTER, DASH, SIGN, CLAUSE_END = (
    np.uint16(1 << n) for n in range(10)
)
TAG, ADDRESS, PROTECTED = (np.uint16(1 << n) for n in range(10, 13))  # set for spans of a text

DASHES = r"\-‐‑–－"

_CLASSES = {
    SPACE: r"\s",
    PUNCTUATION: r"\p{P}",
    MARK: r"\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}",  # one grapheme with the character before
    JOINER: r"\p{GCB=Prepend}\p{InCB=Linker}",  # one grapheme with the character after
    UNSPACED: r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー",
    DIGIT: r"\d",
    LETTER: r"\p{L}",
    DASH: DASHES,
    SIGN: "%％٪‰‱#＃@＠§",
    CLAUSE_END: r"\p{Terminal_Punctuation}…—–()",
}


@cache
def _flags_by_code() -> NDArray[np.uint16]:
    everything = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    flags = np.zeros(len(everything), np.uint16)
    for flag, members in _CLASSES.items():
        for run in regex.finditer(f"[{members}]+", everything):
            flags[run.start() : run.end()] |= flag
    return flags


def flags_of(character: str) -> np.uint16:
    return _flags_by_code()[ord(character)]


def _codes_of(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def unescaped(text: str) -> tuple[str, Ints | None]:
    """Return the text with its HTML entities decoded, and the source position of each character.

    The positions include the text's end. They are None if the text has no entities.
    """
    entities = markup.entities(text) if "&" in text else []
    if not entities:
        return text, None
    kept, pieces, reached = np.ones(len(text) + 1, bool), [], 0
    for start, end, character in entities:
        kept[start + 1 : end] = False
        pieces += [text[reached:start], character]
        reached = end
    return "".join(pieces) + text[reached:], np.flatnonzero(kept)


class Characters:
    """The characters of a batch, and their flags.

    Positions index `joined`, which has a line break before and after every text.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.texts = tokens.texts
        self.joined = "\n".join(["", *self.texts, ""])
        self.bases: Ints = bounds_of([len(text) + 1 for text in self.texts]) + 1
        self.codes = _codes_of(self.joined)
        self.flags = _flags_by_code().take(self.codes)
        token_bases = np.repeat(self.bases[:-1], np.diff(tokens.bounds))
        self.token_starts, self.token_ends = tokens.starts + token_bases, tokens.ends + token_bases
        self._origins: Ints | None = None

    def as_read(self) -> Self:
        """Return the characters with HTML entities decoded. Texts and tokens still refer to the source."""
        joined, origins = unescaped(self.joined)
        if origins is None:
            return self
        read = copy(self)
        read.joined, read.codes, read._origins = joined, _codes_of(joined), origins
        read.bases, read.flags = read.from_source(self.bases), self.flags.take(origins[:-1])
        changed = np.flatnonzero(read.codes != self.codes.take(origins[:-1]))
        changed = changed[read.flags[changed] & (TAG | ADDRESS) == 0]
        read.flags[changed] = read.flags[changed] & PROTECTED | _flags_by_code().take(read.codes[changed])
        return read

    def to_source(self, positions: Ints) -> Ints:
        return positions if self._origins is None else self._origins[positions]

    def from_source(self, positions: Ints) -> Ints:
        return positions if self._origins is None else np.searchsorted(self._origins, positions)

    def where(self, flag: np.uint16) -> Ints:
        return np.flatnonzero(self.flags & flag != 0)

    def text_at(self, positions: Ints) -> Ints:
        return np.searchsorted(self.bases, positions, "right") - 1
