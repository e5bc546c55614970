"""A regressor's metrics with their intervals, and how far its predictions follow the texts' lengths."""

from collections import Counter
from typing import Any

import numpy as np

from lengthwise.classification.evaluation.metrics import design_effect_of
from lengthwise.classification.inference import ModelOutputs
from lengthwise.classification.predictions import drift_totals, rows_by_stage
from lengthwise.classification.regression.task import Regression
from lengthwise.classification.settings import STAGES
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints
from lengthwise.core.intervals import Z_95

_PLOTTED_ROWS = 2000
_NOTABLE_EXCESS = 0.1  # of the labels' standard deviation, for one of the lengths' ranks


class RegressionEvaluator:
    """Gathers a regressor's predictions over batches. Ranks need them all, which takes 32 bytes a row."""

    def __init__(self, spec: ClassifierSpec) -> None:
        self.spec, self.task = spec, spec.task
        self.counts = Counter[str]()
        self.drift = Counter[str]()
        self._batches: list[tuple[Floats, ...]] = []

    def add(
        self, answers: ModelOutputs, y_true: Floats, groups: Ints, whole_tokens: int, lengths: Ints | None
    ) -> None:
        assert lengths is not None
        self._batches.append((y_true, answers.probabilities[:, 0], groups, lengths))
        self.counts.update(rows_by_stage(self.spec, answers) | {"cut": int(answers.cut.sum())})
        self.drift.update(drift_totals(self.spec, answers))

    @property
    def columns(self) -> list[Floats]:
        """The labels, predictions, split groups and lengths of all rows."""
        return list(map(np.concatenate, zip(*self._batches, strict=True)))

    def scores(self) -> dict[str, Any]:
        assert isinstance(self.task, Regression)
        y_true, predictions, groups, lengths = self.columns
        return regression_scores(y_true, predictions, groups, lengths, self.task.mean) | {
            "rows_cut": self.counts["cut"],
            "answered_by": {name: self.counts[name] for name in STAGES},
        }


def regression_scores(
    y_true: Floats, predictions: Floats, groups: Ints, lengths: Ints, mean: float | None
) -> dict[str, Any]:
    """`mean` is that of the training rows. Without it, the baseline answers the mean of these rows."""
    independent = len(y_true) / design_effect_of(groups)
    errors, baseline_errors = predictions - y_true, (y_true.mean() if mean is None else mean) - y_true
    mse, mse_interval = _mean_with_interval(np.square(errors), independent)
    mae, mae_interval = _mean_with_interval(np.abs(errors), independent)
    _, gain = _mean_with_interval(np.square(baseline_errors) - np.square(errors), independent)
    label_ranks, predicted_ranks, length_ranks = map(_standard_ranks, (y_true, predictions, lengths))
    spearman = _correlation(label_ranks, predicted_ranks)
    return {
        "rows": len(y_true),
        "independent_rows": round(independent),
        "rmse": mse**0.5,
        "rmse_interval": [max(bound, 0) ** 0.5 for bound in mse_interval],
        "mae": mae,
        "mae_interval": [max(bound, 0) for bound in mae_interval],
        "spearman": spearman,
        "spearman_interval": _spearman_interval(spearman, independent),
        "mean_rmse": float(np.sqrt(np.square(baseline_errors).mean())),
        "mean_mae": float(np.abs(baseline_errors).mean()),
        "beats_mean": gain[0] > 0,
        "length_spearman": _correlation(length_ranks, label_ranks),
        "prediction_length_spearman": _correlation(length_ranks, predicted_ranks),
        "leans_on_length": _leans_on_length(y_true, predictions, length_ranks, independent),
    }


def plotted_rows(y_true: Floats, predictions: Floats) -> tuple[list[float], list[float]]:
    rows = np.random.default_rng(0).permutation(len(y_true))[:_PLOTTED_ROWS]
    return y_true[rows].tolist(), predictions[rows].tolist()


def _leans_on_length(y_true: Floats, predictions: Floats, length_ranks: Floats, independent: float) -> bool:
    """Return whether the predictions rise or fall with length clearly more steeply than the labels do.

    Slopes are compared, and not correlations. Predictions lack the labels' noise, so even the best possible
    ones correlate more with length than the labels do.
    """
    direction = np.sign(length_ranks @ predictions)
    errors = predictions - y_true
    excess, interval = _mean_with_interval(direction * length_ranks * (errors - errors.mean()), independent)
    own_slope = abs(length_ranks @ predictions) / len(y_true)
    return bool(interval[0] > 0 and min(excess, own_slope) > _NOTABLE_EXCESS * y_true.std())


def _mean_with_interval(values: Floats, independent: float) -> tuple[float, list[float]]:
    from scipy.special import stdtrit

    degrees = max(independent - 1, 1)
    mean, half_width = float(values.mean()), float(stdtrit(degrees, 0.975) * values.std() / degrees**0.5)
    return mean, [mean - half_width, mean + half_width]


def _standard_ranks(values: Floats) -> Floats:
    """Return the ranks, the mean one for ties, with a mean of 0 and a variance of 1. All are 0 if all tie."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[numbers] - len(values) / 2
    return ranks / (ranks.std() or 1)


def _correlation(first: Floats, second: Floats) -> float | None:
    return float(np.clip(first @ second / len(first), -1, 1)) if first.any() and second.any() else None


def _spearman_interval(spearman: float | None, independent: float) -> list[float] | None:
    """Use Fisher's transformation, with Bonett and Wright's standard error for ranks."""
    if spearman is None or independent <= 3:
        return None if spearman is None else [-1.0, 1.0]
    half_width = Z_95 * np.sqrt((1 + spearman**2 / 2) / (independent - 3))
    return np.tanh(np.arctanh(spearman * (1 - 1e-12)) + np.array([-half_width, half_width])).tolist()
