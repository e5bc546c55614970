"""Choosing the thresholds under which a model abstains, so that its answers reach a given precision."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lengthwise.classification.decision import NEVER, Decision, Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.errors import UsageError

_RISK = 0.05  # the accepted probability that a threshold misses its precision on new rows
_STARTS = 10  # the number of points from which the search for a threshold starts
# Held-out scores may come from the folds' models. Under the final model a row's odds may be this much
# higher, and many rows of nearly one score could cross a threshold together. So thresholds rise by as much.
_ODDS_MARGIN = 1.15


@dataclass(frozen=True)
class HeldOutAnswers:
    """The labels that a model predicted for held-out rows."""

    scores: Floats
    is_right: Mask
    groups: Ints  # the answers of one group are not independent, and together count as one

    def take(self, chosen: Mask | Ints) -> Self:
        return type(self)(self.scores[chosen], self.is_right[chosen], self.groups[chosen])

    def cumulative_counts(self) -> tuple[Floats, Floats]:
        """Return the running counts of all answers and of the correct ones.

        Each group counts once. That may lower the share of right answers, but never raises it.
        """
        _, group_numbers, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        weights = 1 / sizes[group_numbers]
        answered = np.cumsum(weights)
        plain_share = np.cumsum(self.is_right) / np.arange(1, len(weights) + 1)
        return answered, np.minimum(np.cumsum(weights * self.is_right), plain_share * answered)

    def is_clearly_under(self, precision: float) -> bool:
        """Return whether even the upper Clopper-Pearson bound of these answers is below `precision`."""
        from scipy.special import betaincinv

        if self.is_right.all():
            return False
        answered, right = (counts[-1] for counts in self.cumulative_counts())
        return bool(betaincinv(right + 1, answered - right, 1 - _RISK) < precision)

    def lower_bounds(self, risk: float) -> tuple[Floats, Floats, Ints]:
        """Return every possible threshold, highest first, and a Clopper-Pearson bound on its precision.

        The third array holds the indices from which to search: those of the thresholds that keep a tenth of
        the answers, two tenths and so on.
        """
        from scipy.special import betaincinv

        ranked = self.take(np.argsort(-self.scores, kind="stable"))
        last_of_each_score = np.flatnonzero(np.diff(ranked.scores, append=-1))
        answered, right = (counts[last_of_each_score] for counts in ranked.cumulative_counts())
        bounds = np.nan_to_num(betaincinv(right, answered - right + 1, risk))
        tenths = len(self.scores) * np.arange(1, _STARTS + 1) / _STARTS
        starts = np.unique(np.searchsorted(last_of_each_score + 1, tenths))
        return ranked.scores[last_of_each_score], bounds, starts

    def lowest_safe_threshold(self, precision: float, risk: float) -> float | None:
        """Return the lowest threshold at which new answers reach `precision`, with `risk` for each start.

        Taking the lowest threshold whose bound is high enough would be many tests at once. So from each start
        the threshold is lowered only until a bound fails, which is one test.
        """
        thresholds, bounds, starts = self.lower_bounds(risk)
        if not len(passing := starts[bounds[starts] >= precision]):
            return None
        passed = np.append(bounds[passing[-1] :] >= precision, False).argmin()
        return float(thresholds[passing[-1] + passed - 1])


def with_precision(
    decision: Decision,
    precision: float,
    probabilities: Floats,
    true_flags: Mask,
    groups: Ints,
    from_folds: bool,
) -> Decision:
    """Return the decision with a threshold at which its answers reach `precision`, with 95% confidence.

    A common label can hide a rare one's mistakes. So a label that is clearly under the precision at that
    threshold gets a higher one of its own, or is never answered if none is high enough.

    `from_folds` says whether some of the scores come from the folds' models, and not from the final one.
    """
    rows, classes = decision.claims(probabilities)
    if not len(rows):
        raise UsageError("--min-precision is chosen on held-out rows, and there are none. Give more rows.")
    answers = HeldOutAnswers(probabilities[rows, classes], true_flags[rows, classes], groups[rows])
    if (lowest := answers.lowest_safe_threshold(precision, _RISK / _STARTS)) is None:
        raise _out_of_reach(answers, precision)

    odds_margin = _ODDS_MARGIN if from_folds else 1
    min_score, label_thresholds = with_odds_times(odds_margin, lowest), [0.0] * probabilities.shape[1]
    if min_score > answers.scores.max():
        raise UsageError(
            f"A precision of {precision:.1%} needs a threshold of {min_score:.3f}, which no held-out row "
            "reaches, so the model would never answer. Lower --min-precision, or give more rows."
        )
    for number in np.unique(classes).tolist():
        of_label = answers.take((classes == number) & (answers.scores >= min_score))
        if of_label.is_clearly_under(precision):
            lowest = of_label.lowest_safe_threshold(precision, _RISK)
            label_thresholds[number] = NEVER if lowest is None else with_odds_times(odds_margin, lowest)
    return replace(
        decision, min_score=min_score, label_min_scores=label_thresholds if any(label_thresholds) else None
    )


def with_odds_times(factor: float, score: float) -> float:
    """Return the probability whose odds are `factor` times those of `score`."""
    return score * factor / (score * factor + (1 - score))


def _out_of_reach(answers: HeldOutAnswers, precision: float) -> UsageError:
    """Return the error for an unreachable precision, which names the best that can be promised."""
    thresholds, bounds, starts = answers.lower_bounds(_RISK / _STARTS)
    best = max(starts, key=bounds.__getitem__)
    count, groups = len(answers.scores), len(np.unique(answers.groups))
    linked = f", which count as {groups:,} independent ones" if groups < count else ""
    return UsageError(
        f"No threshold is sure to reach a precision of {precision:.1%}. On {count:,} held-out "
        f"answers{linked}, the most that can be promised is {np.floor(1000 * bounds[best]) / 1000:.1%}, by "
        f"giving the surest {np.mean(answers.scores >= thresholds[best]):.0%} of them. Lower --min-precision "
        "to that, or give more rows."
    )
