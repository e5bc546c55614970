"""The compiled passes that trace a row's features back to the terms that they came from."""

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.core.compiling import compiled
from lengthwise.linear.characters import Bytes, Letters
from lengthwise.linear.features import LONGEST_NGRAM, feature_table_size, occurrences


@compiled
def locate_features(
    text: Bytes, pair: Bytes, options: tuple[bool, int, bool], table: Letters
) -> tuple[Letters, Letters, Letters, Letters]:
    """Return a row's distinct features, their counts, each occurrence's index among them, and the locations.

    The locations are those of `occurrences`.
    """
    occurring, locations = occurrences(text, pair, options, table, np.bool_(True))
    size = feature_table_size(len(occurring))
    numbers = np.empty(size, np.uint32)  # a hash table of indices, counted from 1
    for slot in range(size):
        numbers[slot] = 0
    features, counts, distinct = np.empty(size, np.uint32), np.empty(size, np.uint32), 0
    for at in range(len(occurring)):
        slot = occurring[at] & size - 1
        while numbers[slot] and features[numbers[slot] - 1] != occurring[at]:
            slot = slot + 1 & size - 1
        if not numbers[slot]:
            features[distinct], counts[distinct] = occurring[at], 0
            distinct += 1
            numbers[slot] = distinct
        occurring[at] = numbers[slot] - 1
        counts[occurring[at]] += 1
    return features[:distinct], counts[:distinct], occurring, locations


@compiled
def add_to_terms(
    values: NDArray[np.float64],
    indices: Letters,
    locations: Letters,
    term_starts: Ints,
    totals: NDArray[np.float64],
) -> None:
    """Divide each occurrence's value evenly among the terms that it spans, and add that to their totals.

    `term_starts` are byte positions in the row. These terms come from `find_terms`, which doesn't normalise
    the text, so one of them may hold several of those that the features were made from.
    """
    firsts, start = np.empty(LONGEST_NGRAM, np.int64), 0  # for each n, the term at which the n-gram begins
    for n in range(LONGEST_NGRAM):
        firsts[n] = 0
    for number in range(len(locations)):
        for n in range(LONGEST_NGRAM):
            while firsts[n] + 1 < len(term_starts) and term_starts[firsts[n] + 1] <= locations[number, 1 + n]:
                firsts[n] += 1
        last, end = firsts[0], int(locations[number, 0])
        for at in range(start, end):
            first = firsts[at - start] if at - start < LONGEST_NGRAM else last
            for term in range(first, last + 1):
                totals[term] += values[indices[at]] / (last + 1 - first)
        start = end
