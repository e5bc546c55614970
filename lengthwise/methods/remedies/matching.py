"""The `overlap` remedy: keep the lengths that the classes share, in equal proportions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lengthwise.methods.lengths.histogram import Histogram, Shares, bin_ends, binned
from lengthwise.methods.lengths.measuring import row_lengths
from lengthwise.methods.remedies.remedy import Batch, NewRow, Remedy, uniform
from lengthwise.methods.tokens import Ints, Mask

ENOUGH_ROWS = 1000  # the paper's estimate of what fine-tuning needs

_MOST_BINS, _ROWS_A_BIN = 40, 10


@dataclass(frozen=True)
class Matching:
    histogram: Histogram
    chances: Shares  # of a row to stay, by class and length

    @classmethod
    def of(cls, histogram: Histogram) -> Self:
        """In each bin, every class is thinned to the share that the scarcest has. Their ratio stays."""
        counts, chances = histogram.counts, np.zeros(histogram.counts.shape)
        begun, not_ended = counts.cumsum(axis=1) > 0, counts[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        if (shared := (begun & not_ended).all(axis=0)).any():
            shares, scarcest = histogram.shares[:, shared], counts[:, shared].sum(axis=1).min()
            ends = bin_ends(shares.sum(axis=0), int(np.clip(scarcest // _ROWS_A_BIN, 1, _MOST_BINS)))
            by_bin = binned(shares, ends)
            thinning = np.divide(by_bin.min(axis=0), by_bin, out=np.zeros_like(by_bin), where=by_bin > 0)
            chances[:, shared] = np.repeat(thinning, np.diff(ends, prepend=-1), axis=1)
        return cls(histogram, chances)

    @property
    def expected_rows(self) -> int:
        return round(float((self.chances * self.histogram.counts).sum()))

    def keeps(self, classes: Ints, lengths: Ints, rows: Ints, seed: int) -> Mask:
        places = self.histogram.lengths.searchsorted(lengths)
        return uniform(seed, rows, "matching") < self.chances[classes, places]


class KeepSharedLengths(Remedy):
    def __call__(self, batch: Batch) -> list[NewRow]:
        lengths = row_lengths(self.plan.tokenizer, batch.texts, batch.pairs)
        kept = self.plan.matching.keeps(batch.classes, lengths, batch.numbers, self.seed)
        return [NewRow(at, batch.rows[at]) for at in np.flatnonzero(kept).tolist()]
