"""Levelling a linear model that overlapping rows have tilted.

Rows that share wording, such as the windows of one short text, are learnt by heart. The intercept and the
common features are then left to speak for the other classes, and more so the longer a text is. Scores of
held-out rows show both.
"""

import numpy as np
from scipy.special import log_softmax

from lengthwise.methods.classifying.calibration import TrainingObjective, are_uneven
from lengthwise.methods.linear.model import Floats
from lengthwise.methods.tokens import Ints

_LEAST_GAIN = 0.01  # in a row's log loss
_ALIKE = 0.2  # standard deviations between the classes' mean sizes


def levelling(
    logits: Floats, sizes: Floats, truths: Ints, goal: TrainingObjective, weights: Floats
) -> Floats:
    """What each class's logit is to gain: in all, and for each unit of a row's size.

    Both are zero unless the tilt is plain. Uneven classes are left to `calibrate`, which has its own offset.
    """
    classes = len(goal.class_rows)
    found, ones = np.zeros((2, classes)), np.ones((len(truths), 1))
    if are_uneven(goal.real_rows or goal.class_rows):
        return found
    weights = weights / max(weights.mean(), 1e-9)
    plain_loss, _ = _likeliest(logits, ones[:, :0], truths, weights)
    loss, offsets = _likeliest(logits, ones, truths, weights)
    by_chance = 10 + 3 * classes
    if plain_loss - loss < max(_LEAST_GAIN * len(truths), by_chance):
        return found
    means = np.bincount(truths, weights * sizes) / np.maximum(np.bincount(truths, weights), 1e-9)
    if np.ptp(means) < _ALIKE * sizes.std():  # or else a term for size would learn the length bias
        sized_loss, both = _likeliest(logits, np.column_stack([ones, sizes]), truths, weights)
        if loss - sized_loss > by_chance:
            return both
    found[0] = offsets[0]
    return found


def _likeliest(logits: Floats, terms: Floats, truths: Ints, weights: Floats) -> tuple[float, Floats]:
    """The least loss of the scaled logits plus these terms, and each term's weight for each class."""
    from scipy.optimize import minimize

    rows, shape = np.arange(len(truths)), (terms.shape[1], logits.shape[1])

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(values[0] * logits.astype(float) + terms @ values[1:].reshape(shape), axis=1)
        errors = np.exp(logs)
        errors[rows, truths] -= 1
        errors *= weights[:, None]
        return -weights @ logs[rows, truths], np.r_[(errors * logits).sum(), (terms.T @ errors).ravel()]

    free = shape[0] * shape[1]
    best = minimize(loss, np.r_[1, np.zeros(free)], jac=True, bounds=[(0.05, None)] + [(None, None)] * free)
    return best.fun, best.x[1:].reshape(shape) / best.x[0]
