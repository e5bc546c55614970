"""Running rows through a classifier's stages. Every command, `Classifier` and the server use this."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, arrow, lazily
from lengthwise.classification.batch import TextBatch, Texts
from lengthwise.classification.explanations import ClauseScores, Evidence, strongest
from lengthwise.classification.short_texts import as_short_texts, evidence_in_whole_text
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.base import Stage
from lengthwise.classification.task import Floats, Targets
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns
from lengthwise.networks.inputs import Sequences
from lengthwise.shortening.cutting.cut import joined
from lengthwise.shortening.steps import scoring_steps
from lengthwise.text.tokens import interleave

NO_TEXT = -1  # in place of a stage's number

EVIDENCE = arrow.INTERNAL + "evidence"
_EVIDENCE_FIELDS = {
    "text": pa.string(),
    "start": pa.int32(),
    "end": pa.int32(),
    "side": pa.string(),
    "weight": pa.float64(),
    "spans": pa.list_(pa.list_(pa.int32())),
}

_OUT_OF_SCOPE = arrow.INTERNAL + "out_of_scope"
_COLUMNS = [arrow.INTERNAL + name for name in ("probabilities", "answered_by", "tokens_read", "was_cut")]


@dataclass(frozen=True)
class ModelOutputs:
    """The stages' probabilities for some rows, before any decision threshold is applied."""

    probabilities: Floats  # row by class; NaN for a row without text
    answered_by: Ints  # the number of the last stage that read the row
    tokens: Ints  # that this stage's network read
    cut: Mask
    unmerged: Floats | None = None  # the probabilities of the stages' own classes, if a label map merges some
    out_of_scope: Mask | None = None  # from a model that rejects rows

    @classmethod
    def from_logits(
        cls,
        spec: ClassifierSpec,
        logits: Floats,
        similarity: Floats | None,
        answered_by: Ints,
        tokens: Ints,
        cut: Mask,
    ) -> Self:
        has_text, out_of_scope = answered_by != NO_TEXT, None
        if rejection := spec.rejection:
            out_of_scope = has_text & (rejection.familiarity(logits, similarity) < rejection.threshold)
            logits = rejection.in_scope(logits)
        probabilities = spec.task.probabilities(logits)
        probabilities[~has_text] = np.nan
        if spec.label_of_class is None:
            return cls(probabilities, answered_by, tokens, cut, None, out_of_scope)
        merged = spec.task.merged(probabilities, np.array(spec.label_of_class))
        return cls(merged, answered_by, tokens, cut, probabilities, out_of_scope)

    @property
    def has_text(self) -> Mask:
        return self.answered_by != NO_TEXT

    def take(self, rows: Ints | Mask) -> "ModelOutputs":
        return ModelOutputs(*(None if values is None else values[rows] for values in vars(self).values()))  # type: ignore[arg-type]

    def columns(self) -> dict[str, Any]:
        values = arrow.rows_of(self.probabilities), self.answered_by, self.tokens, self.cut
        rejected = {} if self.out_of_scope is None else {_OUT_OF_SCOPE: self.out_of_scope}
        return dict(zip(_COLUMNS, values, strict=True)) | rejected

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """Read the outputs from a table that has been through `classifying_steps`."""
        answered_by, tokens, cut = (table[name].to_numpy() for name in _COLUMNS[1:])
        rejected = table[_OUT_OF_SCOPE].to_numpy() if _OUT_OF_SCOPE in table.column_names else None
        return cls(arrow.matrix(table[_COLUMNS[0]]), answered_by, tokens, cut, None, rejected)


def evidence_type(spec: ClassifierSpec) -> pa.DataType:
    label = {"label": spec.task.labels.column.type} if spec.task.is_multi_label else {}
    return pa.list_(pa.struct(_EVIDENCE_FIELDS | label))


def would_be_withheld(spec: ClassifierSpec, logits: Floats) -> Mask:
    """Return a mask of the rows that go to the next stage because they would get no answer."""
    if spec.pass_on is None:
        return np.zeros(len(logits), bool)
    probabilities = spec.task.probabilities(spec.rejection.in_scope(logits) if spec.rejection else logits)
    return spec.pass_on.confident(probabilities, spec.pass_on.predictions(probabilities))[1]


@dataclass(frozen=True)
class RowEvidence:
    evidence: list[Evidence]
    read: list[str | None]  # what was read of the text, and of any pair


class StageRunner:
    """Runs batches through a classifier's stages.

    A network that the engine doesn't provide is loaded in this process on first use.
    """

    def __init__(
        self,
        spec: ClassifierSpec,
        half: bool | None = None,
        device: str | None = None,
        networks: Mapping[str, Forward] | None = None,
    ) -> None:
        self.spec = spec
        loaders = {stage.name: stage.network(half) for stage in spec.stages}
        self.networks = {name: lazily(load, device) if load else no_network for name, load in loaders.items()}
        self.networks |= networks or {}

    def answer(self, batch: TextBatch, stages: int | None = None) -> tuple[ModelOutputs, Mask]:
        """Run all stages, or the first `stages`. Return the outputs, and a mask of rows that need more."""
        batch = as_short_texts(batch) if self.spec.reads_short_text else batch
        spec, count = self.spec, len(batch)
        learnt_out_of_scope = spec.rejection is not None and spec.rejection.class_number is not None
        logits = np.zeros((count, len(spec.label_of_class or spec.task.labels) + learnt_out_of_scope))
        answered_by, similarity = np.full(count, NO_TEXT, np.int8), np.ones(count)
        tokens, cut, unfinished = np.zeros(count, np.int64), np.zeros(count, bool), np.zeros(count, bool)
        has_text = ~batch.is_blank
        for number, stage in enumerate(self.spec.stages):
            is_routed = has_text
            if number:
                is_routed = has_text & (
                    (spec.task.margins(logits) < stage.threshold) | would_be_withheld(spec, logits)
                )
            if stages is not None and number >= stages:
                unfinished |= is_routed
            elif len(rows := np.flatnonzero(is_routed)):
                output = stage.logits(batch.take(rows), self.networks[stage.name])
                logits[rows] = (
                    stage.calibrator(logits[rows], output.logits)
                    if number
                    else stage.calibrator(output.logits)
                )
                answered_by[rows], tokens[rows], cut[rows] = number, output.tokens, output.cut
                if output.similarity is not None:
                    similarity[rows] = output.similarity
        return ModelOutputs.from_logits(spec, logits, similarity, answered_by, tokens, cut), unfinished

    def logits_of_one(self, text: str, pair: str | None) -> Floats | None:
        """Return a non-blank row's logits by the first stage's fast path, or None if that isn't enough."""
        first, later = self.spec.stages[0], self.spec.stages[1:]
        if self.spec.shortener or self.spec.label_of_class or self.spec.rejection or self.spec.pass_on:
            return None
        if (logits := first.logits_of_one(text, pair)) is None:
            return None
        logits = first.calibrator(logits)
        if later and self.spec.task.margins(logits[None])[0] < max(stage.threshold for stage in later):
            return None
        return logits

    def explain(self, batch: TextBatch, answers: ModelOutputs, predictions: Targets) -> list[RowEvidence]:
        """Return each row's evidence, from the stage that answered the row."""
        if self.spec.reads_short_text and batch.shortened is not None:
            in_short_texts = enumerate(self.explain(as_short_texts(batch), answers, predictions))
            return [
                RowEvidence(evidence_in_whole_text(batch, row, r.evidence), r.read)
                for row, r in in_short_texts
            ]
        row_evidence = [RowEvidence([], [None] * batch.texts_per_row)] * len(batch)
        for number, stage in enumerate(self.spec.stages):
            if not len(rows := np.flatnonzero(answers.answered_by == number)):
                continue
            answered, texts_per_row = batch.take(rows), batch.texts_per_row
            clauses = stage.explain(answered, self.networks[stage.name])
            sources = interleave(*answered.sources)
            evidence = self._evidence(clauses, sources, answers.take(rows), predictions[rows])
            read = [
                source and joined(source, spans) for source, spans in zip(sources, clauses.read, strict=True)
            ]
            for index, row in enumerate(rows):
                row_evidence[row] = RowEvidence(
                    evidence[index], read[index * texts_per_row :][:texts_per_row]
                )
        return row_evidence

    def _evidence(
        self, clauses: ClauseScores, sources: Texts, answers: ModelOutputs, predictions: Targets
    ) -> list[list[Evidence]]:
        """Return each row's strongest clauses. With several labels, do so for each, the likeliest first."""
        task, probabilities = self.spec.task, answers.probabilities

        def supporting(*classes: Ints) -> list[list[Evidence]]:
            weights = clauses.weights(*(self._stage_classes(chosen, answers) for chosen in classes))
            factors = task.evidence_factors(predictions)
            return strongest(sources, len(sources) // len(factors), clauses.spans, weights, factors)

        favoured, rivals = task.top_two_classes(probabilities, predictions)
        if not task.is_multi_label:
            return supporting(favoured, rivals)
        evidence: list[list[Evidence]] = [[] for _ in favoured]
        counts, labels = (
            predictions.sum(axis=1).clip(1),
            task.labels.values,
        )  # without a label, the closest one
        for rank, classes in enumerate(np.argsort(-probabilities, axis=1, kind="stable").T[: counts.max()]):
            found = supporting(classes, rivals)
            for row in np.flatnonzero(counts > rank):
                evidence[row] += [clause | {"label": labels[classes[row]]} for clause in found[row]]
        return evidence

    def _stage_classes(self, chosen: Ints, answers: ModelOutputs) -> Ints:
        """Return the stages' numbers for these classes. A merged label stands for its likeliest class."""
        if answers.unmerged is not None:
            is_member = np.array(self.spec.label_of_class) == chosen[:, None]
            chosen = np.where(chosen < 0, -1, np.where(is_member, answers.unmerged, -1).argmax(axis=1))
        return self.spec.rejection.stage_classes(chosen) if self.spec.rejection else chosen


def no_network(sequences: Sequences) -> np.ndarray:
    raise AssertionError("This stage named no network.")


class Classify:
    """Adds the columns of `ModelOutputs` to a table, and its `EVIDENCE` if asked."""

    def __init__(
        self,
        spec: ClassifierSpec,
        columns: Columns,
        explain: bool,
        networks: Mapping[str, Forward] | None = None,
    ) -> None:
        self.runner, self.columns, self.explain = StageRunner(spec, networks=networks), columns, explain

    def __call__(self, table: pa.Table) -> pa.Table:
        spec = self.runner.spec
        batch = TextBatch.of(table, self.columns, spec.shortener)
        answers, _ = self.runner.answer(batch)
        added = answers.columns()
        if self.explain:
            reasons = self.runner.explain(batch, answers, spec.decision.predictions(answers.probabilities))
            evidence = [row.evidence for row in reasons]
            added[EVIDENCE] = pa.array(evidence, evidence_type(spec), mask=~answers.has_text)
        return arrow.with_columns(arrow.without_internal(table), added)


def classifying_steps(
    spec: ClassifierSpec,
    columns: Columns,
    half: bool | None = None,
    explain: bool = False,
    is_scored: bool = False,
) -> list[Step]:
    """Return the engine steps that add a classifier's outputs to each row.

    `is_scored` says that the rows have been through the shortener's scoring steps.
    """
    spec.check_text_inputs(len(columns.text_inputs))
    classify = Step(partial(Classify, spec, columns, explain), networks=gpu_networks(spec.stages, half))
    return [classify] if is_scored else [*scoring_steps(spec.shortener, columns), classify]


def gpu_networks(stages: tuple[Stage, ...], half: bool | None) -> dict[str, Any]:
    """Return the loaders of the networks that an engine may place on GPUs."""
    return {stage.name: stage.network(half) for stage in stages if stage.uses_gpus}
