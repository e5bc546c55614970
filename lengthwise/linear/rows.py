"""The rows that a linear model is trained on, whether they are in memory or on an engine's workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.linear.constants import Floats
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.spool import FeatureRows
from lengthwise.text.utf8 import Utf8Texts

_BATCH_ROWS = 2000


class TrainingRows(Protocol):
    """What `train_linear` needs of its rows."""

    @property
    def count(self) -> int: ...

    @property
    def classes(self) -> int: ...

    def sample(self) -> "TextRows":
        """Return all the rows, or a random share of them that is no less than `tuning.sample_share`."""

    def features(self, featuriser: Featuriser) -> Iterator[FeatureRows]:
        """Return the features of all rows, a batch at a time."""


@dataclass(frozen=True)
class TextRows:
    """Training rows in memory."""

    texts: Utf8Texts
    pairs: Utf8Texts | None
    targets: np.ndarray  # as in `FeatureRows`
    classes: int
    folds: Ints
    weights: Floats

    @property
    def count(self) -> int:
        return len(self.texts)

    def take(self, rows: Ints) -> "TextRows":
        texts, pairs = self.texts.take(rows), None if self.pairs is None else self.pairs.take(rows)
        return TextRows(texts, pairs, self.targets[rows], self.classes, self.folds[rows], self.weights[rows])

    def sample(self) -> "TextRows":
        return self

    def features(self, featuriser: Featuriser) -> Iterator[FeatureRows]:
        for start in range(0, self.count, _BATCH_ROWS):
            batch = self.take(np.arange(start, min(start + _BATCH_ROWS, self.count)))
            features = featuriser.features(batch.texts, batch.pairs)
            yield FeatureRows(*features, batch.targets, batch.folds, batch.weights)
