"""The linear stage: a model of word and character n-grams, which reads all of every text."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, arrow
from lengthwise.actors.labelled_rows import PART_NAMES, VALIDATION
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.explanations import ClauseScores, whole_spans
from lengthwise.classification.stages.base import Candidate, Stage, StageFit, StageOutput, StageRecord
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns
from lengthwise.engines.machine import training_threads, usable_cores
from lengthwise.jobs.linear_training import LinearTraining
from lengthwise.linear.clauses import clause_weights, clauses_of
from lengthwise.linear.model import LinearModel
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.text.tokens import interleave

if TYPE_CHECKING:
    from lengthwise.classification.context import TrainingContext

_FILE = "linear.safetensors"


@dataclass(frozen=True, kw_only=True)
class LinearStage(Stage):
    name = "linear"
    title = "linear model"
    cost = 1 / 64

    model: LinearModel

    @classmethod
    def load(cls, folder: ModelFolder, entry: StageRecord, earlier: Sequence[Stage]) -> Self:
        return cls(model=LinearModel.load(folder.path(_FILE)))

    def save(self, folder: Path) -> StageRecord:
        self.model.save(folder / _FILE)
        return {}

    def digest(self) -> str:
        return self.model.digest()

    def logits(self, batch: TextBatch, forward: Forward) -> StageOutput:
        return StageOutput.without_network(
            self.model.logits(*batch.utf8, threads=training_threads(usable_cores()))
        )

    def logits_of_one(self, text: str, pair: str | None) -> Floats:
        return self.model.logits_of_one(text, pair)

    def explain(self, batch: TextBatch, forward: Forward) -> ClauseScores:
        """Weight each clause by what its words add to a class's logit."""
        clauses = clauses_of(*batch.sources)
        spans = zip(clauses.starts.tolist(), clauses.ends.tolist(), strict=True)
        clause_spans = [(text, [span]) for text, span in zip(clauses.texts.tolist(), spans, strict=True)]

        def weights(favoured: Ints, rivals: Ints) -> Floats:
            return (
                self.calibrator.scales[-1] * clause_weights(self.model, *batch.sources, favoured, rivals)[1]
            )

        return ClauseScores(clause_spans, whole_spans(interleave(*batch.sources)), weights)

    @property
    def linear_model(self) -> LinearModel:
        return self.model


def fit(context: "TrainingContext") -> StageFit:
    """Train on the whole training file. Its rows get held-out logits from the fold models."""
    started, rows, task, sample = time.perf_counter(), context.rows, context.task, context.sample
    count = sum(rows.rows[PART_NAMES[part]] for part in rows.training_parts)
    training_rows = rows.held.map_batches(partial(_only_parts, rows.training_parts))
    in_sample: list[Mask] = []
    training = LinearTraining(
        training_rows,
        count,
        rows.columns,
        len(task.labels),
        task.stage_targets,
        on_batch=lambda table: in_sample.append(sample.contains(table)),
    )
    # Tuned thresholds handle class imbalance as well, so class weights are used only on request.
    is_balanced = context.plan.choices.class_weight == "balanced"
    fitted = training.run(
        context.progress,
        context.objective.class_weights if is_balanced else None,
        with_fold_models=context.plan.keeps_fold_stages,
    )
    logits = np.empty((len(sample), len(task.labels)), np.float32)
    logits[sample.is_train] = fitted.held_out_logits[np.concatenate(in_sample)]
    if not sample.is_train.all():
        tables = rows.part(VALIDATION).apply(partial(_logits, fitted.model, rows.columns)).tables()
        logits[~sample.is_train] = arrow.matrix(pa.concat_tables(tables)["logits"])

    seconds, indices = time.perf_counter() - started, np.arange(len(sample))
    output = StageOutput.without_network(logits)
    stage = LinearStage(model=fitted.model)
    return StageFit(
        [Candidate(stage, indices, output, sample.eval_mask, is_balanced=is_balanced)],
        {
            "features": fitted.model.feature_count,
            "linear_seconds": seconds,
            "linear_settings": fitted.settings.summary(),
        },
        [f"Fitted the linear model on {count:,} rows{task.in_words} in {seconds:.1f} s"],
        fold_stages=[LinearStage(model=model) for model in _each_model(fitted.fold_models)],
    )


def _each_model(models: LinearModel | None) -> list[LinearModel]:
    if models is None:
        return []
    parts = zip(models.weights, models.intercepts, strict=True)
    return [replace(models, weights=weights[None], intercepts=biases[None]) for weights, biases in parts]


def _only_parts(parts: list[int], table: pa.Table) -> pa.Table:
    return table if (wanted := np.isin(table["part"].to_numpy(), parts)).all() else table.filter(wanted)


def _logits(model: LinearModel, columns: Columns, table: pa.Table) -> pa.Table:
    return pa.table({"logits": arrow.rows_of(model.logits(*arrow.read_utf8(table, columns)))})


STAGE = LinearStage
