"""How good a classifier's answers and probabilities are, from counts that add up over batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.columns import listed
from lengthwise.core.training_settings import Metric
from lengthwise.methods.tokens import Ints

_Z_95 = 1.959964
_CONFIDENCE_BINS, _TELLING_ROWS = 10, 10
_ODDS_BINS, _MOST_LOG_ODDS = 2000, 20


def softmax(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    raised = np.exp(logits - logits.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def confusion(truths: Ints, predictions: Ints, classes: int, weights: NDArray | None = None) -> NDArray:
    """Counts by true class, then by predicted class. They add up over batches."""
    cells = truths.astype(np.int64) * classes + predictions
    return np.bincount(cells, weights, minlength=classes**2).reshape(classes, -1)


def metric_of(counts: NDArray, metric: Metric) -> float:
    """Macro-F1 is over the classes that occur or are predicted."""
    if metric == "accuracy":
        return float(np.trace(counts) / counts.sum())
    met = counts.sum(axis=0) + counts.sum(axis=1)
    return float(np.mean(2 * np.diag(counts)[met > 0] / met[met > 0]))


def wilson_interval(right: float, rows: int) -> list[float]:
    from scipy.stats import binomtest  # slow to import

    return list(map(float, binomtest(round(right), rows).proportion_ci(method="wilson")))


def summarise(counts: NDArray[np.int64], labels: list[str]) -> dict[str, Any]:
    right, true, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    rows = int(true.sum())
    classes = {
        labels[at]: {
            "rows": int(true[at]),
            "precision": float(right[at] / max(predicted[at], 1)),
            "recall": float(right[at] / max(true[at], 1)),
            "f1": float(2 * right[at] / (true[at] + predicted[at])),
        }
        for at in np.flatnonzero(true + predicted)
    }
    return {
        "rows": rows,
        "accuracy": float(right.sum() / rows),
        "accuracy_interval": wilson_interval(right.sum(), rows),
        "macro_f1": metric_of(counts, "macro-f1"),
        "majority_accuracy": float(true.max() / rows),
        "never_predicted": [labels[at] for at in np.flatnonzero((true > 0) & (predicted == 0))],
        "beats_majority": _beats_majority(counts),
        "classes": classes,
    }


def _beats_majority(counts: NDArray[np.int64]) -> bool:
    """Whether the answers are better, beyond noise, than always naming the commonest class.

    A model that finds a rare class may give up accuracy for it, so a clear gain in mean recall counts too.
    """
    right, true = np.diag(counts)[counts.any(axis=1)], counts.sum(axis=1)[counts.any(axis=1)]
    commonest = true.argmax()
    won, lost = right.sum() - right[commonest], true[commonest] - right[commonest]
    smoothed = (right + 1) / (true + 2)
    recall_noise = np.sqrt((smoothed * (1 - smoothed) / true).sum())
    return bool(won - lost > _Z_95 * (won + lost) ** 0.5 or (right / true).sum() - 1 > _Z_95 * recall_noise)


def doubts(scores: dict[str, Any]) -> list[str]:
    """What a reader of `summarise`'s accuracy must be told, in words."""
    found = []
    if missed := scores.get("never_predicted"):
        rows = sum(scores["classes"][label]["rows"] for label in missed)
        found.append(f"The model never predicts {listed(missed)}, the label of {rows:,} of these rows.")
    if (
        scores.get("beats_majority") is False
        and sum(own["rows"] > 0 for own in scores["classes"].values()) > 1
    ):
        found.append(
            f"On these {scores['rows']:,} rows the model is not clearly better than always answering the "
            f"commonest class, which is right for {scores['majority_accuracy']:.1%}."
        )
    return found


def has_learnt(scores: dict[str, Any]) -> bool:
    """Whether a model is fit to be recommended. It may miss a class by chance if that has few rows."""
    missed = (scores["classes"][label]["rows"] for label in scores["never_predicted"])
    return scores["beats_majority"] and max(missed, default=0) < _TELLING_ROWS


def tally_answers(
    probabilities: NDArray[np.floating], truths: Ints, predictions: Ints | None = None
) -> NDArray[np.float64]:
    """All that `scores_of` needs, as one array that adds up over batches and workers."""
    rows, classes = probabilities.shape
    predictions = probabilities.argmax(axis=1) if predictions is None else predictions
    probabilities = probabilities.clip(0, 1)
    confidence = probabilities[np.arange(rows), predictions].astype(np.float64)
    loss = -np.log(probabilities[np.arange(rows), truths].clip(1e-12)).sum()
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
    overconfidence = np.bincount(bins, confidence - (predictions == truths), _CONFIDENCE_BINS)
    # For each class, a histogram of its log-odds over its own rows, and another over the rest.
    with np.errstate(divide="ignore"):
        odds = (np.log(probabilities) - np.log1p(-probabilities)) / _MOST_LOG_ODDS
    bins = ((odds.clip(-1, 1) + 1) / 2 * (_ODDS_BINS - 1)).astype(np.int64)
    cells = (np.arange(classes) * 2 + (truths[:, None] == np.arange(classes))) * _ODDS_BINS + bins
    histograms = np.bincount(cells.reshape(-1), minlength=classes * 2 * _ODDS_BINS)
    return np.concatenate([[loss], overconfidence, histograms, confusion(truths, predictions, classes).flat])


def scores_of(tally: NDArray[np.float64], labels: list[str]) -> dict[str, Any]:
    """AUC is the mean over the classes, each against the rest. The calibration error has ten even bins."""
    classes = len(labels)
    loss, overconfidence, histograms, counts = np.split(tally, [1, 1 + _CONFIDENCE_BINS, -(classes**2)])
    scores = summarise(counts.astype(np.int64).reshape(classes, -1), labels)
    rest, own = histograms.reshape(classes, 2, -1).swapaxes(0, 1)
    wins, meetings = (own * (rest.cumsum(axis=1) - rest / 2)).sum(axis=1), own.sum(axis=1) * rest.sum(axis=1)
    return scores | {
        "loss": float(loss[0]) / scores["rows"],
        "auc": float(np.mean(wins[meetings > 0] / meetings[meetings > 0])) if meetings.any() else None,
        "calibration_error": float(np.abs(overconfidence).sum()) / scores["rows"],
    }


def mean_with_interval(outcomes: NDArray[np.floating]) -> tuple[float, list[float]]:
    """For a seed-by-row array, such as one variant's right answers less another's on the same rows.

    The interval covers both the choice of rows and, given several, the choice of seeds.
    """
    mean = float(outcomes.mean())
    variance = sum(means.var(ddof=1) / len(means) for means in map(outcomes.mean, (0, 1)) if len(means) > 1)
    half = _Z_95 * float(variance) ** 0.5
    return mean, [mean - half, mean + half]
