"""From calibrated probabilities to an answer: thresholds for rare classes, and abstaining."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.classification.objective import TrainingObjective
from lengthwise.core.arrays import Ints, Mask

Floats = NDArray[Any]
Predicted = NDArray[Any]
ScoreFunction = Callable[[Predicted], float]  # the metric of some predictions for the held-out rows

NEVER = 2.0  # a threshold that no probability reaches


@dataclass(frozen=True)
class Decision(ABC):
    """The rule that turns probabilities into predicted labels, and decides when to abstain."""

    min_score: float | None = None  # a label with a lower probability is withheld
    label_min_scores: list[float] | None = None  # by class, if some need more than `min_score`

    @classmethod
    @abstractmethod
    def tuned(cls, probabilities: Floats, score_fn: ScoreFunction, objective: TrainingObjective) -> Self:
        """Choose the thresholds that are best for the objective's metric on held-out rows."""

    @abstractmethod
    def predictions(self, probabilities: Floats) -> Predicted:
        """Return each row's best answer, before any is withheld."""

    @abstractmethod
    def scores(self, probabilities: Floats, predictions: Predicted) -> Floats:
        """Return each row's probability of its answer."""

    @abstractmethod
    def confident(self, probabilities: Floats, predictions: Predicted) -> tuple[Predicted, Mask]:
        """Return the predictions that reach their thresholds, and the rows for which the model abstains."""

    @abstractmethod
    def claims(self, probabilities: Floats) -> tuple[Ints, Ints]:
        """Return the row and the class of each label that is predicted."""

    def thresholds(self, classes: int) -> Floats:
        """Return the probability that each class needs in order to be answered."""
        return np.maximum(self.min_score or 0, self.label_min_scores or np.zeros(classes))

    def merged(self, new_numbers: Ints) -> Self:
        """Return the decision for merged classes. A merged class gets its members' lowest threshold."""
        if self.label_min_scores is None:
            return self
        lowest = np.full(new_numbers.max() + 1, NEVER)
        np.minimum.at(lowest, new_numbers, self.label_min_scores)
        return replace(self, label_min_scores=lowest.tolist())


@dataclass(frozen=True)
class BestLabel(Decision):
    """The label whose probability is highest, once each is multiplied by its class's factor."""

    factors: list[float] | None = None

    @classmethod
    def tuned(cls, probabilities: Floats, score_fn: ScoreFunction, objective: TrainingObjective) -> Self:
        """Tune how strongly rare classes are favoured, if the metric is macro-F1.

        For accuracy the likeliest label is already the best answer.
        """
        if objective.metric != "macro-f1":
            return cls()
        strengths = sorted(
            np.linspace(0, 1, 11), key=lambda strength: abs(strength - 0.5)
        )  # the middle wins a tie
        decisions = [
            cls(factors=np.exp(strength * objective.prior_offsets).tolist()) for strength in strengths
        ]
        if not len(probabilities):
            return decisions[0]
        return max(decisions, key=lambda decision: score_fn(decision.predictions(probabilities)))

    def predictions(self, probabilities: Floats) -> Ints:
        return (probabilities if self.factors is None else probabilities * self.factors).argmax(axis=1)

    def scores(self, probabilities: Floats, predictions: Predicted) -> Floats:
        return probabilities[np.arange(len(predictions)), predictions]

    def confident(self, probabilities: Floats, predictions: Predicted) -> tuple[Predicted, Mask]:
        thresholds = self.thresholds(probabilities.shape[1])
        return predictions, self.scores(probabilities, predictions) < thresholds[predictions]

    def claims(self, probabilities: Floats) -> tuple[Ints, Ints]:
        return np.arange(len(probabilities)), self.predictions(probabilities)

    def merged(self, new_numbers: Ints) -> Self:
        """Merge the classes and drop the factors, which were tuned for the unmerged classes."""
        return replace(super().merged(new_numbers), factors=None)


@dataclass(frozen=True)
class EveryLikelyLabel(Decision):
    """Every label whose probability reaches the threshold. That may be none."""

    threshold: float = 0.5

    @classmethod
    def tuned(cls, probabilities: Floats, score_fn: ScoreFunction, objective: TrainingObjective) -> Self:
        if not len(probabilities):
            return cls()
        nearest_first = sorted(
            np.arange(0.05, 0.8, 0.025).round(3).tolist(), key=lambda value: abs(value - 0.5)
        )
        choices = [cls(threshold=threshold) for threshold in nearest_first]
        return max(choices, key=lambda decision: score_fn(decision.predictions(probabilities)))

    def predictions(self, probabilities: Floats) -> Mask:
        return probabilities >= self.threshold

    def scores(self, probabilities: Floats, predictions: Predicted) -> Floats:
        return probabilities.max(axis=1)

    def confident(self, probabilities: Floats, predictions: Predicted) -> tuple[Predicted, Mask]:
        kept = predictions & (probabilities >= self.thresholds(probabilities.shape[1]))
        return kept, np.logical_and(predictions.any(axis=1), ~kept.any(axis=1))

    def claims(self, probabilities: Floats) -> tuple[Ints, Ints]:
        rows, classes = self.predictions(probabilities).nonzero()
        return rows, classes
