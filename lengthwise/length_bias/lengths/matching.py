"""Ways to make the classes' lengths alike: by dropping rows, by cutting them, and by weighing them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.audit import FLAGGED, bias_of
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram, Shares, bin_ends, binned

ENOUGH_ROWS = 1000  # the paper's estimate of what fine-tuning needs
MIN_WEIGHT, MAX_WEIGHT = 0.01, 20

_MAX_BINS, _ROWS_A_THINNED_BIN, _ROWS_A_WEIGHTED_BIN = 40, 10, 25
_STEPS_PER_DOUBLING = 16  # in which the sizes of texts are counted


def chances_to_stay(histogram: Histogram) -> Shares:
    """By class and length, give the chances that thin every class to the share that the scarcest has.

    The classes keep their ratio.
    """
    counts, chances = histogram.counts, np.zeros(histogram.counts.shape)
    begun, not_ended = counts.cumsum(axis=1) > 0, counts[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    if (shared := (begun & not_ended).all(axis=0)).any():
        shares, scarcest = histogram.shares[:, shared], counts[:, shared].sum(axis=1).min()
        ends = bin_ends(shares.sum(axis=0), int(np.clip(scarcest // _ROWS_A_THINNED_BIN, 1, _MAX_BINS)))
        by_bin = binned(shares, ends)
        thinning = np.divide(by_bin.min(axis=0), by_bin, out=np.zeros_like(by_bin), where=by_bin > 0)
        chances[:, shared] = np.repeat(thinning, np.diff(ends, prepend=-1), axis=1)
    return chances


def rows_that_stay(histogram: Histogram) -> int:
    return round(float((chances_to_stay(histogram) * histogram.counts).sum()))


def matched_lengths(histogram: Histogram, classes: Ints, lengths: Ints, draws: np.ndarray) -> Ints:
    """Give the length that each row's rank in its class has in the class that is shortest at that rank.

    So all classes get one distribution, and no row is asked for more than it has. `draws` break ties.
    """
    shares, places = histogram.shares, histogram.lengths.searchsorted(lengths)
    reached = shares.cumsum(axis=1)
    ranks = reached[classes, places] - draws * shares[classes, places]
    sizeable = histogram.rows >= MIN_ROWS  # a few stray rows must not set everyone's length
    shortest = (reached[sizeable] if sizeable.sum() > 1 else reached).max(axis=0)
    return histogram.lengths[np.minimum(shortest.searchsorted(ranks), places)]


def length_weights(histogram: Histogram) -> Shares:
    """By class and length, give weights whose mean in each class is 1 before they are bounded.

    All classes are led to the harmonic mean of their shares, which gives the weights their least variance.
    """
    weights = np.ones(histogram.counts.shape)
    if (sizeable := histogram.rows >= MIN_ROWS).sum() < 2:  # fewer rows show no distribution
        return weights
    shares = histogram.shares[sizeable]
    bins = np.clip(histogram.rows[sizeable].min() // _ROWS_A_WEIGHTED_BIN, 2, _MAX_BINS)
    ends = bin_ends(shares.sum(axis=0), int(bins))
    by_bin = binned(shares, ends)
    if (shared := by_bin.all(axis=0)).any():
        common = 1 / (1 / by_bin[:, shared]).sum(axis=0)
        ratios = np.zeros(by_bin.shape)
        ratios[:, shared] = common / common.sum() / by_bin[:, shared]
        bounded = ratios.clip(MIN_WEIGHT, MAX_WEIGHT)
        weights[sizeable] = np.repeat(bounded, np.diff(ends, prepend=-1), axis=1)
    return weights


def weights_against_length(labels: Sequence[str], sizes: Ints) -> Shares:
    """Weigh rebalanced rows, whose sizes are in bytes, so that any bias that the remedy left is gone.

    A stage of a cascade that leans on length then gains nothing by it on held-out rows.
    """
    steps = (_STEPS_PER_DOUBLING * np.log2(1 + sizes)).astype(np.int64)
    histogram = Histogram.of(Counter(zip(labels, steps.tolist(), strict=True)))
    if bias_of(histogram)["verdict"] not in FLAGGED:
        return np.ones(len(sizes))
    return length_weights(histogram)[histogram.class_numbers(labels), histogram.lengths.searchsorted(steps)]


def as_weighted(histogram: Histogram) -> Histogram:
    """Give the lengths as a model that heeds `length_weights` sees them. Each class keeps its size."""
    reached = (histogram.counts * length_weights(histogram)).cumsum(axis=1)
    reached *= histogram.rows[:, None] / reached[:, -1:]
    return replace(histogram, counts=np.diff(np.rint(reached).astype(np.int64), prepend=0))
