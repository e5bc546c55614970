"""Dividing a row's lead exactly among its terms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lengthwise.methods.linear.featuriser import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.methods.linear.terms import Terms
from lengthwise.methods.tokens import Ints, interleave
from lengthwise.methods.utf8 import Utf8Texts

if TYPE_CHECKING:
    from lengthwise.methods.linear.model import LinearModel

_BATCH_BYTES = 100_000


def term_shares(
    model: "LinearModel",
    texts: Sequence[str | None],
    pairs: Sequence[str | None] | None,
    terms: Terms,
    favoured: Ints,
    rivals: Ints,
    folds: Ints,
) -> Floats:
    """A feature's part of the lead is divided evenly among its occurrences, and theirs among their terms."""
    from lengthwise.methods.linear.characters import table_for
    from lengthwise.methods.linear.features import occurrences

    assert model.featuriser is not None and model.rarities is not None
    sources = Utf8Texts.of(interleave(texts, pairs))
    data, table, options = sources.data, table_for(sources), model.featuriser.options(pairs is not None)
    character_starts = np.flatnonzero(data & 0xC0 != 0x80)
    first_characters = np.searchsorted(character_starts, sources.bounds)
    term_starts = character_starts[first_characters[terms.texts] + terms.starts]

    shares = np.zeros(len(term_starts))
    row_bounds, row_terms = sources.bounds[:: terms.sides], terms.row_bounds
    filled = np.flatnonzero(np.diff(row_terms))
    for rows in np.split(filled, np.flatnonzero(np.diff(row_bounds[filled] // _BATCH_BYTES)) + 1):
        edges = zip(
            row_bounds[rows], sources.bounds[rows * terms.sides + 1], row_bounds[rows + 1], strict=True
        )
        found = [
            occurrences(data[start:middle], data[middle:end], options, table, True)
            for start, middle, end in edges
        ]
        if not found:
            break
        sizes = [len(features) for features, _ in found]
        row_of = np.repeat(rows, sizes)
        keys = row_of << FEATURE_BITS | np.concatenate([features for features, _ in found])
        keys, key_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        key_rows, features = keys >> FEATURE_BITS, keys & FEATURE
        values = COUNT_VALUES[np.minimum(counts, len(COUNT_VALUES) - 1)]
        lengths = np.sqrt(np.bincount(key_rows, (values * model.rarities[model.places[features]]) ** 2))
        leads = model.leads(features, favoured[key_rows], rivals[key_rows], folds[key_rows])
        parts = (leads * values / lengths[key_rows] / counts)[key_of]

        positions = np.concatenate([places[: 2 * len(features)] for features, places in found]).reshape(-1, 2)
        spanned = np.searchsorted(term_starts, positions.T + row_bounds[row_of], "right") - 1
        firsts, lasts = np.maximum(spanned, row_terms[row_of])
        parts /= lasts + 1 - firsts
        while len(parts):
            np.add.at(shares, firsts, parts)
            goes_on = firsts < lasts
            firsts, lasts, parts = firsts[goes_on] + 1, lasts[goes_on], parts[goes_on]
    return shares.astype(np.float32)
