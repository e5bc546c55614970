"""The embeddings of some training rows, by which a model tells how familiar a new row is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints

MAX_REFERENCES = 10_000  # besides a few rows of each rare class

_BATCH_ROWS = 1000


@dataclass(frozen=True, eq=False)
class References:
    vectors: Ints  # in int8; only their directions count

    @classmethod
    def of(cls, features: Floats) -> Self:
        peaks = np.abs(features).max(axis=1, keepdims=True) + 1e-12
        return cls(np.rint(127 * features / peaks).astype(np.int8))

    @cached_property
    def _units(self) -> Floats:
        return unit_vectors(self.vectors.astype(np.float32))

    def similarity(self, features: Floats, groups: tuple[Ints, Ints] | None = None) -> Floats:
        """Return each row's cosine to the nearest reference.

        `groups` holds the split groups of the rows and of the references. A row then ignores its own group.
        """
        nearest = np.empty(len(features))
        for start in range(0, len(features), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            cosines = unit_vectors(features[rows]) @ self._units.T
            if groups is not None:
                cosines[groups[0][rows, None] == groups[1]] = -1
            nearest[rows] = cosines.max(axis=1)
        return nearest


def unit_vectors(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
