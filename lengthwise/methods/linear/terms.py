"""The words and punctuation marks of a batch, and the features that they hash to.

A batch is one array of characters, so no word becomes a Python string. Stored models depend on these hashes.
"""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from lengthwise.core.hashing import stable_hash
from lengthwise.methods import markup
from lengthwise.methods.tokens import Ints, bounds_of, interleave

FEATURE_BITS = 24
# A term's features span it and the terms before: alone, with one, with two, and alone at a long text's end.
WIDTHS = (1, 2, 3, 1)
_LONG_TERMS, _ENDING_TERMS = 120, 40
_MOST_LACKING = 6
_BATCH_CHARACTERS = 100_000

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
# By code point, filled in as characters are met.
_kinds, _values = np.zeros(sys.maxunicode + 1, np.uint8), np.zeros(sys.maxunicode + 1, np.uint32)
_PLACE_FACTORS = np.array([stable_hash("place", place) % 2**32 | 1 for place in range(64)], np.uint32)

Hashes = NDArray[Any]  # of uint64


@dataclass(frozen=True)
class Terms:
    """A term is a word, a punctuation mark, or one character of a script without spaces."""

    sources: list[str]  # with their tags blanked
    sides: int
    bounds: Ints  # text t has the terms bounds[t]:bounds[t + 1]
    starts: Ints  # character positions in the term's own text
    ends: Ints
    kinds: Ints
    opens_paragraph: NDArray[np.bool_]
    by_term: Ints  # a column of features for each of `WIDTHS`; where a term lacks one, it has its first again

    @property
    def row_bounds(self) -> Ints:
        return self.bounds[:: self.sides]

    def features(self) -> tuple[Ints, Ints]:
        """Each row's distinct features: their bounds, and all of them in a line."""
        every, edges = self.by_term.flatten(), self.row_bounds * len(WIDTHS)
        for start, end in pairwise(edges.tolist()):
            every[start:end].sort()
        distinct = np.ones(len(every) + 1, bool)
        distinct[1:-1], distinct[edges] = every[1:] != every[:-1], True
        places = np.flatnonzero(distinct)
        return np.searchsorted(places, edges), every[places[:-1]]


def find_terms(texts: Sequence[str | None], pairs: Sequence[str | None] | None = None) -> Terms:
    sides = 1 if pairs is None else 2
    sources = [markup.blank_tags(text or "") for text in interleave(texts, pairs)]
    codes = np.frombuffer("\n".join(["", *sources, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
    kinds = _kinds_of(codes)
    apostrophes = np.flatnonzero(kinds == APOSTROPHE)
    inside = np.isin(kinds[apostrophes - 1], (LETTER, MARK)) & (kinds[apostrophes + 1] == LETTER)
    kinds[apostrophes] = np.where(inside, LETTER, SYMBOL)

    solid, letters, marks = kinds != SPACE, kinds == LETTER, kinds == MARK
    continues = (letters[1:] & (letters | marks)[:-1]) | (marks[1:] & solid[:-1])
    starts = np.flatnonzero(solid[1:] & ~continues) + 1
    ends = np.flatnonzero(solid[:-1] & ~continues) + 1
    bases = bounds_of([len(source) + 1 for source in sources]) + 1
    bounds = np.searchsorted(starts, bases)

    # A mark shares its letter's place, so that a composed and a decomposed accent hash alike.
    places = np.cumsum(~marks, dtype=np.uint8)
    places -= np.repeat(np.append(places[0], places[starts]), np.diff(starts, prepend=0, append=len(codes)))
    hashes = np.add.reduceat(_values.take(codes) * _PLACE_FACTORS.take(places & 63), starts, dtype=np.uint32)
    by_term = _features(hashes.astype(np.uint64), bounds, sides)

    opens_paragraph = np.zeros(len(starts) + 1, bool)
    line_breaks = np.searchsorted(starts, np.flatnonzero(codes == ord("\n")))
    opens_paragraph[line_breaks[1:][np.diff(line_breaks) == 0]] = True
    own_bases = np.repeat(bases[:-1], np.diff(bounds))
    return Terms(
        sources,
        sides,
        bounds,
        starts - own_bases,
        ends - own_bases,
        kinds[starts],
        opens_paragraph[:-1],
        by_term,
    )


def in_batches(
    texts: Sequence[str | None], pairs: Sequence[str | None] | None
) -> Iterator[tuple[slice, Terms]]:
    """The terms of a few rows at a time, which bounds memory and keeps the work in the cache."""
    sizes = np.array([len(text or "") for text in interleave(texts, pairs)], np.int64)
    reached = bounds_of(sizes)[:: 1 if pairs is None else 2][:-1] // _BATCH_CHARACTERS
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(reached)) + 1).tolist(), len(texts)]):
        yield slice(start, end), find_terms(texts[start:end], None if pairs is None else pairs[start:end])


def features_of(texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> tuple[Ints, Ints]:
    """`Terms.features` of any number of rows."""
    bounds, features = zip(*(terms.features() for _, terms in in_batches(texts, pairs)), strict=True)
    return bounds_of(np.concatenate(list(map(np.diff, bounds)))), np.concatenate(features)


def _kinds_of(codes: Ints) -> Ints:
    kinds = _kinds.take(codes)
    if kinds.all():
        return kinds
    for code in np.unique(codes[kinds == _UNSEEN]).tolist():
        kind = next(kind for kind, members in _KINDS.items() if members.match(chr(code)))
        plain = "'" if kind == APOSTROPHE else unicodedata.normalize("NFKD", chr(code)).lower()
        _values[code] = 0 if kind == SPACE else sum(map(stable_hash, plain)) % 2**32
        _kinds[code] = kind
    return _kinds.take(codes)


def _features(hashes: Hashes, bounds: Ints, sides: int) -> Ints:
    if sides == 2:  # a word means something else on each side, and when the other side has it too
        texts = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint64), np.diff(bounds))
        shared = np.isin(texts << 32 | hashes, (texts ^ 1) << 32 | hashes)
        hashes = hashes | (texts & 1) << 32 | shared.astype(np.uint64) << 33
    lengths = np.diff(bounds)
    filled = np.flatnonzero(lengths)
    firsts, alone = bounds[filled], _mixed(hashes)
    with_one = np.roll(alone, 1) + hashes
    with_one[firsts] = hashes[firsts] + 1
    if sides == 2:  # a side's first place tells instead how many of its terms the other side lacks
        lacking = np.diff(bounds_of(~shared)[bounds])[filled]
        with_one[firsts] = np.minimum(lacking, _MOST_LACKING) * 2 + filled % 2
    with_one = _mixed(with_one)
    # In a pair, longer phrases would learn by heart the texts that many rows share.
    with_two = _mixed(np.roll(with_one, 1) + hashes) if sides == 1 else alone
    with_two[firsts] = alone[firsts]
    ending = (bounds[1:][lengths >= _LONG_TERMS, None] - np.arange(1, _ENDING_TERMS + 1)).reshape(-1)
    at_end = alone.copy()
    at_end[ending] = _mixed(alone[ending])
    return (np.stack([alone, with_one, with_two, at_end], axis=1) >> 64 - FEATURE_BITS).astype(np.int32)


def _mixed(hashes: Hashes) -> Hashes:
    hashes = hashes * 0x9E3779B97F4A7C15
    return (hashes ^ hashes >> 29) * 0xBF58476D1CE4E5B9
