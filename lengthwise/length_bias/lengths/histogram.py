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

MIN_ROWS = 30  # of a class, to say anything about its lengths


@dataclass(frozen=True)
class Histogram:
    labels: list[str]
    lengths: Ints  # those that occur, rising
    counts: Ints  # class by length

    @classmethod
    def of(cls, tally: Tally) -> Self:
        labels = sorted_labels({label for label, _ in tally})
        if len(labels) > MAX_CLASSES:
            raise UsageError(f"The rows have {len(labels):,} different labels. Check --label-column.")
        numbers = {label: number for number, label in enumerate(labels)}
        lengths, places = np.unique(np.array([length for _, length in tally], np.int64), return_inverse=True)
        counts = np.zeros((len(labels), len(lengths)), np.int64)
        counts[[numbers[label] for label, _ in tally], places] = list(tally.values())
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
        """Each class's adds up to 1, so that a large class weighs no more than a small one."""
        return self.counts / self.rows[:, None]

    @property
    def means(self) -> Shares:
        return self.shares @ self.lengths

    @property
    def shortest_first(self) -> list[int]:
        return np.argsort(self.means, kind="stable").tolist()

    def median(self, number: int) -> float:
        reached = self.counts[number].cumsum()
        middle = [(reached[-1] + 1) // 2, reached[-1] // 2 + 1]
        return float(self.lengths[reached.searchsorted(middle)].mean())

    def class_numbers(self, labels: Sequence[str | None]) -> Ints:
        numbers: dict[str | None, int] = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers[label] for label in labels], np.int64)

    def up_to(self, limit: int) -> Self:
        """Give the lengths as a model sees them that reads only so many tokens."""
        lengths, firsts = np.unique(np.minimum(self.lengths, limit), return_index=True)
        return type(self)(self.labels, lengths, np.add.reduceat(self.counts, firsts, axis=1))

    def split_after(self, place: int) -> int:
        """Give a length halfway from this one to the next that occurs."""
        return int(self.lengths[place : place + 2].mean())


def bin_ends(weights: Ints | Shares, bins: int) -> Ints:
    """Give the last place of each of up to `bins` stretches of like weight. Ties can't be parted."""
    reached = weights.cumsum()
    inner = reached.searchsorted(reached[-1] * np.arange(1, bins) / bins)
    return np.unique(np.append(inner, len(weights) - 1))


def binned(counts: NDArray, ends: Ints) -> NDArray:
    return np.add.reduceat(counts, np.r_[0, ends[:-1] + 1], axis=-1)
