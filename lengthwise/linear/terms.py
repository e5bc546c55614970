"""The words and punctuation marks of a batch, with their positions, from which clauses are made.

A batch is one array of characters, so no word becomes a Python string. Models of version 1 depend on this.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.text import markup
from lengthwise.text.tokens import interleave

_UNSEEN, SPACE, LETTER, MARK, APOSTROPHE, UNSPACED, SYMBOL, STOP = range(8)
_KINDS = {
    SPACE: regex.compile(r"[\s\p{Cc}\u200b\ufeff]"),
    MARK: regex.compile(r"[\p{M}\p{Cf}\p{Emoji_Modifier}]"),
    APOSTROPHE: regex.compile("['’´`]"),
    STOP: regex.compile(r"[\p{Terminal_Punctuation}…—–]"),
    UNSPACED: regex.compile(
        r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
    ),
    LETTER: regex.compile(r"\w"),
    SYMBOL: regex.compile("."),
}
# By code point, filled in when a character is first seen.
_kinds = np.zeros(sys.maxunicode + 1, np.uint8)


@dataclass(frozen=True)
class Terms:
    """A term is a word, a punctuation mark, or one character of a script without spaces."""

    sources: list[str]  # with their tags blanked
    texts_per_row: int
    bounds: Ints  # text t has the terms bounds[t]:bounds[t + 1]
    starts: Ints  # character positions in the term's own text
    ends: Ints
    kinds: Ints
    opens_paragraph: Mask

    @property
    def row_bounds(self) -> Ints:
        return self.bounds[:: self.texts_per_row]

    @property
    def texts(self) -> Ints:
        return np.repeat(np.arange(len(self.sources)), np.diff(self.bounds))


def code_points(sources: list[str]) -> tuple[Ints, Ints]:
    """Return the code points of all texts, with a line break around each, and where each text starts."""
    codes = np.frombuffer("\n".join(["", *sources, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
    return codes, bounds_of([len(source) + 1 for source in sources]) + 1


def find_terms(texts: Sequence[str | None], pairs: Sequence[str | None] | None = None) -> Terms:
    """Split a batch of texts, or of pairs, into words and punctuation marks."""
    texts_per_row = 1 if pairs is None else 2
    sources = [markup.blank_tags(text or "") for text in interleave(texts, pairs)]
    codes, bases = code_points(sources)
    kinds = kinds_of(codes)
    apostrophes = np.flatnonzero(kinds == APOSTROPHE)
    inside = np.isin(kinds[apostrophes - 1], (LETTER, MARK)) & (kinds[apostrophes + 1] == LETTER)
    kinds[apostrophes] = np.where(inside, LETTER, SYMBOL)

    non_space, letters, marks = kinds != SPACE, kinds == LETTER, kinds == MARK
    continues = (letters[1:] & (letters | marks)[:-1]) | (marks[1:] & non_space[:-1])
    starts = np.flatnonzero(non_space[1:] & ~continues) + 1
    ends = np.flatnonzero(non_space[:-1] & ~continues) + 1
    bounds = np.searchsorted(starts, bases)

    opens_paragraph = np.zeros(len(starts) + 1, bool)
    line_breaks = np.searchsorted(starts, np.flatnonzero(codes == ord("\n")))
    opens_paragraph[line_breaks[1:][np.diff(line_breaks) == 0]] = True
    term_bases = np.repeat(bases[:-1], np.diff(bounds))
    return Terms(
        sources,
        texts_per_row,
        bounds,
        starts - term_bases,
        ends - term_bases,
        kinds[starts],
        opens_paragraph[:-1],
    )


def kinds_of(codes: Ints) -> Ints:
    kinds = _kinds.take(codes)
    if kinds.all():
        return kinds
    for code in np.unique(codes[kinds == _UNSEEN]).tolist():
        _kinds[code] = next(kind for kind, members in _KINDS.items() if members.match(chr(code)))
    return _kinds.take(codes)
