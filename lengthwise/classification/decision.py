"""From calibrated probabilities to an answer: thresholds for rare classes, and abstaining."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.classification.objective import TrainingObjective
from lengthwise.core.errors import UsageError
from lengthwise.methods.tokens import Ints, Mask

Floats = NDArray[Any]
Predictions = NDArray[Any]
Merit = Callable[[Predictions], float]  # the metric of some predictions for the held-out rows

_RISK = 0.05  # that the threshold for abstaining misses its precision on new rows
_DRIFT = 1.15  # the factor by which a row's odds may be higher under the final model than under its fold's
_STARTS = 10  # of the search for that threshold


@dataclass(frozen=True)
class Decision(ABC):
    min_score: float | None = None  # a label with a lower probability is withheld

    @classmethod
    @abstractmethod
    def tuned(cls, probabilities: Floats, merit: Merit, objective: TrainingObjective) -> Self:
        """Choose the thresholds that are best for the objective's metric on held-out rows."""

    @abstractmethod
    def predictions(self, probabilities: Floats) -> Predictions:
        """Give each row's best answer, before any is withheld."""

    @abstractmethod
    def scores(self, probabilities: Floats, predictions: Predictions) -> Floats:
        """Give each row's probability of its answer."""

    @abstractmethod
    def confident(self, probabilities: Floats, predictions: Predictions) -> tuple[Predictions, Mask]:
        """Give the predictions that reach `min_score`, and the rows for which the model abstains."""

    @abstractmethod
    def claims(self, probabilities: Floats, truths: Predictions) -> tuple[Floats, Mask]:
        """For each label that is predicted, give its probability and whether it is right."""

    def with_precision(self, precision: float, probabilities: Floats, truths: Predictions) -> Self:
        """Held-out scores may come from the folds' models, which the final one differs from a little.

        Many rows of nearly one score could then all cross the threshold, so it is raised by that much.
        """
        least = least_safe_score(*self.claims(probabilities, truths), precision)
        return replace(self, min_score=least * _DRIFT / (least * _DRIFT + 1 - least))


@dataclass(frozen=True)
class BestLabel(Decision):
    """The label whose probability is highest, once each is multiplied by its class's factor."""

    factors: list[float] | None = None

    @classmethod
    def tuned(cls, probabilities: Floats, merit: Merit, objective: TrainingObjective) -> Self:
        """For accuracy the likeliest label is best.

        For macro-F1 one number says how far to lean to rare classes.
        """
        if objective.metric != "macro-f1":
            return cls()
        leans = sorted(np.linspace(0, 1, 11), key=lambda lean: abs(lean - 0.5))  # the middle wins a tie
        leaning = [cls(factors=np.exp(lean * objective.rarity).tolist()) for lean in leans]
        if not len(probabilities):
            return leaning[0]
        return max(leaning, key=lambda decision: merit(decision.predictions(probabilities)))

    def predictions(self, probabilities: Floats) -> Ints:
        return (probabilities if self.factors is None else probabilities * self.factors).argmax(axis=1)

    def scores(self, probabilities: Floats, predictions: Predictions) -> Floats:
        return probabilities[np.arange(len(predictions)), predictions]

    def confident(self, probabilities: Floats, predictions: Predictions) -> tuple[Predictions, Mask]:
        return predictions, self.scores(probabilities, predictions) < (self.min_score or 0)

    def claims(self, probabilities: Floats, truths: Predictions) -> tuple[Floats, Mask]:
        predictions = self.predictions(probabilities)
        return self.scores(probabilities, predictions), predictions == truths


@dataclass(frozen=True)
class EveryLikelyLabel(Decision):
    """Every label whose probability reaches the threshold. That may be none."""

    threshold: float = 0.5

    @classmethod
    def tuned(cls, probabilities: Floats, merit: Merit, objective: TrainingObjective) -> Self:
        if not len(probabilities):
            return cls()
        nearest_first = sorted(np.arange(0.05, 0.8, 0.025).round(3).tolist(), key=lambda at: abs(at - 0.5))
        choices = [cls(threshold=threshold) for threshold in nearest_first]
        return max(choices, key=lambda decision: merit(decision.predictions(probabilities)))

    def predictions(self, probabilities: Floats) -> Mask:
        return probabilities >= self.threshold

    def scores(self, probabilities: Floats, predictions: Predictions) -> Floats:
        return probabilities.max(axis=1)

    def confident(self, probabilities: Floats, predictions: Predictions) -> tuple[Predictions, Mask]:
        kept = predictions & (probabilities >= (self.min_score or 0))
        return kept, np.logical_and(predictions.any(axis=1), ~kept.any(axis=1))

    def claims(self, probabilities: Floats, truths: Predictions) -> tuple[Floats, Mask]:
        predictions = self.predictions(probabilities)
        return probabilities[predictions], truths[predictions]


def least_safe_score(scores: Floats, right: Mask, precision: float) -> float:
    """Give the lowest score at which new answers like these held-out ones reach a precision, 19 times in 20.

    Each threshold has a Clopper-Pearson lower bound. Taking the lowest threshold whose bound is high enough
    would be many tests at once. So the search lowers the threshold only until a bound fails, which is one
    test, and it does so from ten starts, which share the risk.
    """
    from scipy.special import betaincinv

    order = np.argsort(-scores, kind="stable")
    last_of_each_score = np.flatnonzero(np.diff(scores[order], append=-1))
    answered = last_of_each_score + 1
    correct = np.cumsum(right[order])[last_of_each_score]
    bounds = np.nan_to_num(betaincinv(correct, answered - correct + 1, _RISK / _STARTS))
    starts = np.unique(np.searchsorted(answered, len(scores) * np.arange(1, _STARTS + 1) / _STARTS))
    starts = starts[starts < len(answered)]
    if not len(passing := starts[bounds[starts] >= precision]):
        best = max(starts, key=bounds.__getitem__, default=None)
        if best is None:
            raise UsageError(
                "--min-precision is chosen on held-out rows, and there are none. Give more rows."
            )
        raise UsageError(
            f"No threshold is sure to reach a precision of {precision:.1%}. On {len(scores):,} held-out "
            f"answers, the most that can be promised is {np.floor(1000 * bounds[best]) / 1000:.1%}, by "
            f"giving the surest {answered[best] / len(scores):.0%} of them. Lower --min-precision to that, "
            "or give more rows."
        )
    passed = np.append(bounds[passing[-1] :] >= precision, False).argmin()
    return float(scores[order[last_of_each_score[passing[-1] + passed - 1]]])
