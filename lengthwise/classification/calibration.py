"""Calibrating a stage's logits, combined with those of the stages before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.task import Floats, Targets, Task

_MAX_LOGITS = 2**18  # enough to fit a calibrator, which has at most four parameters
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class LogitCalibrator:
    """A weighted sum of the earlier stages' logits and one stage's own, plus an offset for each class."""

    scales: Sequence[float] = (1.0,)
    offsets: Sequence[float] = (0.0,)

    def __call__(self, *logits: Floats) -> Floats:
        combined = np.asarray(self.offsets, np.float64)
        for scale, part in zip(self.scales, logits, strict=True):
            combined = combined + scale * part
        return combined


def fit_calibrator(
    logits: Sequence[Floats],
    y_true: Targets,
    weights: Floats,
    task: Task,
    objective: TrainingObjective,
    is_balanced: bool = False,
) -> tuple[LogitCalibrator, float]:
    """Return the calibrator with the lowest log loss on held-out rows, and that loss.

    For a single stage this is temperature scaling. The offsets restore the class priors, and `is_balanced`
    says that class weights removed those from the first logits. A weak L2 penalty keeps a calibrator that is
    fitted on few rows close to one that only restores the priors.
    """
    classes = len(task.labels)
    patterns = [objective.prior_offsets]
    if task.is_multi_label or task.is_regression:
        patterns.append(np.ones(classes))
    start = np.eye(len(logits) + len(patterns))[0]
    start[len(logits)] = -1 if is_balanced else 0
    lower_bounds = np.full(len(start), -np.inf)
    lower_bounds[: len(logits)] = 0.05 if len(logits) == 1 else 0  # a lone stage is never scaled to zero

    rows = np.random.default_rng(0).permutation(len(y_true))[: max(2000, _MAX_LOGITS // classes)]
    offsets = [np.broadcast_to(pattern, (len(rows), classes)) for pattern in patterns]
    parts = np.array([*(part[rows] for part in logits), *offsets], np.float64)
    factors = _minimise_log_loss(parts, y_true[rows], weights[rows], task, start, lower_bounds)
    calibrator = LogitCalibrator(
        factors[: len(logits)].tolist(), (factors[len(logits) :] @ patterns).tolist()
    )
    # The loss is that of all rows, so that it can be compared between sets of different sizes.
    loss = weights @ task.losses(calibrator(*logits), y_true)
    if task.is_regression:  # the log loss under normal noise of the variance that is left
        loss = weights.sum() / 2 * np.log(loss / max(weights.sum(), 1e-12) + 1e-12)
    return calibrator, float(loss + np.square(factors - start).sum())


def _minimise_log_loss(
    parts: Floats, y_true: Targets, weights: Floats, task: Task, start: Floats, lower_bounds: Floats
) -> Floats:
    """Return the factor for each of `parts` that minimises the penalised log loss, by Newton's method.

    Importing SciPy's optimisers would take longer than the fit.
    """

    def loss_at(factors: Floats) -> float:
        losses = task.losses(np.tensordot(factors, parts, 1), y_true)
        return float(weights @ losses + np.square(factors - start).sum())

    factors, loss = start, loss_at(start)
    for _ in range(_NEWTON_STEPS):
        logits = np.tensordot(factors, parts, 1)
        probabilities = task.probabilities(logits)
        gradient = np.tensordot(parts, task.losses_and_gradients(logits, y_true)[1] * weights[:, None])
        gradient += 2 * (factors - start)
        # How the probabilities change with each factor.
        if task.is_regression:
            slopes = parts
        elif task.is_multi_label:
            slopes = parts * (probabilities * (1 - probabilities))
        else:
            slopes = (parts - (parts * probabilities).sum(axis=2, keepdims=True)) * probabilities
        hessian = np.tensordot(slopes * weights[:, None], parts, ((1, 2), (1, 2))) + 2 * np.eye(len(start))
        free = (factors > lower_bounds) | (gradient < 0)
        step = np.zeros(len(start))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], -gradient[free])
        tries = (np.maximum(factors + step / 2**halvings, lower_bounds) for halvings in range(12))
        better = next(
            ((tried, tried_loss) for tried in tries if (tried_loss := loss_at(tried)) < loss - 1e-4), None
        )
        if better is None:
            break
        factors, loss = better
    return factors
