"""Bootstrap confidence intervals for macro-F1, which is not a mean over rows."""

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints

_RESAMPLES = 1000


def class_f1(
    y_true: Ints, answers: Ints, classes: int, weights: NDArray | None = None
) -> NDArray[np.float64]:
    """Return each class's F1, or NaN for a class that neither occurs nor is predicted."""
    weights = np.ones(len(y_true)) if weights is None else weights
    right = np.bincount(y_true, weights * (y_true == answers), classes)
    totals = np.bincount(y_true, weights, classes) + np.bincount(answers, weights, classes)
    return 2 * right / np.where(totals > 0, totals, np.nan)


def macro_f1_with_interval(
    y_true: Ints, answers: Ints, classes: int, rival: Ints | None = None, design_effect: float = 1
) -> tuple[float, list[float]]:
    """Return the mean macro-F1 of `answers` (seeds by rows), minus any `rival`'s, and its interval.

    The 95% interval covers the choice of rows and, given several, the choice of seeds.
    """
    from scipy.stats import t

    variants = [answers] if rival is None else [answers, rival]
    # Rows with the same label and predictions are resampled together, which is quick on a large test set.
    patterns, counts = np.unique(np.vstack([y_true, *variants]), axis=1, return_counts=True)
    signs = np.concatenate(
        [np.full(len(runs), sign / len(runs)) for runs, sign in zip(variants, (1, -1), strict=False)]
    )

    def by_run(weights: NDArray) -> NDArray[np.float64]:
        return np.array([np.nanmean(class_f1(patterns[0], run, classes, weights)) for run in patterns[1:]])

    scores, rng = by_run(counts), np.random.default_rng(0)
    resampled = [
        signs @ by_run(rng.multinomial(len(y_true), counts / len(y_true))) for _ in range(_RESAMPLES)
    ]
    squares = t.ppf(0.975, _RESAMPLES) ** 2 * np.var(resampled) * design_effect
    for runs in np.split(scores, [len(answers)]):
        if len(runs) > 1:  # a few seeds say little of their spread, which Student's t allows for
            squares += t.ppf(0.975, len(runs) - 1) ** 2 * runs.var(ddof=1) / len(runs)
    mean, half_width = float(signs @ scores), float(squares) ** 0.5
    return mean, [mean - half_width, mean + half_width]
