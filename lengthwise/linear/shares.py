"""Attributing the difference between two classes' logits to a row's terms, so that the parts add up to it."""

from collections.abc import Sequence

import numpy as np

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.linear.constants import COUNT_VALUES, Floats
from lengthwise.linear.model import LinearModel
from lengthwise.linear.terms import Terms
from lengthwise.text.tokens import interleave
from lengthwise.text.utf8 import Utf8Texts

_BATCH_BYTES = 100_000


def term_shares(
    model: LinearModel,
    texts: Sequence[str | None],
    pairs: Sequence[str | None] | None,
    terms: Terms,
    favoured: Ints,
    rivals: Ints,
    folds: Ints,
) -> Floats:
    """Return each term's contribution to its row's favoured logit minus the rival's.

    A feature's contribution is divided evenly among its occurrences, and each occurrence's among its terms.
    """
    from lengthwise.linear.characters import table_for
    from lengthwise.linear.occurrences import add_to_terms, locate_features

    assert model.featuriser is not None and model.idf is not None
    sources = Utf8Texts.of(interleave(texts, pairs))
    data, table, options = sources.data, table_for(sources), model.featuriser.options(pairs is not None)
    character_starts = np.flatnonzero(data & 0xC0 != 0x80)
    first_characters = np.searchsorted(character_starts, sources.bounds)
    row_bounds, row_terms = sources.bounds[:: terms.texts_per_row], terms.row_bounds
    term_starts = character_starts[first_characters[terms.texts] + terms.starts]
    term_starts -= np.repeat(row_bounds[:-1], np.diff(row_terms))

    shares = np.zeros(len(term_starts))
    filled = np.flatnonzero(np.diff(row_terms))
    for rows in np.split(filled, np.flatnonzero(np.diff(row_bounds[filled] // _BATCH_BYTES)) + 1):
        if not len(rows):
            break
        edges = zip(
            row_bounds[rows],
            sources.bounds[rows * terms.texts_per_row + 1],
            row_bounds[rows + 1],
            strict=True,
        )
        located = [
            locate_features(data[start:middle], data[middle:end], options, table)
            for start, middle, end in edges
        ]
        row_features, row_counts, indices, locations = zip(*located, strict=True)
        features, counts = np.concatenate(row_features), np.concatenate(row_counts)
        sizes = list(map(len, row_features))
        row_of, bounds = np.repeat(rows, sizes), bounds_of(sizes)

        frequencies = COUNT_VALUES[np.minimum(counts, len(COUNT_VALUES) - 1)]
        norms = np.sqrt(np.bincount(row_of, (frequencies * model.idf[model.feature_indices[features]]) ** 2))
        weights = model.weight_differences(features, favoured[row_of], rivals[row_of], folds[row_of])
        by_occurrence = weights * frequencies / norms[row_of] / counts
        for number, row in enumerate(rows.tolist()):
            own = slice(row_terms[row], row_terms[row + 1])
            values = by_occurrence[bounds[number] :]
            add_to_terms(values, indices[number], locations[number], term_starts[own], shares[own])
    return shares.astype(np.float32)
