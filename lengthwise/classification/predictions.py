"""The columns that `predict` adds, and the rows that it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.filtering import IS_DROPPED, RANK
from lengthwise.classification.drift import Values, output_values
from lengthwise.classification.inference import EVIDENCE, ModelOutputs, evidence_type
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
    missing: Mask  # the rows that get no prediction: without text, rejected, or for which it abstains

    @classmethod
    def of(cls, spec: ClassifierSpec, answers: ModelOutputs, min_score: float | None = None) -> "Predictions":
        """Apply the model's decision. `min_score` can raise its threshold for abstaining, not lower it."""
        decision, probabilities = spec.decision, answers.probabilities
        if min_score is not None:
            if not 0 <= min_score <= 1:
                raise UsageError(f"min_score is a probability from 0 to 1, not {min_score}.")
            decision = replace(decision, min_score=max(min_score, decision.min_score or 0))
        best = decision.predictions(probabilities)
        given, abstained = decision.confident(probabilities, best)
        scores = decision.scores(probabilities, best)
        rejected = np.zeros(len(scores), bool) if answers.out_of_scope is None else answers.out_of_scope
        return cls(best, given, scores, abstained & ~rejected, abstained | rejected | np.isnan(scores))


def drift_values(spec: ClassifierSpec, answers: ModelOutputs) -> Values:
    answers = answers if answers.has_text.all() else answers.take(answers.has_text)
    can_withhold = spec.rejection or spec.decision.min_score is not None
    is_answered = ~Predictions.of(spec, answers).missing if can_withhold else answers.has_text
    return output_values(answers.probabilities, is_answered, spec.task.is_regression)


def drift_totals(spec: ClassifierSpec, answers: ModelOutputs) -> dict[str, float]:
    return spec.profile.totals(drift_values(spec, answers)) if spec.profile else {}


def rows_by_stage(spec: ClassifierSpec, answers: ModelOutputs) -> dict[str, int]:
    return {
        stage.name: int((answers.answered_by == number).sum()) for number, stage in enumerate(spec.stages)
    }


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
    ranks: bool = False  # whether to add `RANK`, for keeping the best share
    by: Any = None  # the label whose probability a classifier ranks by

    def __post_init__(self) -> None:
        if self.spec.task.is_regression:
            for name in ("all_scores", "top", "only", "by"):
                if getattr(self, name) not in (None, False, ()):
                    self.spec.require_classes(f"--{name.replace('_', '-')}")
            return
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UsageError(
                f"min_score is a probability from 0 to 1, not {self.min_score:g}. It is a share: write 0.1 "
                "for 10%."
            )
        self.wanted_classes()  # which refuses a label that the model lacks
        if self.ranks:
            self._ranking_class()

    @property
    def filters(self) -> bool:
        return bool(self.only) or self.min_score is not None

    @property
    def fields(self) -> list[pa.Field]:
        labels = self.spec.task.labels
        label_type = labels.column.type
        types = {"prediction": self.spec.task.prediction_type, "score": pa.float64()}
        if self.spec.task.is_regression:
            del types["score"]
        if self.spec.rejection:
            types["out_of_scope"] = pa.bool_()
        if self.all_scores:
            types["scores"] = pa.struct(dict.fromkeys(labels.names, pa.float64()))
        if self.top:
            types |= {"top_labels": pa.list_(label_type), "top_scores": pa.list_(pa.float64())}
        choices = self.spec.folder.record.get("choices", {})
        # A model that was trained as a cascade has this column, even if only one stage was kept.
        if self.explain or choices.get("cascade") or len(choices.get("stages") or ()) > 1:
            types["answered_by"] = pa.string()
        if self.explain:
            types["evidence"] = evidence_type(self.spec)
        return [pa.field(self.prefix + name, kind) for name, kind in types.items()]

    def __call__(self, table: pa.Table) -> pa.Table:
        spec, answers = self.spec, ModelOutputs.of(table)
        predicted, no_text = Predictions.of(spec, answers), ~answers.has_text
        stage_names = pa.array([stage.name for stage in spec.stages])
        columns: dict[str, Any] = {
            "prediction": spec.task.label_column(predicted.given, predicted.missing),
            "score": pa.array(predicted.scores.round(_DECIMALS), mask=no_text),
            "answered_by": stage_names.take(pa.array(answers.answered_by, mask=no_text)),
            "evidence": table[EVIDENCE] if self.explain else None,
        }
        if spec.rejection:
            columns["out_of_scope"] = pa.array(answers.out_of_scope, mask=no_text)
        if self.all_scores or self.top:
            columns |= self._score_columns(answers.probabilities, no_text)
        for field in self.fields:
            table = table.append_column(field, columns[field.name.removeprefix(self.prefix)])
        if self.ranks:
            ranks = answers.probabilities[:, self._ranking_class()]
            comes_last = no_text if answers.out_of_scope is None else no_text | answers.out_of_scope
            table = table.append_column(RANK, pa.array(np.where(comes_last, -np.inf, ranks)))
        if not self.filters:
            return table
        if spec.task.is_regression:  # the bound is on the number as it is written
            passes = pc.greater_equal(columns["prediction"], self.min_score).fill_null(False).to_numpy(False)
        else:
            wanted = spec.task.flags(predicted.given) & self.wanted_classes()
            passes = (wanted & (answers.probabilities >= (self.min_score or 0))).any(axis=1)
        return table.append_column(IS_DROPPED, pa.array(~passes | predicted.missing))

    def _ranking_class(self) -> int:
        if self.spec.task.is_regression:
            return 0
        names = self.spec.task.labels.names
        if self.by is None:
            raise UsageError(
                f"--keep-top ranks by a label's probability. Name it with --by: one of {listed(names)}."
            )
        if (name := match_spelling([str(label_name(self.by))], set(names))[0]) not in names:
            raise UsageError(f"--by names {name!r}, but the model's labels are {listed(names)}.")
        return names.index(name)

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
        """Count the kept rows by answering stage, and all rows for drift."""
        totals = drift_totals(self.spec, answers := ModelOutputs.of(table))
        if answers.out_of_scope is not None:
            totals["out_of_scope"] = int(answers.out_of_scope.sum())
        totals["abstained"] = (
            table[self.fields[0].name].null_count
            - int((~answers.has_text).sum())
            - totals.get("out_of_scope", 0)
        )
        if IS_DROPPED in table.column_names:
            answers = answers.take(~table[IS_DROPPED].to_numpy())
        totals |= {f"stage {name}": rows for name, rows in rows_by_stage(self.spec, answers).items()}
        return (
            totals
            | {"rows_cut": int(answers.cut.sum())}
            | ({} if self.ranks else self.prediction_totals(table))
        )

    def prediction_totals(self, table: pa.Table) -> dict[str, float]:
        """Count the kept and the dropped rows by prediction. It needs only that column and `IS_DROPPED`."""
        table = table.select(
            [name for name in (self.fields[0].name, IS_DROPPED) if name in table.column_names]
        )
        if IS_DROPPED not in table.column_names:
            return self._by_prediction("prediction", table)
        dropped = self._by_prediction("dropped", table.filter(table[IS_DROPPED]))
        return dropped | self._by_prediction("prediction", table.filter(pc.invert(table[IS_DROPPED])))

    def _by_prediction(self, prefix: str, table: pa.Table) -> dict[str, float]:
        predictions = table[self.fields[0].name]
        if self.spec.task.is_regression:
            return {
                f"{prefix} sum": pc.sum(predictions).as_py() or 0,
                f"{prefix} rows": pc.count(predictions).as_py(),
            }
        labels = pc.list_flatten(predictions) if self.spec.task.is_multi_label else predictions
        counts = pc.value_counts(arrow.label_names(labels).drop_null()).to_pylist()
        return {f"{prefix} {entry['values']}": entry["counts"] for entry in counts}
