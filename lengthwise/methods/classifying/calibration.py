"""What a classifier is trained for, and turning its logits into probabilities that mean what they say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.training_settings import ClassWeight, Metric
from lengthwise.methods.classifying.metrics import confusion, metric_of, softmax
from lengthwise.methods.tokens import Ints

UNEVEN = 3  # times the smallest class's rows, past which `auto` weighs the classes

Logits = NDArray[np.floating]


def are_uneven(class_rows: Sequence[float]) -> bool:
    return max(class_rows) > UNEVEN * min(class_rows)


@dataclass(frozen=True)
class TrainingObjective:
    class_rows: tuple[float, ...]  # of the training rows
    weighted: bool = False
    metric: Metric = "accuracy"
    real_rows: tuple[float, ...] = ()  # if some were added, which leaves a class as rare as it was in use

    @classmethod
    def of(
        cls,
        class_rows: Sequence[float],
        class_weight: ClassWeight,
        metric: Metric | None,
        added_shares: Sequence[float] = (),
    ) -> Self:
        real = tuple(np.multiply(class_rows, 1 - np.array(added_shares))) if any(added_shares) else ()
        weighted = class_weight == "balanced" or (class_weight == "auto" and are_uneven(real or class_rows))
        return cls(tuple(class_rows), weighted, metric or ("macro-f1" if weighted else "accuracy"), real)

    @property
    def class_weights(self) -> NDArray[np.float64]:
        """The mean over the rows is 1."""
        rows = np.maximum(self.class_rows, 1e-9)
        return rows.mean() / rows if self.weighted else np.ones(len(rows))

    @property
    def rarity(self) -> NDArray[np.float64]:
        """Added to logits, it makes all classes equally likely beforehand."""
        logs = np.log(np.maximum(self.real_rows or self.class_rows, 1e-9))
        return logs.mean() - logs

    @property
    def moves_thresholds(self) -> bool:
        return self.weighted or self.metric != "accuracy" or bool(self.real_rows)


@dataclass(frozen=True)
class Calibration:
    """A scale for each model's logits, and an offset for each class."""

    scales: list[float]
    offsets: list[float]

    def __call__(self, logits: Sequence[Logits]) -> Logits:
        scaled = [scale * own for scale, own in zip(self.scales, logits, strict=True)]
        return np.sum(scaled, axis=0) + np.array(self.offsets)


def calibrate(
    logits: Sequence[Logits],
    truths: Ints,
    goal: TrainingObjective,
    weights: NDArray[np.floating] | None = None,
    others: NDArray | None = None,
) -> Calibration:
    """Fit to held-out rows the mix of several models' logits or, for one model, its temperature.

    Where the goal asks for it, the offsets then lean to the rare classes as far as is best for its metric.
    `others` is the confusion of the rows that are answered elsewhere, and count for the metric too.
    """
    classes = len(goal.class_rows)
    weights = np.ones(len(truths)) if weights is None else weights
    if not goal.moves_thresholds:
        return Calibration(_likeliest(logits, truths, weights).x.tolist(), [0.0] * classes)
    rarity = goal.rarity
    *scales, undoing = _likeliest(logits, truths, weights, rarity).x
    plain = Calibration(scales, undoing * rarity)(logits)

    def merit(lean: float) -> tuple[float, float]:
        counts = confusion(truths, (plain + lean * rarity).argmax(axis=1), classes, weights)
        usual = 0.0 if goal.metric == "accuracy" else 0.5
        return metric_of(counts if others is None else counts + others, goal.metric), -abs(lean - usual)

    lean = max(np.linspace(0, 1, 11), key=merit)
    (sharpness,) = _likeliest([plain + lean * rarity], truths, weights).x
    return Calibration(
        (sharpness * np.array(scales)).tolist(), (sharpness * (undoing + lean) * rarity).tolist()
    )


def least_loss(logits: Sequence[Logits], truths: Ints, goal: TrainingObjective) -> float:
    """The summed log loss of the best mix of these logits."""
    return _likeliest(
        logits, truths, np.ones(len(truths)), goal.rarity if goal.moves_thresholds else None
    ).fun


def _likeliest(
    logits: Sequence[Logits], truths: Ints, weights: NDArray[np.floating], offsets: Logits | None = None
) -> Any:
    """The scales of least loss. A weak pull to the first model as it is steadies them on few rows."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    parts = np.array(
        [*logits, *([] if offsets is None else [np.broadcast_to(offsets, logits[0].shape)])], float
    )
    start, rows = np.eye(len(parts))[0], np.arange(len(truths))

    def loss(scales: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        mixed = np.tensordot(scales, parts, 1)
        total = np.square(scales - start).sum() - weights @ log_softmax(mixed, axis=1)[rows, truths]
        errors = softmax(mixed)
        errors[rows, truths] -= 1
        return total, np.tensordot(parts, errors * weights[:, None]) + 2 * (scales - start)

    least = 0.05 if len(logits) == 1 else 0  # one model's answers stay its own, however poor
    bounds = [(least, None)] * len(logits) + [(None, None)] * (offsets is not None)
    return minimize(loss, start, jac=True, bounds=bounds)
