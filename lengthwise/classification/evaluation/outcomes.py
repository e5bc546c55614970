"""Counts of true and predicted labels by name, and of correct answers by score."""

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.classification.evaluation import metrics
from lengthwise.core.arrays import Mask
from lengthwise.core.labels import sorted_labels

Names = tuple[str, ...]
# Rows by their labels, their predictions and their length. None stands for an abstention.
Outcomes = Counter[tuple[Names, Names | None, int]]

_COVERAGE_STEPS = 50


def scores_of_outcomes(outcomes: Outcomes, multi_label: bool) -> dict[str, Any]:
    """Return the metrics of these outcomes.

    An abstention predicts no label, and is never a right answer.
    """
    right, true, predicted = Counter[str](), Counter[str](), Counter[str]()
    right_rows = abstained = 0
    for (labels, predictions), rows in _without_lengths(outcomes).items():
        given = set(predictions or ())
        for counter, names in ((right, given.intersection(labels)), (true, labels), (predicted, given)):
            counter.update(dict.fromkeys(names, rows))
        if predictions is None:
            abstained += rows
        elif given == set(labels):
            right_rows += rows
    classes, rows = sorted_labels(true | predicted), outcomes.total()
    counts = np.array([[counter[name] for name in classes] for counter in (right, true, predicted)])
    scores = metrics.scores_by_class(rows, right_rows, counts, classes, multi_label)
    if abstained:
        scores["coverage"] = 1 - abstained / rows
        scores["precision"] = right.total() / predicted.total() if predicted else None
    return scores


def confusions(outcomes: Outcomes) -> list[dict[str, Any]]:
    """Count how often each label was missed while each other was predicted wrongly, the commonest first.

    `predicted` is None for a miss without a wrong prediction, and `label` is None for the reverse.
    """
    pairs = Counter[tuple[str | None, str | None]]()
    for (labels, predictions), rows in _without_lengths(outcomes).items():
        missed: list[str | None] = [name for name in labels if name not in (predictions or ())]
        wrong: list[str | None] = [name for name in predictions or () if name not in labels]
        if missed or wrong:
            pairs.update(dict.fromkeys(product(missed or [None], wrong or [None]), rows))
    ranked = sorted(pairs.items(), key=lambda entry: (-entry[1], str(entry[0])))
    return [{"label": label, "predicted": predicted, "rows": rows} for (label, predicted), rows in ranked]


def _without_lengths(outcomes: Outcomes) -> Counter[tuple[Names, Names | None]]:
    rows = Counter[tuple[Names, Names | None]]()
    for (labels, predictions, _), count in outcomes.items():
        rows[labels, predictions] += count
    return rows


class ScoreHistogram:
    """Counts predicted labels by their score, in narrow bins of its log-odds."""

    def __init__(self) -> None:
        self.sums = np.zeros((3, metrics.ODDS_BINS))  # of the answers, the right ones and their scores
        self.lowest = np.ones(metrics.ODDS_BINS)

    def add(self, scores: NDArray[np.floating], is_right: Mask) -> None:
        bins = metrics.odds_bins(scores.clip(0, 1))
        self.sums += [np.bincount(bins, weights, metrics.ODDS_BINS) for weights in (None, is_right, scores)]
        np.minimum.at(self.lowest, bins, scores)

    def calibration(self) -> list[dict[str, float]]:
        """Return the mean score and the precision in each tenth of the range of scores."""
        tenths = np.minimum(10 * self.lowest, 9).astype(np.int64)
        sums = np.array([np.bincount(tenths, values, 10) for values in self.sums])
        return [
            {"score": score / answers, "precision": right / answers, "answers": int(answers)}
            for answers, right, score in sums.T.tolist()
            if answers
        ]

    def precision_by_coverage(self) -> list[dict[str, float]]:
        """Return thresholds from the highest down, each with its coverage and precision."""
        if not len(used := np.flatnonzero(self.sums[0])[::-1]):
            return []
        answers, right, _ = self.sums[:, used].cumsum(axis=1)
        steps = np.unique(answers.searchsorted(answers[-1] * np.linspace(0, 1, _COVERAGE_STEPS + 1)[1:]))
        return [
            {
                "min_score": float(self.lowest[used[step]]),
                "coverage": float(answers[step] / answers[-1]),
                "precision": float(right[step] / answers[step]),
            }
            for step in steps
        ]
