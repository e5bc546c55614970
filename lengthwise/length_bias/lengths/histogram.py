"""How many rows of each class have each length. Everything about length bias is computed from this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MAX_CLASSES, sorted_labels

Tally = Counter[tuple[str, int]]  # rows by label and length; tallies of batches add up
Shares = NDArray[np.float64]

MIN_ROWS = 30  # a class needs this many rows for its lengths to be evaluated


@dataclass(frozen=True)
class Histogram:
    labels: list[str]
    lengths: Ints  # the distinct lengths, ascending
    counts: Ints  # shape (classes, lengths)

    @classmethod
    def of(cls, tally: Tally) -> Self:
        labels = sorted_labels({label for label, _ in tally})
        if len(labels) > MAX_CLASSES:
            raise UsageError(f"The rows have {len(labels):,} different labels. Check --label-column.")
        numbers = {label: number for number, label in enumerate(labels)}
        lengths, length_indices = np.unique(
            np.array([length for _, length in tally], np.int64), return_inverse=True
        )
        counts = np.zeros((len(labels), len(lengths)), np.int64)
        counts[[numbers[label] for label, _ in tally], length_indices] = list(tally.values())
        return cls(labels, lengths, counts)

    def require_two_classes(self) -> Self:
        if len(self.labels) < 2:
            raise UsageError(
                f"Length bias lies between two classes or more, and the labels are: {listed(self.labels)}. "
                "Check --label-column, and --limit if the file is sorted by label."
            )
        return self

    @property
    def rows(self) -> Ints:
        return self.counts.sum(axis=1)

    @property
    def shares(self) -> Shares:
        """The counts normalized to sum to 1 in each class, so that all classes weigh the same."""
        return self.counts / self.rows[:, None]

    @property
    def means(self) -> Shares:
        return self.shares @ self.lengths

    @property
    def shortest_first(self) -> list[int]:
        return np.argsort(self.means, kind="stable").tolist()

    def median(self, number: int) -> float:
        cumulative = self.counts[number].cumsum()
        middle = [(cumulative[-1] + 1) // 2, cumulative[-1] // 2 + 1]
        return float(self.lengths[cumulative.searchsorted(middle)].mean())

    def class_numbers(self, labels: Sequence[str | None]) -> Ints:
        numbers: dict[str | None, int] = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers[label] for label in labels], np.int64)

    def up_to(self, limit: int) -> Self:
        """Return the histogram as seen by a model that truncates rows at `limit` tokens."""
        lengths, first_indices = np.unique(np.minimum(self.lengths, limit), return_index=True)
        return type(self)(self.labels, lengths, np.add.reduceat(self.counts, first_indices, axis=1))

    def split_after(self, index: int) -> int:
        """Return the length halfway between the one at `index` and the next one."""
        return int(self.lengths[index : index + 2].mean())


def bin_ends(weights: Ints | Shares, bins: int) -> Ints:
    """Return the last index of each of up to `bins` quantile bins. One index is never split over two."""
    cumulative = weights.cumsum()
    inner = cumulative.searchsorted(cumulative[-1] * np.arange(1, bins) / bins)
    return np.unique(np.append(inner, len(weights) - 1))


def binned(counts: NDArray, ends: Ints) -> NDArray:
    """Sum the last axis within the bins that `bin_ends` returned."""
    return np.add.reduceat(counts, np.r_[0, ends[:-1] + 1], axis=-1)
