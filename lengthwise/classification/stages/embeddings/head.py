"""The linear head over embeddings: logistic or ridge regression, with held-out logits from its folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lengthwise.classification.calibration import fit_calibrator
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.stages.embeddings.lbfgs import minimise
from lengthwise.classification.task import Floats, Targets, Task
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.progress import Progress

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # on the squared weights, for features of length 1
_DEFAULT_PENALTY = 0.1
_BIAS_PENALTY = 1e-3  # so that a class without rows has a finite logit
_ENOUGH_TO_CHOOSE = 2000  # held-out rows
_TOLERANCE = 3e-3  # a closer fit changes no held-out figure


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
        for penalty in _PENALTIES if not self.task.is_regression else (30.0, 10.0, *_PENALTIES):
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
        classes = len(self.task.labels)
        penalties = np.append(np.full(features.shape[1] - 1, penalty), _BIAS_PENALTY)[:, None].astype("f4")
        spreads = (weights @ np.square(features))[:, None]

        def evaluate(head: Floats) -> tuple[float, Floats, Floats]:
            losses, errors = self.task.losses_and_gradients(features @ head, y_true)
            # A class's errors are about as large as the loss's curvature along its logit.
            curvature = spreads * (weights @ np.abs(errors)) / (2 * weights.sum() + 1e-9) + penalties
            errors *= weights[:, None]
            loss = weights.astype(np.float64) @ losses + np.vdot(head, penalties * head) / 2
            return loss, features.T @ errors + penalties * head, curvature

        first = np.zeros((len(penalties), classes), np.float32) if start is None else start
        return minimise(evaluate, first, _TOLERANCE)
