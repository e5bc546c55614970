"""Ways to make the classes' lengths alike: by dropping rows, by cutting them, and by weighting them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.audit import FLAGGED, bias_of
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram, Shares, bin_ends, binned

ENOUGH_ROWS = 1000  # the paper's estimate of what fine-tuning needs
MIN_WEIGHT, MAX_WEIGHT = 0.01, 20

_MAX_BINS, _ROWS_PER_SAMPLED_BIN, _ROWS_PER_WEIGHTED_BIN = 40, 10, 25
_STEPS_PER_DOUBLING = 16  # the resolution of the logarithmic scale for text sizes


def chances_to_stay(histogram: Histogram) -> Shares:
    """Return the probability of keeping a row, by class and length.

    In each length bin, every class is downsampled to the smallest share that any class has there. The ratio
    between the class sizes is preserved.
    """
    counts, probabilities = histogram.counts, np.zeros(histogram.counts.shape)
    begun, not_ended = counts.cumsum(axis=1) > 0, counts[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    if (shared := (begun & not_ended).all(axis=0)).any():
        shares, scarcest = histogram.shares[:, shared], counts[:, shared].sum(axis=1).min()
        ends = bin_ends(shares.sum(axis=0), int(np.clip(scarcest // _ROWS_PER_SAMPLED_BIN, 1, _MAX_BINS)))
        by_bin = binned(shares, ends)
        keep_rates = np.divide(by_bin.min(axis=0), by_bin, out=np.zeros_like(by_bin), where=by_bin > 0)
        probabilities[:, shared] = np.repeat(keep_rates, np.diff(ends, prepend=-1), axis=1)
    return probabilities


def rows_that_stay(histogram: Histogram) -> int:
    """Return the expected number of rows that the `overlap` remedy keeps."""
    return round(float((chances_to_stay(histogram) * histogram.counts).sum()))


def matched_lengths(histogram: Histogram, classes: Ints, lengths: Ints, draws: np.ndarray) -> Ints:
    """Return a target length for each row, by quantile matching.

    A row's target is the shortest length that any class has at the row's quantile in its own class. So all
    classes get the same distribution, and no target exceeds its row's length. `draws` break ties.
    """
    shares, length_indices = histogram.shares, histogram.lengths.searchsorted(lengths)
    cumulative = shares.cumsum(axis=1)
    ranks = cumulative[classes, length_indices] - draws * shares[classes, length_indices]
    large_enough = histogram.rows >= MIN_ROWS  # a few stray rows must not set everyone's length
    shortest = (cumulative[large_enough] if large_enough.sum() > 1 else cumulative).max(axis=0)
    return histogram.lengths[np.minimum(shortest.searchsorted(ranks), length_indices)]


def length_weights(histogram: Histogram) -> Shares:
    """Return sample weights, by class and length, that give all classes the same length distribution.

    The target is the harmonic mean of the classes' shares, which minimizes the variance of the weights.
    Before clipping, the weights average 1 in each class.
    """
    weights = np.ones(histogram.counts.shape)
    if (large_enough := histogram.rows >= MIN_ROWS).sum() < 2:  # fewer rows show no distribution
        return weights
    shares = histogram.shares[large_enough]
    bins = np.clip(histogram.rows[large_enough].min() // _ROWS_PER_WEIGHTED_BIN, 2, _MAX_BINS)
    ends = bin_ends(shares.sum(axis=0), int(bins))
    by_bin = binned(shares, ends)
    if (shared := by_bin.all(axis=0)).any():
        common = 1 / (1 / by_bin[:, shared]).sum(axis=0)
        ratios = np.zeros(by_bin.shape)
        ratios[:, shared] = common / common.sum() / by_bin[:, shared]
        bounded = ratios.clip(MIN_WEIGHT, MAX_WEIGHT)
        weights[large_enough] = np.repeat(bounded, np.diff(ends, prepend=-1), axis=1)
    return weights


def weights_against_length(labels: Sequence[str], sizes: Ints) -> Shares:
    """Return sample weights that cancel any length bias that a remedy has left. `sizes` are in bytes.

    A cascade's stage that relies on length then gains nothing from it on held-out rows.
    """
    steps = (_STEPS_PER_DOUBLING * np.log2(1 + sizes)).astype(np.int64)
    histogram = Histogram.of(Counter(zip(labels, steps.tolist(), strict=True)))
    if bias_of(histogram)["verdict"] not in FLAGGED:
        return np.ones(len(sizes))
    return length_weights(histogram)[histogram.class_numbers(labels), histogram.lengths.searchsorted(steps)]


def as_weighted(histogram: Histogram) -> Histogram:
    """Return the histogram after weighting by `length_weights`. Each class keeps its size."""
    cumulative = (histogram.counts * length_weights(histogram)).cumsum(axis=1)
    cumulative *= histogram.rows[:, None] / cumulative[:, -1:]
    return replace(histogram, counts=np.diff(np.rint(cumulative).astype(np.int64), prepend=0))
