"""Two classes' lengths: their overlap, their best split, and how often chance parts them as far.

Arguments are counts by length. Leading axes hold many cases at once.
"""

import numpy as np

from lengthwise.methods.lengths.histogram import Shares, bin_ends, binned
from lengthwise.methods.tokens import Ints

SIGNIFICANT = 0.01

_MOST_BINS = 20
_ROWS_A_BIN = 25  # of the smaller class; with fewer, noise alone drives the overlap down
_PERMUTED_CELLS = 100


def macro_f1_by_split(short: Ints, long: Ints) -> Shares:
    """Of the rule "up to this length, the short class", for each length."""
    right, wrong = short.cumsum(axis=-1), long.cumsum(axis=-1)
    shorts, longs = right[..., -1:], wrong[..., -1:]
    return right / (shorts + right + wrong) + (longs - wrong) / (2 * longs + shorts - right - wrong)


def overlap(first: Ints, second: Ints) -> float:
    return float(_overlaps(first[None], second[None])[0])


def _overlaps(first: Ints, second: Ints) -> Shares:
    """The intersection of the classes' shares, over quantile bins with one more edge at the best split.

    All cases have the same pooled counts and class sizes.
    """
    sizes = first[0].sum(), second[0].sum()
    ends = bin_ends(first[0] + second[0], int(np.clip(min(sizes) // _ROWS_A_BIN, 2, _MOST_BINS)))
    splits = np.maximum(macro_f1_by_split(first, second), macro_f1_by_split(second, first)).argmax(axis=1)
    edges = np.sort(np.column_stack([np.tile(ends, (len(first), 1)), splits]), axis=1)
    lead = first.cumsum(axis=1) / sizes[0] - second.cumsum(axis=1) / sizes[1]
    apart = np.abs(np.diff(np.take_along_axis(lead, edges, axis=1), prepend=0)).sum(axis=1) / 2
    return (1 - apart).round(12).clip(0, 1)


def p_value(first: Ints, second: Ints, pairs_tried: int, seed: int) -> float:
    """How often shuffled labels overlap as little, times the pairs of classes that could have been worst.

    Shuffling labels among rows is a hypergeometric draw from the pooled counts, so no row is read again.
    """
    ends = bin_ends(first + second, _PERMUTED_CELLS)
    first, second = binned(first, ends), binned(second, ends)
    observed, pooled = overlap(first, second), first + second
    random = np.random.default_rng(seed)
    most = max(2000, 200 * pairs_tried)
    drawn = as_low = 0
    # It stops once the answer can't be significant any more.
    while drawn < most and as_low < max(50, SIGNIFICANT * most / pairs_tried):
        size = min(max(250, drawn), 5000, most - drawn)
        shuffled = random.multivariate_hypergeometric(pooled, first.sum(), size)
        as_low += int((_overlaps(shuffled, pooled - shuffled) <= observed).sum())
        drawn += size
    return min(1.0, pairs_tried * (as_low + 1) / (drawn + 1))


def p_bound(first: Ints, second: Ints) -> Shares:
    """Kolmogorov and Smirnov's test, by the bound on its tail, which reaches where permutations can't."""
    firsts, seconds = first.cumsum(axis=-1), second.cumsum(axis=-1)
    apart = np.abs(firsts / firsts[..., -1:] - seconds / seconds[..., -1:]).max(axis=-1)
    return 2 * np.exp(-2 * apart**2 / (1 / firsts[..., -1] + 1 / seconds[..., -1]))
