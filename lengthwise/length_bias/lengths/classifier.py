"""The length-only classifier. The rows that it gets right are the gap partition, the others the reverse."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.length_bias.lengths.histogram import Histogram


@dataclass(frozen=True)
class LengthClassifier:
    labels: list[str]  # shortest first
    splits: list[int]  # a class has the lengths past the split before it, up to its own

    @classmethod
    def fit(cls, histogram: Histogram) -> Self:
        """The splits with the highest mean recall, which is what equal priors ask for."""
        order = histogram.shortest_first
        below = np.pad(histogram.shares[order].cumsum(axis=1), ((0, 0), (1, 0)))
        # gains[k][j]: the best sum of recalls if class k + 1 begins at length j, less that class's own start.
        gains, best = [], below[0]
        for reached in below[1:]:
            gains.append(best - reached)
            best = np.maximum.accumulate(gains[-1]) + reached
        starts = [len(histogram.lengths)]
        for gain in reversed(gains):
            starts.append(int(gain[: starts[-1] + 1].round(12).argmax()))
        splits = [histogram.split_after(start - 1) if start else -1 for start in starts[:0:-1]]
        return cls([histogram.labels[number] for number in order], splits)

    @classmethod
    def given(cls, splits: Sequence[int], shortest_first: Sequence[str], short_class: str | None) -> Self:
        if short_class is not None and short_class not in shortest_first:
            raise UsageError(
                f"--short-class {short_class!r} is none of the labels: {listed(shortest_first)}."
            )
        labels = sorted(shortest_first, key=lambda label: label != short_class)
        if len(splits) != len(labels) - 1 or any(a > b for a, b in pairwise([0, *splits])):
            raise UsageError(
                f"--length-split takes rising lengths, one between each two classes: {len(labels) - 1} here. "
                f"From short to long, the classes are {listed(labels)}."
            )
        return cls(labels, list(splits))

    def class_indices(self, lengths: Ints) -> Ints:
        return np.searchsorted(self.splits, lengths)

    def is_right(self, labels: Sequence[str], lengths: Ints) -> Mask:
        return np.array(self.labels, object)[self.class_indices(lengths)] == np.array(labels, object)

    @property
    def length_split(self) -> int | list[int]:
        """As `--length-split` takes it."""
        return self.splits[0] if len(self.splits) == 1 else self.splits
