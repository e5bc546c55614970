"""The `reweight` remedy: every row stays whole, with a weight that makes the classes' lengths alike."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lengthwise.methods.lengths.histogram import FEWEST_ROWS, Histogram, Shares, bin_ends, binned
from lengthwise.methods.lengths.measuring import row_lengths
from lengthwise.methods.remedies.remedy import Batch, NewRow, Remedy

LEAST_WEIGHT, MOST_WEIGHT = 0.01, 20

_MOST_BINS, _ROWS_A_BIN = 40, 25


def length_weights(histogram: Histogram) -> Shares:
    """By class and length. Before the bounds, each class's rows have a mean weight of 1.

    All classes are led to the harmonic mean of their shares, which gives the weights their least variance.
    """
    weights = np.ones(histogram.counts.shape)
    if (sizeable := histogram.rows >= FEWEST_ROWS).sum() < 2:  # fewer rows show no law of lengths
        return weights
    shares = histogram.shares[sizeable]
    bins = np.clip(histogram.rows[sizeable].min() // _ROWS_A_BIN, 2, _MOST_BINS)
    ends = bin_ends(shares.sum(axis=0), int(bins))
    by_bin = binned(shares, ends)
    if (shared := by_bin.all(axis=0)).any():
        common, own = 1 / (1 / by_bin[:, shared]).sum(axis=0), np.zeros(by_bin.shape)
        own[:, shared] = common / common.sum() / by_bin[:, shared]
        weights[sizeable] = np.repeat(own.clip(LEAST_WEIGHT, MOST_WEIGHT), np.diff(ends, prepend=-1), axis=1)
    return weights


def as_weighted(histogram: Histogram) -> Histogram:
    """The lengths as a model that heeds the weights sees them. Each class keeps its number of rows."""
    reached = (histogram.counts * length_weights(histogram)).cumsum(axis=1)
    reached *= histogram.rows[:, None] / reached[:, -1:]
    return replace(histogram, counts=np.diff(np.rint(reached).astype(np.int64), prepend=0))


class Reweight(Remedy):
    @cached_property
    def weights(self) -> Shares:
        return length_weights(self.plan.histogram)

    def __call__(self, batch: Batch) -> list[NewRow]:
        lengths = row_lengths(self.plan.tokenizer, batch.texts, batch.pairs)
        weights = self.weights[batch.classes, self.plan.histogram.lengths.searchsorted(lengths)]
        return [NewRow(at, batch.rows[at], weight=weight) for at, weight in enumerate(weights.tolist())]
