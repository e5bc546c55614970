"""The overlap of the classes' length distributions, their best split, and significance tests.

The arguments are row counts by length. Any leading axes hold a batch of cases.
"""

import math

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.histogram import Shares, bin_ends, binned

SIGNIFICANT = 0.01

_MAX_BINS = 20
_ROWS_PER_BIN = 25  # of the smaller class; with fewer, noise alone drives the overlap down
_PERMUTED_CELLS = 100
_BINS_FOR_PAIRS = 10  # few enough for classes of 30 rows
_PAIRS_FAR_APART = 0.55  # a short and a long group of classes that share no length have a mean under 0.5
_MAX_PERMUTATIONS, _PERMUTATIONS_PER_DRAW, _STOP_AFTER_EXTREME = 2000, 250, 50


def macro_f1_by_split(short: Ints, long: Ints) -> Shares:
    """For each length, return the macro-F1 of predicting the short class up to that length."""
    right, wrong = short.cumsum(axis=-1), long.cumsum(axis=-1)
    shorts, longs = right[..., -1:], wrong[..., -1:]
    return right / (shorts + right + wrong) + (longs - wrong) / (2 * longs + shorts - right - wrong)


def overlap(first: Ints, second: Ints) -> float:
    return float(_overlaps(first[None], second[None])[0])


def _overlaps(first: Ints, second: Ints) -> Shares:
    """Return the histogram intersection of two classes, for each case in a batch.

    The bins are quantiles, with an extra edge at the best split. All cases must have the same pooled counts
    and class sizes.
    """
    sizes = first[0].sum(), second[0].sum()
    ends = bin_ends(first[0] + second[0], int(np.clip(min(sizes) // _ROWS_PER_BIN, 2, _MAX_BINS)))
    splits = np.maximum(macro_f1_by_split(first, second), macro_f1_by_split(second, first)).argmax(axis=1)
    edges = np.sort(np.column_stack([np.tile(ends, (len(first), 1)), splits]), axis=1)
    cdf_difference = first.cumsum(axis=1) / sizes[0] - second.cumsum(axis=1) / sizes[1]
    total_variation = (
        np.abs(np.diff(np.take_along_axis(cdf_difference, edges, axis=1), prepend=0)).sum(axis=1) / 2
    )
    return (1 - total_variation).round(12).clip(0, 1)


def p_value(first: Ints, second: Ints, seed: int) -> float:
    """Return a permutation test's p-value: how often shuffled labels give an overlap this low.

    Shuffling the labels is a hypergeometric draw from the pooled counts, so no row is read again.
    """
    ends = bin_ends(first + second, _PERMUTED_CELLS)
    first, second = binned(first, ends), binned(second, ends)
    observed, pooled = overlap(first, second), first + second
    rng = np.random.default_rng(seed)
    drawn = as_extreme = 0
    # Stop early once the result can no longer be significant.
    while drawn < _MAX_PERMUTATIONS and as_extreme < _STOP_AFTER_EXTREME:
        shuffled = rng.multivariate_hypergeometric(pooled, first.sum(), _PERMUTATIONS_PER_DRAW)
        as_extreme += int((_overlaps(shuffled, pooled - shuffled) <= observed).sum())
        drawn += _PERMUTATIONS_PER_DRAW
    return (as_extreme + 1) / (drawn + 1)


def overall_overlap(counts: Ints, seed: int) -> tuple[float, float]:
    """Return the overlap of any number of classes, and its p-value.

    The overlap is the balanced error rate of the best prediction from length alone, divided by that of a
    random guess. For two classes, that equals the intersection of their distributions.

    With many classes, length can rule most of them out and still seldom identify the right one. So if the
    mean overlap of pairs of classes is low, the lower of the two figures is returned.
    """
    if (classes := len(counts)) == 2:
        return overlap(*counts), p_value(counts[0], counts[1], seed)
    rows = counts.sum(axis=1, keepdims=True)
    shares = counts / rows
    bins = min(max(rows.min() // _ROWS_PER_BIN, classes), _MAX_BINS)
    by_bin = binned(counts, bin_ends(shares.sum(axis=0), int(bins)))
    right = (by_bin / rows).max(axis=0).sum()
    overall = min(1.0, float(classes - right) / (classes - 1))
    if (pairwise_overlap := _mean_overlap_of_pairs(shares)) <= _PAIRS_FAR_APART:
        overall = min(overall, pairwise_overlap)
    return overall, _chi_squared_p_value(by_bin)


def _mean_overlap_of_pairs(shares: Shares) -> float:
    classes = len(shares)
    by_bin = np.sort(binned(shares, bin_ends(shares.sum(axis=0), _BINS_FOR_PAIRS)), axis=0)
    # In a bin, a pair overlaps by its smaller share. So each share counts once for every larger one.
    larger = np.arange(classes)[::-1]
    return float((larger @ by_bin).sum()) / math.comb(classes, 2)


def _chi_squared_p_value(table: Ints) -> float:
    """Return a chi-squared test's p-value. The Wilson-Hilferty approximation avoids importing SciPy."""
    table = table[:, table.any(axis=0)]
    if not (degrees_of_freedom := (table.shape[0] - 1) * (table.shape[1] - 1)):
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
    statistic, variance = (np.square(table - expected) / expected).sum(), 2 / (9 * degrees_of_freedom)
    return math.erfc((np.cbrt(statistic / degrees_of_freedom) - 1 + variance) / math.sqrt(2 * variance)) / 2
