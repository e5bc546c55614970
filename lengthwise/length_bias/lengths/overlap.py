"""The classes' lengths: their overlap, their best split, and how often chance parts them as far.

Arguments are counts by length. Leading axes hold many cases at once.
"""

import math

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.histogram import Shares, bin_ends, binned

SIGNIFICANT = 0.01

_MAX_BINS = 20
_ROWS_A_BIN = 25  # of the smaller class; with fewer, noise alone drives the overlap down
_PERMUTED_CELLS = 100
_BINS_FOR_PAIRS = 10  # few enough for classes of 30 rows
_PAIRS_FAR_APART = 0.55  # a short and a long group of classes that share no length have a mean under 0.5
_MAX_PERMUTATIONS, _PERMUTATIONS_A_DRAW, _ENOUGH_AS_LOW = 2000, 250, 50


def macro_f1_by_split(short: Ints, long: Ints) -> Shares:
    """For each length, judge the rule "up to this length, the short class"."""
    right, wrong = short.cumsum(axis=-1), long.cumsum(axis=-1)
    shorts, longs = right[..., -1:], wrong[..., -1:]
    return right / (shorts + right + wrong) + (longs - wrong) / (2 * longs + shorts - right - wrong)


def overlap(first: Ints, second: Ints) -> float:
    return float(_overlaps(first[None], second[None])[0])


def _overlaps(first: Ints, second: Ints) -> Shares:
    """Intersect the classes' shares, over quantile bins with one more edge at the best split.

    All cases have the same pooled counts and class sizes.
    """
    sizes = first[0].sum(), second[0].sum()
    ends = bin_ends(first[0] + second[0], int(np.clip(min(sizes) // _ROWS_A_BIN, 2, _MAX_BINS)))
    splits = np.maximum(macro_f1_by_split(first, second), macro_f1_by_split(second, first)).argmax(axis=1)
    edges = np.sort(np.column_stack([np.tile(ends, (len(first), 1)), splits]), axis=1)
    lead = first.cumsum(axis=1) / sizes[0] - second.cumsum(axis=1) / sizes[1]
    apart = np.abs(np.diff(np.take_along_axis(lead, edges, axis=1), prepend=0)).sum(axis=1) / 2
    return (1 - apart).round(12).clip(0, 1)


def p_value(first: Ints, second: Ints, seed: int) -> float:
    """Say how often shuffled labels overlap as little.

    Shuffling labels among rows is a hypergeometric draw from the pooled counts, so no row is read again.
    """
    ends = bin_ends(first + second, _PERMUTED_CELLS)
    first, second = binned(first, ends), binned(second, ends)
    observed, pooled = overlap(first, second), first + second
    random = np.random.default_rng(seed)
    drawn = as_low = 0
    # It stops once the answer can't be significant any more.
    while drawn < _MAX_PERMUTATIONS and as_low < _ENOUGH_AS_LOW:
        shuffled = random.multivariate_hypergeometric(pooled, first.sum(), _PERMUTATIONS_A_DRAW)
        as_low += int((_overlaps(shuffled, pooled - shuffled) <= observed).sum())
        drawn += _PERMUTATIONS_A_DRAW
    return (as_low + 1) / (drawn + 1)


def overall_overlap(counts: Ints, seed: int) -> tuple[float, float]:
    """Give the overlap of any number of classes, and its p-value.

    It is the errors of the best guess from length alone, as a share of a blind guess's, with all classes
    counting alike. For two classes, that equals the intersection of their distributions.

    Among many classes, length can rule out most and still seldom name the right one. So where the average
    pair of classes lies far apart, its overlap is given if it is lower.
    """
    if (classes := len(counts)) == 2:
        return overlap(*counts), p_value(counts[0], counts[1], seed)
    rows = counts.sum(axis=1, keepdims=True)
    shares = counts / rows
    bins = min(max(rows.min() // _ROWS_A_BIN, classes), _MAX_BINS)
    by_bin = binned(counts, bin_ends(shares.sum(axis=0), int(bins)))
    right = (by_bin / rows).max(axis=0).sum()
    overall = min(1.0, float(classes - right) / (classes - 1))
    if (of_pairs := _mean_overlap_of_pairs(shares)) <= _PAIRS_FAR_APART:
        overall = min(overall, of_pairs)
    return overall, _chi_squared_p_value(by_bin)


def _mean_overlap_of_pairs(shares: Shares) -> float:
    classes = len(shares)
    by_bin = np.sort(binned(shares, bin_ends(shares.sum(axis=0), _BINS_FOR_PAIRS)), axis=0)
    # In a bin, a pair overlaps by its smaller share. So each share counts once for every larger one.
    larger = np.arange(classes)[::-1]
    return float((larger @ by_bin).sum()) / math.comb(classes, 2)


def _chi_squared_p_value(table: Ints) -> float:
    """Test for independence, by Wilson and Hilferty's approximation, which spares the import of SciPy."""
    table = table[:, table.any(axis=0)]
    if not (freedom := (table.shape[0] - 1) * (table.shape[1] - 1)):
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
    statistic, variance = (np.square(table - expected) / expected).sum(), 2 / (9 * freedom)
    return math.erfc((np.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(2 * variance)) / 2
