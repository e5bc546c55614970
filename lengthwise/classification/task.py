"""What a classifier is asked for: one label a row, or several. `regression/task` adds a number.

A task owns the targets, the loss and the metrics. Targets and predictions have one form: a class number for
each row or, with several labels, a flag for each label.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lengthwise.classification.decision import BestLabel, Decision, EveryLikelyLabel
from lengthwise.classification.evaluation import metrics
from lengthwise.classification.labels import Labels
from lengthwise.classification.settings import Metric
from lengthwise.core.arrays import Ints, Mask, bounds_of

Floats = NDArray[Any]
Targets = NDArray[Any]


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    is_multi_label: ClassVar[bool]
    is_regression: ClassVar[bool] = False
    decision_type: ClassVar[type[Decision]]
    combine: ClassVar[np.ufunc] = np.add  # gives the probability of either of two labels

    labels: Labels

    @abstractmethod
    def default_metric(self, weighted: bool) -> Metric: ...

    @abstractmethod
    def targets(self, names: pa.ChunkedArray) -> Targets:
        """Turn a column of label names into targets."""

    def stage_targets(self, names: pa.ChunkedArray) -> Targets:
        """Return the targets as a stage learns them, which is how `for_stages` sees them."""
        return self.targets(names)

    @property
    def for_stages(self) -> "Task":
        return self

    def stored(self) -> dict[str, Any]:
        return {"task": self.name, **self.labels.stored()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(Labels.from_record(record))

    @abstractmethod
    def flags(self, targets: Targets) -> Mask:
        """Return the targets as an indicator matrix, with a column for each label."""

    @abstractmethod
    def label_column(self, predictions: Targets, missing: Mask) -> pa.Array:
        """Turn predictions into the labels as the user gave them."""

    @abstractmethod
    def probabilities(self, logits: Floats) -> Floats: ...

    @abstractmethod
    def losses(self, logits: Floats, y_true: Targets) -> Floats:
        """Return each row's log loss. Its gradient is the probabilities minus the one-hot `y_true`."""

    def losses_and_gradients(self, logits: Floats, y_true: Targets) -> tuple[Floats, Floats]:
        """Return `losses`, and each one's gradient with respect to its logits."""
        return self.losses(logits, y_true), self.probabilities(logits) - self.flags(y_true)

    @abstractmethod
    def label_scores(self, probabilities: Floats, y_true: Targets) -> Floats:
        """Return each row's probability of its own label."""

    @abstractmethod
    def margins(self, logits: Floats) -> Floats:
        """Return each row's confidence in log-odds. A cascade passes on the rows with small margins."""

    @abstractmethod
    def top_two_classes(self, probabilities: Floats, predictions: Targets) -> tuple[Ints, Ints]:
        """Return the class that each row's explanation supports, and the runner-up, or -1 for none."""

    def evidence_factors(self, predictions: Targets) -> Floats:
        """Return what each row's clause weights are multiplied by, to be the support for its answer."""
        return np.ones(len(predictions))

    @abstractmethod
    def tally(self, probabilities: Floats, y_true: Targets, predictions: Targets) -> Floats:
        """Return all that `scores` needs, as one array that adds up over batches and workers."""

    @abstractmethod
    def scores(self, tally: Floats) -> dict[str, Any]: ...

    @abstractmethod
    def epoch_score(self, scores: Mapping[str, Any], metric: Metric) -> float:
        """Return the score that picks the best epoch, before any calibration or threshold tuning."""

    @property
    def in_words(self) -> str:
        """What follows "100 rows" in a summary."""
        return "" if self.is_regression else f" of {len(self.labels)} classes"

    @property
    def prediction_type(self) -> pa.DataType:
        return pa.list_(self.labels.column.type) if self.is_multi_label else self.labels.column.type

    def is_right(self, y_true: Targets, predictions: Targets) -> Mask:
        return (y_true == predictions).reshape(len(y_true), -1 if len(y_true) else 0).all(axis=1)

    def metric(self, y_true: Targets, predictions: Targets, metric: Metric, weights: Floats) -> float:
        if metric == "accuracy":
            return float(weights @ self.is_right(y_true, predictions) / max(weights.sum(), 1e-12))
        return metrics.metric_of(metrics.class_counts(y_true, predictions, len(self.labels), weights), metric)

    def merged(self, probabilities: Floats, new_numbers: Ints) -> Floats:
        """Return the probabilities after combining the classes that a label map gives the same label."""
        columns = (probabilities[:, new_numbers == number] for number in range(new_numbers.max() + 1))
        return np.stack([self.combine.reduce(alike, axis=1) for alike in columns], axis=1)

    def _numbers(self, names: pa.ChunkedArray) -> Ints:
        return pc.index_in(names, pa.array(self.labels.names, pa.string())).to_numpy().astype(np.int32)


class SingleLabel(Task):
    name = "single-label"
    is_multi_label = False
    decision_type = BestLabel

    def default_metric(self, weighted: bool) -> Metric:
        return "macro-f1" if weighted else "accuracy"

    def targets(self, names: pa.ChunkedArray) -> Targets:
        return self._numbers(names)

    def flags(self, targets: Targets) -> Mask:
        return targets[:, None] == np.arange(len(self.labels))

    def label_column(self, predictions: Targets, missing: Mask) -> pa.Array:
        return self.labels.column.take(pa.array(predictions, mask=missing))

    def probabilities(self, logits: Floats) -> Floats:
        return metrics.softmax(logits)

    def losses(self, logits: Floats, y_true: Targets) -> Floats:
        shifted = logits - logits.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y_true)), y_true]

    def losses_and_gradients(self, logits: Floats, y_true: Targets) -> tuple[Floats, Floats]:
        """The same with a third of the passes over the logits, for fitting a head."""
        own = np.arange(len(y_true)), y_true
        values = logits - logits.max(axis=1, keepdims=True)
        own_logits = values[own]
        totals = np.exp(np.maximum(values, -30, out=values), out=values).sum(axis=1)  # tiny floats are slow
        values /= totals[:, None]
        values[own] -= 1
        return np.log(totals) - own_logits, values

    def label_scores(self, probabilities: Floats, y_true: Targets) -> Floats:
        return probabilities[np.arange(len(y_true)), y_true]

    def margins(self, logits: Floats) -> Floats:
        best_two = np.partition(logits, -2, axis=1)
        return best_two[:, -1] - best_two[:, -2]

    def top_two_classes(self, probabilities: Floats, predictions: Targets) -> tuple[Ints, Ints]:
        return predictions, np.where(self.flags(predictions), -1, probabilities).argmax(axis=1)

    def tally(self, probabilities: Floats, y_true: Targets, predictions: Targets) -> Floats:
        return metrics.tally_answers(probabilities, y_true, predictions)

    def scores(self, tally: Floats) -> dict[str, Any]:
        return metrics.scores_of(tally, self.labels.names)

    def epoch_score(self, scores: Mapping[str, Any], metric: Metric) -> float:
        """Return the metric, with the loss as a tie-breaker."""
        return scores["macro_f1" if metric == "macro-f1" else "accuracy"] - 1e-6 * scores["loss"]


class BestOfIndependentLabels(SingleLabel):
    """A multi-label model trained elsewhere. Its threshold is unknown, so its top label is predicted."""

    name = "best-of-independent-labels"
    combine = np.maximum

    def probabilities(self, logits: Floats) -> Floats:
        return metrics.sigmoid(logits)


class MultiLabel(Task):
    name = "multi-label"
    is_multi_label = True
    decision_type = EveryLikelyLabel
    combine = np.maximum

    def default_metric(self, weighted: bool) -> Metric:
        return "micro-f1"

    def targets(self, names: pa.ChunkedArray) -> Targets:
        flags = np.zeros((len(names), len(self.labels)), bool)
        flags[pc.list_parent_indices(names).to_numpy(), self._numbers(pc.list_flatten(names))] = True
        return flags

    def flags(self, targets: Targets) -> Mask:
        return targets

    def label_column(self, predictions: Targets, missing: Mask) -> pa.Array:
        chosen = predictions & ~missing[:, None]
        bounds = pa.array(bounds_of(chosen.sum(axis=1)), pa.int32())
        return pa.ListArray.from_arrays(
            bounds, self.labels.column.take(chosen.nonzero()[1]), mask=pa.array(missing)
        )

    def probabilities(self, logits: Floats) -> Floats:
        return metrics.sigmoid(logits)

    def losses(self, logits: Floats, y_true: Targets) -> Floats:
        return np.logaddexp(0, np.where(y_true, -logits, logits)).sum(axis=1)

    def label_scores(self, probabilities: Floats, y_true: Targets) -> Floats:
        """Return each row's lowest probability among its labels and the absences of the other labels.

        Their product would penalise a row merely for having many labels.
        """
        return np.where(y_true, probabilities, 1 - probabilities).min(axis=1)

    def margins(self, logits: Floats) -> Floats:
        """Return the log-odds that every label is decided correctly at 0.5. They may be negative."""
        log_all_right = -np.logaddexp(0, -np.abs(logits)).sum(axis=1) - 1e-12
        return log_all_right - np.log(-np.expm1(log_all_right))

    def top_two_classes(self, probabilities: Floats, predictions: Targets) -> tuple[Ints, Ints]:
        return probabilities.argmax(axis=1), np.full(len(probabilities), -1)

    def tally(self, probabilities: Floats, y_true: Targets, predictions: Targets) -> Floats:
        return metrics.tally_label_sets(probabilities, y_true, predictions)

    def scores(self, tally: Floats) -> dict[str, Any]:
        return metrics.scores_of_label_sets(tally, self.labels.names)

    def epoch_score(self, scores: Mapping[str, Any], metric: Metric) -> float:
        """Return the negative loss, since F1 depends on a threshold that is tuned later."""
        return -scores["loss"]
