"""Version 1 of the featuriser, for the models that were stored with it. Its output must never change."""

import sys
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, bounds_of, positions_within
from lengthwise.core.hashing import stable_hash
from lengthwise.linear.constants import FEATURE_BITS, Floats
from lengthwise.linear.folds import FOLDS
from lengthwise.linear.terms import APOSTROPHE, MARK, SPACE, Terms, code_points, find_terms, kinds_of
from lengthwise.text.tokens import interleave

Hashes = NDArray[Any]  # of uint64
Texts = Sequence[str | None]

# The terms that each of a term's features spans: a unigram, a bigram, a trigram, and a long text's ending.
_WIDTHS = (1, 2, 3, 1)
_LONG_TERMS, _ENDING_TERMS = 120, 40
_MAX_UNSHARED = 6
_BATCH_CHARACTERS = 100_000
_POSITION_FACTORS = np.array([stable_hash("place", index) % 2**32 | 1 for index in range(64)], np.uint32)
# By code point, filled in when a character is first seen.
_values, _is_seen = np.zeros(sys.maxunicode + 1, np.uint32), np.zeros(sys.maxunicode + 1, bool)


class _Model(Protocol):
    """The parts of `LinearModel` that this module reads."""

    @property
    def weights(self) -> Floats: ...

    @property
    def intercepts(self) -> Floats: ...

    @property
    def feature_indices(self) -> Ints: ...

    def weight_differences(self, features: Ints, favoured: Ints, rivals: Ints, folds: Ints) -> Floats: ...


def text_folds(texts: Texts, pairs: Texts | None) -> Ints:
    rows = zip(texts, pairs or [None] * len(texts), strict=True)
    return np.array([stable_hash("validation", text, pair) % FOLDS for text, pair in rows], np.int8)


def scores(model: _Model, texts: Texts, pairs: Texts | None, folds: Ints) -> Floats:
    """Return each row's scores. Rows are scored in small batches, which bounds memory."""
    from scipy.sparse import csr_array

    _, size, columns = model.weights.shape
    result = np.empty((len(texts), columns), np.float32)
    lengths = [len(text or "") for text in interleave(texts, pairs)]
    reached = bounds_of(lengths)[:: 1 if pairs is None else 2][:-1] // _BATCH_CHARACTERS
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(reached)) + 1).tolist(), len(texts)]):
        terms = find_terms(texts[start:end], None if pairs is None else pairs[start:end])
        bounds, features = _distinct(terms, _features_by_term(terms))
        counts, models = np.diff(bounds), folds[start:end].astype(np.int64)
        indices = model.feature_indices[features] + np.repeat(models * size, counts)
        shape = (len(counts), len(model.weights) * size)
        rows = csr_array((np.repeat(_scales(counts), counts), indices, bounds), shape)
        result[start:end] = rows @ model.weights.reshape(-1, columns) + model.intercepts[models]
    return result


def row_scales(terms: Terms) -> Floats:
    """Return the value of each of a row's features, which is one over its L2 norm."""
    return _scales(np.diff(_distinct(terms, _features_by_term(terms))[0]))


def evidence(model: _Model, terms: Terms, favoured: Ints, rivals: Ints, folds: Ints) -> Floats:
    """Return each term's unigram weight, plus an even share of the weight of each n-gram that it is in."""
    by_term, counts = _features_by_term(terms), np.diff(terms.row_bounds)
    folds, favoured, rivals = (np.repeat(values, counts) for values in (folds, favoured, rivals))
    totals = model.weight_differences(by_term[:, 0], favoured, rivals, folds)
    positions = positions_within(terms.bounds)
    for features, width in zip(by_term.T[1:], _WIDTHS[1:], strict=True):
        differences = model.weight_differences(features, favoured, rivals, folds)
        shares = differences * (features != by_term[:, 0]) / np.minimum(positions + 1, width)
        for back in range(min(width, len(totals))):
            totals[: len(totals) - back] += (shares * (positions >= back))[back:]
    return totals


def _scales(feature_counts: Ints) -> Floats:
    return np.maximum(feature_counts, 1).astype(np.float32) ** -0.5


def _distinct(terms: Terms, by_term: Ints) -> tuple[Ints, Ints]:
    """Return each row's distinct features, as the rows' bounds and one flat array."""
    flat, edges = by_term.flatten(), terms.row_bounds * len(_WIDTHS)
    for start, end in pairwise(edges.tolist()):
        flat[start:end].sort()
    distinct = np.ones(len(flat) + 1, bool)
    distinct[1:-1], distinct[edges] = flat[1:] != flat[:-1], True
    indices = np.flatnonzero(distinct)
    return np.searchsorted(indices, edges), flat[indices[:-1]]


def _features_by_term(terms: Terms) -> Ints:
    """Return a column of features for each of `_WIDTHS`. A term that lacks one repeats its unigram."""
    codes, bases = code_points(terms.sources)
    kinds, starts = kinds_of(codes), terms.starts + bases[terms.texts]
    unseen = ~_is_seen.take(codes)
    for code, kind in set(zip(codes[unseen].tolist(), kinds[unseen].tolist(), strict=True)):
        plain = "'" if kind == APOSTROPHE else unicodedata.normalize("NFKD", chr(code)).lower()
        _values[code] = 0 if kind == SPACE else sum(map(stable_hash, plain)) % 2**32
        _is_seen[code] = True
    # A mark shares its letter's position, so that a composed and a decomposed accent hash alike.
    positions = np.cumsum(kinds != MARK, dtype=np.uint8)
    positions -= np.repeat(
        np.append(positions[0], positions[starts]), np.diff(starts, prepend=0, append=len(codes))
    )
    hashes = np.add.reduceat(
        _values.take(codes) * _POSITION_FACTORS.take(positions & 63), starts, dtype=np.uint32
    )
    return _features(hashes.astype(np.uint64), terms.bounds, terms.texts_per_row)


def _features(hashes: Hashes, bounds: Ints, texts_per_row: int) -> Ints:
    if texts_per_row == 2:  # a word means something else in each text, and when both texts have it
        texts = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint64), np.diff(bounds))
        shared = np.isin(texts << 32 | hashes, (texts ^ 1) << 32 | hashes)
        hashes = hashes | (texts & 1) << 32 | shared.astype(np.uint64) << 33
    lengths = np.diff(bounds)
    filled = np.flatnonzero(lengths)
    firsts, unigrams = bounds[filled], _mixed(hashes)
    bigrams = np.roll(unigrams, 1) + hashes
    bigrams[firsts] = hashes[firsts] + 1
    if texts_per_row == 2:  # a text's first bigram is instead the count of terms that the other text lacks
        unshared = np.diff(bounds_of(~shared)[bounds])[filled]
        bigrams[firsts] = np.minimum(unshared, _MAX_UNSHARED) * 2 + filled % 2
    bigrams = _mixed(bigrams)
    # In a pair, longer n-grams would memorise the texts that many rows share.
    trigrams = _mixed(np.roll(bigrams, 1) + hashes) if texts_per_row == 1 else unigrams
    trigrams[firsts] = unigrams[firsts]
    ending = (bounds[1:][lengths >= _LONG_TERMS, None] - np.arange(1, _ENDING_TERMS + 1)).reshape(-1)
    at_end = unigrams.copy()
    at_end[ending] = _mixed(unigrams[ending])
    return (np.stack([unigrams, bigrams, trigrams, at_end], axis=1) >> 64 - FEATURE_BITS).astype(np.int32)


def _mixed(hashes: Hashes) -> Hashes:
    hashes = hashes * 0x9E3779B97F4A7C15
    return (hashes ^ hashes >> 29) * 0xBF58476D1CE4E5B9
