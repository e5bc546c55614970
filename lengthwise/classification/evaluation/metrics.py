"""Classification and calibration metrics, from counts that can be summed over batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.classification.settings import Metric
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import listed
from lengthwise.core.intervals import Z_95, wilson_interval

ODDS_BINS = 2000

_CONFIDENCE_BINS = 10
_MIN_CLASS_ROWS = 10  # a class of fewer rows may be missed by chance
_FEW_ROWS = 50  # on fewer, an interval can be 30 points wide
_MAX_LOG_ODDS = 20


def softmax(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.exp(-np.logaddexp(0, -logits))


def confusion(y_true: Ints, predictions: Ints, classes: int) -> NDArray:
    """Count the rows by true class, then by predicted class. The counts add up over batches."""
    cells = y_true.astype(np.int64) * classes + predictions
    return np.bincount(cells, minlength=classes**2).reshape(classes, -1)


def class_counts(y_true: NDArray, predictions: NDArray, classes: int, weights: NDArray) -> NDArray:
    """Return three rows of weighted counts by class: true positives, true labels and predictions.

    `y_true` and `predictions` are class numbers or, for multi-label rows, indicator matrices.
    """
    if y_true.ndim == 2:
        return np.array([weights @ flags for flags in (y_true & predictions, y_true, predictions)])
    right = np.bincount(y_true, weights * (y_true == predictions), classes)
    return np.array(
        [right, np.bincount(y_true, weights, classes), np.bincount(predictions, weights, classes)]
    )


def metric_of(counts: NDArray, metric: Metric) -> float:
    """Compute a metric from `class_counts`. Accuracy is computed as micro-F1, so needs one label a row.

    Macro-F1 is over the classes that occur or are predicted.
    """
    right, occurrences = counts[0], counts[1] + counts[2]
    if not occurrences.any():
        return 0.0
    if metric == "macro-f1":
        return float(np.mean(2 * right[occurrences > 0] / occurrences[occurrences > 0]))
    return float(2 * right.sum() / occurrences.sum())


def design_effect_of(groups: Ints) -> float:
    """Return the number of rows that count as one independent row, from the group of each (Kish's formula).

    Copies of a text tend to be right or wrong together, so each group is counted once.
    """
    sizes = np.unique(groups, return_counts=True)[1].astype(np.float64)
    return float(sizes @ sizes / sizes.sum()) if len(sizes) else 1.0


def with_design_effect(scores: dict[str, Any], design_effect: float) -> dict[str, Any]:
    """Return the scores with their interval and significance test corrected for dependent rows."""
    rows = scores["rows"]
    corrected: dict[str, Any] = {
        "independent_rows": round(rows / design_effect),
        "accuracy_interval": wilson_interval(scores["accuracy"] * rows, rows, design_effect),
    }
    if scores["beats_majority"]:
        true, recall = np.array([(c["rows"], c["recall"]) for c in scores["classes"].values() if c["rows"]]).T
        corrected["beats_majority"] = _beats_majority(true * recall / design_effect, true / design_effect)
    return scores | corrected


def summarise(counts: NDArray[np.int64], labels: list[str]) -> dict[str, Any]:
    """Return the scores of a confusion matrix."""
    by_class = np.array([np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)])
    return scores_by_class(int(counts.sum()), np.trace(counts), by_class, labels, multi_label=False)


def scores_by_class(
    rows: int, right_rows: float, counts: NDArray, labels: list[str], multi_label: bool
) -> dict[str, Any]:
    """Return the scores of `class_counts`. A row is right only if all its labels are."""
    right, true, predicted = counts
    classes = {
        labels[index]: {
            "rows": int(true[index]),
            "predicted": int(predicted[index]),
            "precision": float(right[index] / max(predicted[index], 1)),
            "recall": float(right[index] / max(true[index], 1)),
            "f1": float(2 * right[index] / (true[index] + predicted[index])),
        }
        for index in np.flatnonzero(true + predicted)
    }
    scores = {
        "rows": rows,
        "accuracy": float(right_rows / rows),
        "accuracy_interval": wilson_interval(right_rows, rows),
        "macro_f1": metric_of(counts, "macro-f1"),
        "never_predicted": [labels[index] for index in np.flatnonzero((true > 0) & (predicted == 0))],
        "classes": classes,
        "majority_accuracy": None if multi_label else float(true.max() / rows),
        "beats_majority": None if multi_label else _beats_majority(right[true > 0], true[true > 0]),
    }
    return scores | {"micro_f1": metric_of(counts, "micro-f1")} if multi_label else scores


def _beats_majority(right: NDArray, true: NDArray) -> bool:
    """Return whether the answers are better, beyond noise, than always naming the commonest class.

    A model that finds a rare class may give up accuracy for it, so a clear gain in mean recall counts too.
    """
    commonest = true.argmax()
    won, lost = right.sum() - right[commonest], true[commonest] - right[commonest]
    smoothed = (right + 1) / (true + 2)
    recall_noise = np.sqrt((smoothed * (1 - smoothed) / true).sum())
    return bool(won - lost > Z_95 * (won + lost) ** 0.5 or (right / true).sum() - 1 > Z_95 * recall_noise)


def score_warnings(scores: dict[str, Any]) -> list[str]:
    """Return warnings about scores whose accuracy would mislead a reader."""
    warnings = []
    unknown = scores.get("unknown_labels", ())  # those have a warning of their own
    if missed := [label for label in scores.get("never_predicted", ()) if label not in unknown]:
        rows = sum(scores["classes"][label]["rows"] for label in missed)
        warnings.append(f"The model never predicts {listed(missed)}, the label of {rows:,} of these rows.")
    warnings += few_groups_warnings(scores)
    occurring = sum(of_class["rows"] > 0 for of_class in scores.get("classes", {}).values())
    if scores.get("beats_majority") is False and occurring > 1:
        warnings.append(
            f"On these {scores['rows']:,} rows the model is not clearly better than always answering the "
            f"commonest class, which is right for {scores['majority_accuracy']:.1%}."
        )
    return warnings


def precision_warnings(scores: dict[str, Any], promised: float | None) -> list[str]:
    """Return a warning if a model's answers are less often right than `--min-precision` asked."""
    if promised is None or (precision := scores.get("precision")) is None or precision >= promised:
        return []
    answers, design_effect = scores["answers"], scores["rows"] / scores["independent_rows"]
    is_clear = wilson_interval(precision * answers, answers, design_effect)[1] < promised
    return [
        f"The model was trained for a precision of {promised:.1%}, and has {precision:.1%} on these rows. "
        + (
            "Train it again on rows like these. If some belong to none of its classes, add --reject-rate."
            if is_clear
            else f"On {answers:,} answers, that may be chance."
        )
    ]


def few_groups_warnings(scores: dict[str, Any], rows_name: str = "rows") -> list[str]:
    """Return a warning if the evaluated rows are mostly copies of a few."""
    independent = scores.get("independent_rows")
    if not independent or independent >= min(_FEW_ROWS, scores["rows"] / 2):
        return []
    return [
        f"These {scores['rows']:,} {rows_name} count as only {independent:,} independent ones, which is too "
        "few to evaluate a model. Copies, texts that differ only in their numbers, and the rows of one group "
        "are counted once. Add rows that are worded differently."
    ]


def has_learnt(scores: dict[str, Any]) -> bool:
    """Return whether a model beats the majority class and predicts every class that isn't tiny."""
    missed = (scores["classes"][label]["rows"] for label in scores["never_predicted"])
    return bool(scores["beats_majority"]) and max(missed, default=0) < _MIN_CLASS_ROWS


def tally_answers(
    probabilities: NDArray[np.floating], y_true: Ints, predictions: Ints
) -> NDArray[np.float64]:
    """Return all that `scores_of` needs, as one array that adds up over batches and workers."""
    rows, classes = probabilities.shape
    probabilities = probabilities.clip(0, 1)
    loss = -np.log(probabilities[np.arange(rows), y_true].clip(1e-12)).sum()
    overconfidence = _overconfidence(probabilities[np.arange(rows), predictions], predictions == y_true)
    histograms = _odds_histograms(probabilities, y_true[:, None] == np.arange(classes))
    return np.concatenate([[loss], overconfidence, histograms, confusion(y_true, predictions, classes).flat])


def scores_of(tally: NDArray[np.float64], labels: list[str]) -> dict[str, Any]:
    """Return the metrics of a sum of `tally_answers` arrays."""
    classes = len(labels)
    loss, overconfidence, histograms, counts = np.split(tally, [1, 1 + _CONFIDENCE_BINS, -(classes**2)])
    scores = summarise(counts.astype(np.int64).reshape(classes, -1), labels)
    return scores | {
        "loss": float(loss[0]) / scores["rows"],
        "auc": _mean_auc(histograms),
        "calibration_error": float(np.abs(overconfidence).sum()) / scores["rows"],
    }


def tally_label_sets(
    probabilities: NDArray[np.floating], y_true: Mask, predictions: Mask
) -> NDArray[np.float64]:
    """Return the multi-label counterpart of `tally_answers`."""
    rows, classes = probabilities.shape
    probabilities = probabilities.clip(0, 1)
    loss = -np.log(np.where(y_true, probabilities, 1 - probabilities).clip(1e-12)).sum()
    totals = [rows, (y_true == predictions).all(axis=1).sum(), loss]
    overconfidence = _overconfidence(probabilities[predictions], y_true[predictions])
    counts = class_counts(y_true, predictions, classes, np.ones(rows))
    return np.concatenate([totals, overconfidence, _odds_histograms(probabilities, y_true), counts.flat])


def scores_of_label_sets(tally: NDArray[np.float64], labels: list[str]) -> dict[str, Any]:
    """Return the metrics of a sum of `tally_label_sets` arrays."""
    totals, overconfidence, histograms, counts = np.split(tally, [3, 3 + _CONFIDENCE_BINS, -3 * len(labels)])
    (rows, right_rows, loss), counts = totals, counts.reshape(3, -1)
    return scores_by_class(int(rows), right_rows, counts, labels, multi_label=True) | {
        "loss": float(loss / rows),
        "auc": _mean_auc(histograms),
        "calibration_error": float(np.abs(overconfidence).sum() / max(counts[2].sum(), 1)),
    }


def _overconfidence(confidence: NDArray[np.floating], right: Mask) -> NDArray:
    """Return the sum of confidence minus correctness, in each of ten equal bins of confidence."""
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
    return np.bincount(bins, confidence.astype(np.float64) - right, _CONFIDENCE_BINS)


def odds_bins(probabilities: NDArray[np.floating]) -> Ints:
    """Return each probability's bin. Bins are equal in log-odds, to separate values near 0 and 1."""
    with np.errstate(divide="ignore"):
        odds = (np.log(probabilities) - np.log1p(-probabilities)) / _MAX_LOG_ODDS
    return ((odds.clip(-1, 1) + 1) / 2 * (ODDS_BINS - 1)).astype(np.int64)


def _odds_histograms(probabilities: NDArray[np.floating], y_true: Mask) -> Ints:
    """Return two histograms of log-odds for each class: of its negative rows, then of its positive rows."""
    classes = probabilities.shape[1]
    cells = (np.arange(classes) * 2 + y_true) * ODDS_BINS + odds_bins(probabilities)
    return np.bincount(cells.reshape(-1), minlength=classes * 2 * ODDS_BINS)


def _mean_auc(histograms: NDArray) -> float | None:
    """Return the macro average of one-vs-rest ROC AUC, skipping classes that the model lacks."""
    negatives, positives = histograms.reshape(-1, 2, ODDS_BINS).swapaxes(0, 1)
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    pairs = positives.sum(axis=1) * negatives.sum(axis=1) * (positives + negatives)[:, 1:].any(axis=1)
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else None


def mean_with_interval(outcomes: NDArray[np.floating], design_effect: float = 1) -> tuple[float, list[float]]:
    """Return the mean of a seeds-by-rows array, such as paired differences, and its 95% interval.

    The interval covers both the choice of rows and, given several, the choice of seeds.
    """
    mean = float(outcomes.mean())
    spreads = (outcomes.mean(axis=0), design_effect), (outcomes.mean(axis=1), 1)
    variance = sum(factor * means.var(ddof=1) / len(means) for means, factor in spreads if len(means) > 1)
    half_width = Z_95 * float(variance) ** 0.5
    return mean, [mean - half_width, mean + half_width]
