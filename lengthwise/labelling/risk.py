"""A row's chance of disagreeing with the teacher, from how sure the student is.

This only plans which rows are asked about, and gives the scores. The guarantee holds however wrong it is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Mask

_SURENESS = np.linspace(-4, 12, 65)
# The curves that are weighed against each other: a logistic one, above a floor for a teacher's own noise.
_GRID = np.meshgrid(
    np.linspace(-3, 3, 21),
    np.linspace(-1.5, 1.74, 19),
    [0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.4],
)
_OFFSETS, _LOG_SLOPES, _FLOORS = (values.reshape(-1, 1) for values in _GRID)
_CURVES = (_FLOORS + (1 - _FLOORS) / (1 + np.exp(np.exp(_LOG_SLOPES) * _SURENESS - _OFFSETS))).clip(
    1e-6, 1 - 1e-6
)
# A student of hard rows tends to be less sure than it could be, and a floor tends to be low.
_LOG_PRIOR = (-np.square(_OFFSETS + 0.3) - np.square(2 * _LOG_SLOPES - 0.4) - np.log(_FLOORS + 0.002))[:, 0]
_LOG_WRONG, _LOG_RIGHT = np.log(_CURVES), np.log1p(-_CURVES)


def sureness_of(probabilities: Floats) -> Floats:
    """Return the log-odds of each row's likeliest class."""
    best = probabilities.max(axis=1).clip(1e-7, 1 - 1e-7)
    return np.log(best / (1 - best)).astype(np.float32)


@dataclass(frozen=True)
class Risk:
    """How often rows that the student had not learnt from were wrong and right, by its sureness."""

    wrong: Floats
    right: Floats

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.zeros(len(_SURENESS)), np.zeros(len(_SURENESS)))

    def after(self, sureness: Floats, is_wrong: Mask) -> Self:
        bins = np.rint(np.interp(sureness, _SURENESS, np.arange(len(_SURENESS)))).astype(np.int64)
        wrong, right = (np.bincount(bins[rows], minlength=len(_SURENESS)) for rows in (is_wrong, ~is_wrong))
        return type(self)(self.wrong + wrong, self.right + right)

    def weighted(self, wrong: float, right: float) -> Self:
        return type(self)(wrong * self.wrong, right * self.right)

    def __call__(self, sureness: Floats) -> Floats:
        """Return the mean of the curves, each weighted by how well it explains the counts."""
        log_weights = _LOG_PRIOR + _LOG_WRONG @ self.wrong + _LOG_RIGHT @ self.right
        weights = np.exp(log_weights - log_weights.max())
        return np.interp(sureness, _SURENESS, weights @ _CURVES / weights.sum())
