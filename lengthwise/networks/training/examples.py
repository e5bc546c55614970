"""Rows as a model learns from them, and their grouping into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.networks.inputs import Sequences

# Rows are shuffled within windows of this many, rounded to whole batches.
_WINDOW_ROWS = 65536
_GROUP_BATCHES = 50


@dataclass(frozen=True)
class Examples:
    sequences: Sequences
    classes: np.ndarray  # a number for each row, or with several labels a row, a flag for each label
    weights: NDArray[np.float32] | None = None  # of each row in the loss, if they differ

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            Sequences.join([part.sequences for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate(weights) if weights else None,
        )

    def take(self, rows: Ints) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.sequences.take(rows), self.classes[rows], weights)


def window_rows(batch_size: int) -> int:
    return -(-_WINDOW_ROWS // batch_size) * batch_size


def length_grouped(lengths: Ints, batch_size: int, random: np.random.Generator) -> list[Ints]:
    """Divide the rows into random batches of similar length, to keep padding low."""
    shuffled = random.permutation(len(lengths))
    batches = []
    for start in range(0, len(shuffled), batch_size * _GROUP_BATCHES):
        group = shuffled[start : start + batch_size * _GROUP_BATCHES]
        group = group[np.argsort(-lengths[group], kind="stable")]
        batches += [group[at : at + batch_size] for at in range(0, len(group), batch_size)]
    return [batches[number] for number in random.permutation(len(batches))]
