"""The linear head over embeddings: logistic regression, with held-out logits from its folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from lengthwise.classification.calibration import fit_calibrator
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.task import Floats, Targets, Task
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.progress import Progress

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # on the squared weights, for features of length 1
_DEFAULT_PENALTY = 0.1
_BIAS_PENALTY = 1e-3  # so that a class without rows has a finite logit
_ENOUGH_TO_CHOOSE = 2000  # held-out rows
_MAX_STEPS = 200
_MIN_PROGRESS = 1e-5


@dataclass(frozen=True)
class LogisticHead:
    """Logistic regression on centred, scaled features, rotated by PCA so that L-BFGS converges quickly."""

    task: Task
    objective: TrainingObjective
    features: Floats  # with a last column of ones
    y_true: Targets
    weights: Floats
    mean: Floats
    projection: Floats

    @classmethod
    def of(
        cls, task: Task, objective: TrainingObjective, features: Floats, y_true: Targets, weights: Floats
    ) -> Self:
        centred = features - (mean := features.mean(axis=0))
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(centred))
        projection = (axes / np.sqrt(max(variances.sum(), 1e-12))).astype(np.float32)
        rotated = np.hstack([centred @ projection, np.ones((len(centred), 1), np.float32)])
        return cls(task, objective, rotated, y_true, weights.astype(np.float32), mean, projection)

    def cross_fit(self, folds: Ints, progress: Progress) -> tuple[dict[int | None, Floats], Floats, float]:
        """Return the heads by held-out fold (None for all rows), the out-of-fold logits and the penalty."""
        held_out = [folds == fold for fold in np.unique(folds)]
        progress.step("Fitting the embeddings' head", len(held_out) + 1, "fits")
        enough = np.searchsorted(np.cumsum(np.sum(held_out, axis=1)), _ENOUGH_TO_CHOOSE) + 1
        penalty, heads = self._best_penalty(held_out[:enough])
        logits = np.empty((len(folds), len(self.task.labels)), np.float32)
        by_fold: dict[int | None, Floats] = {}
        for number, rows in enumerate(held_out):
            head = heads[number] if number < len(heads) else self._fit(~rows, penalty)
            logits[rows] = self.features[rows] @ head
            by_fold[int(folds[rows][0])] = self._for_embeddings(head)
            progress.advance(1)
        by_fold[None] = self._for_embeddings(self._fit(np.ones(len(folds), bool), penalty, start=head))
        progress.advance(1)
        return by_fold, logits, penalty

    def _for_embeddings(self, head: Floats) -> Floats:
        """Convert a head on rotated features to one on raw embeddings, with the biases as its last row."""
        weights = self.projection @ head[:-1]
        return np.vstack([weights, head[-1] - self.mean @ weights])

    def _best_penalty(self, held_out: list[Mask]) -> tuple[float, list[Floats]]:
        """Lower the L2 penalty while these folds' calibrated loss falls. Return it and the folds' heads."""
        if len(held_out) == 1 and held_out[0].all():
            return _DEFAULT_PENALTY, []
        rows = np.concatenate([np.flatnonzero(fold) for fold in held_out])
        best: tuple[float, list[Floats]] = _DEFAULT_PENALTY, []
        starts: Sequence[Floats | None] = [None] * len(held_out)
        least_loss = np.inf
        for penalty in _PENALTIES:
            heads = [self._fit(~fold, penalty, start) for fold, start in zip(held_out, starts, strict=True)]
            logits = np.vstack(
                [self.features[fold] @ head for fold, head in zip(held_out, heads, strict=True)]
            )
            _, loss = fit_calibrator(
                [logits], self.y_true[rows], self.weights[rows], self.task, self.objective
            )
            if loss >= least_loss:
                break
            best = (penalty, heads)
            least_loss = loss
            starts = heads
        return best

    def _fit(self, rows: Mask, penalty: float, start: Floats | None = None) -> Floats:
        features, y_true, weights = self.features[rows], self.y_true[rows], self.weights[rows]
        flags = self.task.flags(y_true)
        classes = len(self.task.labels)
        penalties = np.append(np.full(features.shape[1] - 1, penalty), _BIAS_PENALTY)[:, None]
        # Each axis is scaled by a guess at the loss's curvature along it.
        scales = 1 / np.sqrt((weights @ np.square(features))[:, None] * 0.25 / classes + penalties)

        def loss_and_gradient(scaled: Floats) -> tuple[float, Floats]:
            head = scaled.reshape(-1, classes) * scales
            logits = features @ head.astype(np.float32)
            errors = (self.task.probabilities(logits) - flags) * weights[:, None]
            loss = weights.astype(np.float64) @ self.task.losses(logits, y_true)
            gradient = features.T @ errors.astype(np.float32) + penalties * head
            return loss + (penalties * head**2).sum() / 2, (gradient * scales).ravel()

        first = np.zeros((len(scales), classes)) if start is None else start / scales
        options = {"maxiter": _MAX_STEPS, "ftol": _MIN_PROGRESS}
        solution = minimize(loss_and_gradient, first.ravel(), jac=True, method="L-BFGS-B", options=options)
        return (solution.x.reshape(-1, classes) * scales).astype(np.float32)
