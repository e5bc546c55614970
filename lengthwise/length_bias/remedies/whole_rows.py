"""The remedies that change no text: `overlap` drops rows, and `reweight` weights them."""

from functools import cached_property

import numpy as np

from lengthwise.length_bias.lengths.histogram import Shares
from lengthwise.length_bias.lengths.matching import chances_to_stay, length_weights
from lengthwise.length_bias.remedies.remedy import WEIGHTED, LabelledBatch, NewRow, Remedy, uniform


class KeepSharedLengths(Remedy):
    @cached_property
    def chances(self) -> Shares:
        return chances_to_stay(self.plan.histogram)

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        kept = uniform(self.seed, batch.numbers, "matching") < self.chances[self.cells(batch)]
        return [NewRow(index, batch.rows[index]) for index in np.flatnonzero(kept).tolist()]


class Reweight(Remedy):
    @cached_property
    def weights(self) -> Shares:
        return length_weights(self.plan.histogram)

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        weights = self.weights[self.cells(batch)].tolist()
        return [NewRow(index, batch.rows[index], WEIGHTED, weight) for index, weight in enumerate(weights)]
