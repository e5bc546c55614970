"""The length-only classifier.

The rows that it classifies correctly are the gap partition, and the others are the reverse partition.
"""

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
    splits: list[int]  # class k has the lengths above splits[k - 1], up to and including splits[k]

    @classmethod
    def fit(cls, histogram: Histogram) -> Self:
        """Find the splits that maximize balanced accuracy (mean recall), by dynamic programming."""
        order = histogram.shortest_first
        below = np.pad(histogram.shares[order].cumsum(axis=1), ((0, 0), (1, 0)))
        # `gains[k][j]` is the best sum of recalls of classes 0 to k if class k + 1 starts at length j, minus
        # the share of class k + 1 that is shorter than j.
        gains, best = [], below[0]
        for cumulative in below[1:]:
            gains.append(best - cumulative)
            best = np.maximum.accumulate(gains[-1]) + cumulative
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
        """The splits in the form that `--length-split` takes."""
        return self.splits[0] if len(self.splits) == 1 else self.splits
