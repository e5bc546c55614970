"""The columns that `predict` adds, and the rows that it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.filtering import IS_DROPPED
from lengthwise.classification.evaluation.evaluator import rows_by_stage
from lengthwise.classification.inference import EVIDENCE, EVIDENCE_TYPE, ModelOutputs
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats, Targets
from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name, match_spelling
from lengthwise.core.settings import several

_DECIMALS = 6


@dataclass(frozen=True)
class Predictions:
    """A classifier's decision for some rows."""

    best: Targets  # before any is withheld
    given: Targets
    scores: Floats
    abstained: Mask
    missing: Mask  # the rows that get no prediction: those without text, and those for which it abstains

    @classmethod
    def of(cls, spec: ClassifierSpec, probabilities: Floats, min_score: float | None = None) -> "Predictions":
        """Apply the model's decision. `min_score` can raise its threshold for abstaining, not lower it."""
        decision = spec.decision
        if min_score is not None:
            if not 0 <= min_score <= 1:
                raise UsageError(f"min_score is a probability from 0 to 1, not {min_score}.")
            decision = replace(decision, min_score=max(min_score, decision.min_score or 0))
        best = decision.predictions(probabilities)
        given, abstained = decision.confident(probabilities, best)
        scores = decision.scores(probabilities, best)
        return cls(best, given, scores, abstained, abstained | np.isnan(scores))


def top_classes(probabilities: Floats, count: int) -> tuple[Ints, Floats]:
    """Return each row's likeliest classes and their probabilities, the highest first."""
    if count < 1:
        raise UsageError(f"top is a number of labels, 1 or more, not {count}.")
    classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    return classes, np.take_along_axis(probabilities, classes, axis=1)


@dataclass(frozen=True)
class AddPredictions:
    """The step after `classifying_steps` that adds the prediction columns, empty for a row without text."""

    spec: ClassifierSpec
    prefix: str = ""
    all_scores: bool = False
    explain: bool = False
    top: int | None = None
    only: Sequence[Any] = ()
    min_score: float | None = None

    def __post_init__(self) -> None:
        self.wanted_classes()  # which refuses a label that the model lacks

    @property
    def fields(self) -> list[pa.Field]:
        labels = self.spec.task.labels
        label_type = labels.column.type
        types = {"prediction": self.spec.task.prediction_type, "score": pa.float64()}
        if self.all_scores:
            types["scores"] = pa.struct(dict.fromkeys(labels.names, pa.float64()))
        if self.top:
            types |= {"top_labels": pa.list_(label_type), "top_scores": pa.list_(pa.float64())}
        choices = self.spec.folder.record.get("choices", {})
        # A model that was trained as a cascade has this column, even if only one stage was kept.
        if self.explain or choices.get("cascade") or len(choices.get("stages") or ()) > 1:
            types["answered_by"] = pa.string()
        if self.explain:
            types["evidence"] = EVIDENCE_TYPE
        return [pa.field(self.prefix + name, kind) for name, kind in types.items()]

    def __call__(self, table: pa.Table) -> pa.Table:
        spec, answers = self.spec, ModelOutputs.of(table)
        predicted, no_text = Predictions.of(spec, answers.probabilities), ~answers.has_text
        stage_names = pa.array([stage.name for stage in spec.stages])
        columns: dict[str, Any] = {
            "prediction": spec.task.label_column(predicted.given, predicted.missing),
            "score": pa.array(predicted.scores.round(_DECIMALS), mask=no_text),
            "answered_by": stage_names.take(pa.array(answers.answered_by, mask=no_text)),
            "evidence": table[EVIDENCE] if self.explain else None,
        }
        if self.all_scores or self.top:
            columns |= self._score_columns(answers.probabilities, no_text)
        for field in self.fields:
            table = table.append_column(field, columns[field.name.removeprefix(self.prefix)])
        if not self.only and self.min_score is None:
            return table
        wanted = spec.task.flags(predicted.given) & self.wanted_classes()
        passes = (wanted & (answers.probabilities >= (self.min_score or 0))).any(axis=1)
        return table.append_column(IS_DROPPED, pa.array(~passes | predicted.missing))

    def _score_columns(self, probabilities: Floats, no_text: Mask) -> dict[str, pa.Array]:
        labels, mask = self.spec.task.labels, pa.array(no_text)
        top, top_scores = top_classes(probabilities[~no_text], self.top or 1)
        by_label = list(np.ascontiguousarray(probabilities.T).round(_DECIMALS))
        bounds = pa.array(bounds_of(np.where(no_text, 0, top.shape[1])), pa.int32())
        return {
            "scores": pa.StructArray.from_arrays(by_label, labels.names, mask=mask),
            "top_labels": pa.ListArray.from_arrays(bounds, labels.column.take(top.reshape(-1)), mask=mask),
            "top_scores": pa.ListArray.from_arrays(
                bounds, top_scores.reshape(-1).round(_DECIMALS), mask=mask
            ),
        }

    def wanted_classes(self) -> Mask:
        """Return a mask of the classes that `--only` names, or of all classes without it."""
        names = self.spec.task.labels.names
        # A comma separates labels, unless it is part of one.
        parts = ([given] if label_name(given) in names else several(given) for given in self.only)
        wanted = match_spelling([str(label_name(label)) for labels in parts for label in labels], set(names))
        if self.only and not wanted:
            raise UsageError(f"--only names no label. Give one or more of {listed(names)}.")
        if unknown := [name for name in wanted if name not in names]:
            raise UsageError(f"--only names {listed(unknown)}, but the model's labels are {listed(names)}.")
        return np.isin(names, wanted or names)

    def totals(self, table: pa.Table) -> dict[str, float]:
        """Count the kept rows by prediction and by answering stage, and the dropped rows by prediction."""
        totals: dict[str, float] = {}
        if IS_DROPPED in table.column_names:
            totals = self._by_prediction("dropped", table.filter(table[IS_DROPPED]))
            table = table.filter(pc.invert(table[IS_DROPPED]))
        answers = ModelOutputs.of(table)
        return totals | {
            **self._by_prediction("prediction", table),
            **{f"stage {name}": rows for name, rows in rows_by_stage(self.spec, answers).items()},
            "rows_cut": int(answers.cut.sum()),
            "abstained": table[self.fields[0].name].null_count - int((~answers.has_text).sum()),
        }

    def _by_prediction(self, prefix: str, table: pa.Table) -> dict[str, float]:
        predictions = table[self.fields[0].name]
        labels = pc.list_flatten(predictions) if self.spec.task.is_multi_label else predictions
        counts = pc.value_counts(arrow.label_names(labels).drop_null()).to_pylist()
        return {f"{prefix} {entry['values']}": entry["counts"] for entry in counts}
