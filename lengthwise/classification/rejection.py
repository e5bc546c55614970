"""Rejecting rows that belong to none of the classes.

A row's familiarity is its similarity to the nearest training row, plus a part for how sure the model is. If
the training rows had out-of-scope examples, the stages learn those as one more class, which is never an
answer. Its probability lowers the familiarity.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lengthwise.classification.evaluation.metrics import softmax
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.errors import UsageError

_LOG_ODDS_WEIGHT = 0.05  # beside a cosine
_CLASS_WEIGHTS = (0, 0.25, 0.5, 1, 2, 4)  # that are tried
_TINY = 1e-9


@dataclass(frozen=True)
class Rejection:
    threshold: float = 0  # a row whose familiarity is under it is rejected
    label: str | None = None  # of the out-of-scope examples
    class_number: int | None = None  # theirs, among the stages' classes
    class_weight: float = 0

    def familiarity(self, logits: Floats, similarity: Floats | None) -> Floats:
        """`similarity` is 1 for a row that was not embedded, and None if no row ever is."""
        probabilities = softmax(logits)
        best = self.in_scope(probabilities).max(axis=1)
        familiarity = _LOG_ODDS_WEIGHT * np.log((best + _TINY) / (1 - best + _TINY))
        if self.class_number is not None:
            familiarity -= self.class_weight * probabilities[:, self.class_number]
        return familiarity + (1 if similarity is None else similarity)

    def in_scope(self, by_class: np.ndarray) -> np.ndarray:
        """Leave out the column of the out-of-scope class."""
        return by_class if self.class_number is None else np.delete(by_class, self.class_number, axis=-1)

    def stage_classes(self, classes: Ints) -> Ints:
        """Turn the model's class numbers into the stages'."""
        return classes if self.class_number is None else classes + (classes >= self.class_number)

    def model_classes(self, classes: Ints, count: int) -> Ints:
        """Turn the stages' class numbers into those of a model of `count` classes. Out of scope is last."""
        if self.class_number is None:
            return classes
        return np.where(classes == self.class_number, count, classes - (classes > self.class_number))

    def tuned(
        self, rate: float | None, logits: Floats, similarity: Floats | None, is_in_scope: Mask, is_right: Mask
    ) -> Self:
        """Choose the threshold on held-out rows, and the weight that then catches most.

        It rejects `rate` of the rows that are in scope. Without a rate, it makes most answers right.
        """
        if rate is not None and rate * (is_in_scope.sum() + 1) < 1:
            raise UsageError(
                f"--reject-rate {rate:g} is set on held-out rows, and needs {int(np.ceil(1 / rate)) - 1:,} "
                f"of them. There are {is_in_scope.sum():,}. Give more rows, or a higher rate."
            )
        if rate is None and is_in_scope.all():
            raise UsageError(
                f"No held-out row has the label {self.label!r}, so its threshold can't be chosen. Give more "
                "such rows, or a --reject-rate."
            )
        options = []
        for weight in _CLASS_WEIGHTS if not is_in_scope.all() else [float(self.class_number is not None)]:
            familiarity = replace(self, class_weight=weight).familiarity(logits, similarity)
            if rate is None:
                threshold = _most_accurate(familiarity, (~is_in_scope).astype(int) - is_right)
            else:
                threshold = np.sort(familiarity[is_in_scope])[int(rate * (is_in_scope.sum() + 1)) - 1]
            right = np.where(familiarity < threshold, ~is_in_scope, is_right & (rate is None)).sum()
            options.append((right, replace(self, threshold=float(threshold), class_weight=weight)))
        return max(options, key=lambda option: option[0])[1]


def _most_accurate(familiarity: Floats, gains: Ints) -> float:
    """Return the threshold under which the rows' gains from being rejected add up to most."""
    values, numbers = np.unique(familiarity, return_inverse=True)
    rejected = int(np.append(0, np.cumsum(np.bincount(numbers, gains))[:-1]).argmax())
    return float(values[max(rejected - 1, 0) : rejected + 1].mean())
