"""Accuracy, macro-F1 and their 95% intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.methods.tokens import Ints

_Z_95 = 1.959964


def confusion(truths: Ints, predictions: Ints, classes: int) -> NDArray[np.int64]:
    """Counts by true class, then by predicted class. They add up over batches."""
    return np.bincount(truths.astype(np.int64) * classes + predictions, minlength=classes**2).reshape(
        classes, -1
    )


def wilson_interval(right: float, rows: int) -> list[float]:
    from scipy.stats import binomtest  # slow to import

    return list(map(float, binomtest(round(right), rows).proportion_ci(method="wilson")))


def summarise(counts: NDArray[np.int64], labels: list[str]) -> dict[str, Any]:
    """Macro-F1 is over the classes that occur or are predicted."""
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
        "macro_f1": float(np.mean([scores["f1"] for scores in classes.values()])),
        "classes": classes,
    }


def mean_with_interval(outcomes: NDArray[np.floating]) -> tuple[float, list[float]]:
    """For a seed-by-row array, such as one variant's right answers less another's on the same rows.

    The interval covers both the choice of rows and, given several, the choice of seeds.
    """
    mean = float(outcomes.mean())
    variance = sum(means.var(ddof=1) / len(means) for means in map(outcomes.mean, (0, 1)) if len(means) > 1)
    half = _Z_95 * float(variance) ** 0.5
    return mean, [mean - half, mean + half]
