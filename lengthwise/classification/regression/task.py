"""A number as the target.

Stages learn standardised targets, and their one logit is in those units. What other tasks call the
probabilities is here one column with the predicted number.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lengthwise.classification.decision import Decision, Predicted, ScoreFunction
from lengthwise.classification.labels import Labels
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.settings import Metric
from lengthwise.classification.task import Floats, Targets, Task
from lengthwise.core.arrays import Ints, Mask

OUTPUT = "value"  # the name of the one output, where a classifier has its labels

_DIGITS = 7  # that a stage's float32 holds


@dataclass(frozen=True)
class TheNumber(Decision):
    """The predicted number is the answer, and is never withheld."""

    @classmethod
    def tuned(cls, probabilities: Floats, score_fn: ScoreFunction, objective: TrainingObjective) -> Self:
        return cls()

    def predictions(self, probabilities: Floats) -> Predicted:
        return probabilities[:, 0]

    def scores(self, probabilities: Floats, predictions: Predicted) -> Floats:
        return predictions

    def confident(self, probabilities: Floats, predictions: Predicted) -> tuple[Predicted, Mask]:
        return predictions, np.zeros(len(predictions), bool)

    def claims(self, probabilities: Floats) -> tuple[Ints, Ints]:
        return np.arange(len(probabilities)), np.zeros(len(probabilities), np.int64)


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    is_multi_label = False
    is_regression = True
    decision_type = TheNumber

    labels: Labels = Labels([OUTPUT], pa.array([OUTPUT]))  # noqa: RUF009
    offset: float = 0  # a prediction is the offset plus the scale times the logit
    scale: float = 1
    mean: float | None = None  # of the training rows; unknown for a model that was trained elsewhere

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"target": {"offset": self.offset, "scale": self.scale, "mean": self.mean}}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record.get("target", {}))

    def default_metric(self, weighted: bool) -> Metric:
        return "rmse"

    def targets(self, names: pa.ChunkedArray) -> Targets:
        return names.to_numpy().astype(np.float64)

    def stage_targets(self, names: pa.ChunkedArray) -> Targets:
        return self._standardised(self.targets(names)).astype(np.float32)

    @property
    def for_stages(self) -> Self:
        return replace(self, offset=0, scale=1)

    def flags(self, targets: Targets) -> Mask:
        return np.ones((len(targets), 1), bool)

    @property
    def prediction_type(self) -> pa.DataType:
        return pa.float64()

    def label_column(self, predictions: Targets, missing: Mask) -> pa.Array:
        return pa.array(self.rounded(predictions), mask=missing)

    def rounded(self, predictions: Targets) -> Targets:
        """Drop the digits that mean nothing."""
        return predictions.round(_DIGITS - int(np.ceil(np.log10(self.scale))))

    def probabilities(self, logits: Floats) -> Floats:
        return self.offset + self.scale * logits.astype(np.float64)

    def losses(self, logits: Floats, y_true: Targets) -> Floats:
        return self.losses_and_gradients(logits, y_true)[0]

    def losses_and_gradients(self, logits: Floats, y_true: Targets) -> tuple[Floats, Floats]:
        errors = logits - self._standardised(y_true)[:, None].astype(logits.dtype)
        return np.square(errors[:, 0]) / 2, errors

    def label_scores(self, probabilities: Floats, y_true: Targets) -> Floats:
        """Return the chance of so large an error, if errors were normal with `scale` as their spread."""
        from scipy.special import erfc

        return erfc(np.abs(probabilities[:, 0] - y_true) / (self.scale * np.sqrt(2)))

    def margins(self, logits: Floats) -> Floats:
        """No row is surer than another, so a later stage reads all or none."""
        return np.zeros(len(logits))

    def top_two_classes(self, probabilities: Floats, predictions: Targets) -> tuple[Ints, Ints]:
        return np.zeros(len(predictions), np.int64), np.full(len(predictions), -1)

    def evidence_factors(self, predictions: Targets) -> Floats:
        """The evidence of a row under the mean is in the clauses that lower its prediction."""
        return np.where(predictions < (-np.inf if self.mean is None else self.mean), -self.scale, self.scale)

    def metric(self, y_true: Targets, predictions: Targets, metric: Metric, weights: Floats) -> float:
        """Return the negative RMSE in standard units, so that higher is better."""
        squares = weights @ np.square(predictions - y_true) / max(weights.sum(), 1e-12)
        return -float(np.sqrt(squares)) / self.scale

    def tally(self, probabilities: Floats, y_true: Targets, predictions: Targets) -> Floats:
        return np.array([len(y_true), np.square(predictions - y_true).sum()], np.float64)

    def scores(self, tally: Floats) -> dict[str, Any]:
        return {"rows": int(tally[0]), "loss": float(tally[1] / tally[0]) / 2}

    def epoch_score(self, scores: Mapping[str, Any], metric: Metric) -> float:
        return -scores["loss"]

    def _standardised(self, y_true: Targets) -> Floats:
        return (y_true - self.offset) / self.scale
