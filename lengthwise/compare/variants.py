"""Training and evaluating one variant of a comparison in a worker, exactly as `train` would."""

import base64
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.evaluation.evaluator import answer_tables
from lengthwise.classification.inference import ModelOutputs
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.training import TrainedClassifier, train_classifier
from lengthwise.compare.stored_rows import SECONDS, stored_tables
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import Progress
from lengthwise.core.scratch import scratch_folder
from lengthwise.engines.local import LocalEngine, LocalRows

UNCHANGED = "rows"  # the cache name of the comparison's original rows


@dataclass(frozen=True)
class Variant:
    """One configuration that a comparison trains."""

    name: str
    plan: TrainingPlan
    scored_rows: str | None = None  # the cache name of the rows with token scores, if a model scores them
    training_rows: str | None = None  # the cache name of rows that replace the training rows
    seed: int | None = None  # if each seed has training rows of its own

    @property
    def rows_name(self) -> str:
        return self.scored_rows or self.training_rows or UNCHANGED


def pack_outcomes(right: Mask) -> str:
    """Encode a boolean array as base64, one bit for each row."""
    return base64.b64encode(np.packbits(right).tobytes()).decode()


def unpack_outcomes(packed: str, rows: int) -> Mask:
    return np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8), count=rows).astype(bool)


class _NoWarnings(Progress):
    """Discards warnings. The comparison has shown them once, so each run needn't repeat them."""

    def warn(self, message: str) -> None:
        pass


@dataclass(frozen=True)
class VariantTrainer:
    """Trains and evaluates a variant with one seed, and returns the run's record.

    The record's `outcomes` say which rows were predicted correctly. They are sorted by row key, so that runs
    can be compared row by row.
    """

    rows: LabelledRows  # only for the label statistics; the rows are read from `folder`
    folder: Path
    device: str | None

    def __call__(self, variant: Variant, seed: int) -> dict[str, Any]:
        with scratch_folder() as workspace:
            started = time.perf_counter()
            trained = self.train(variant, seed, workspace)
            seconds, spec, rows = time.perf_counter() - started, trained.spec, trained.context.rows
            test, tokens = _test_predictions(spec, rows)
            on_whole_text = _test_predictions(spec.on_whole_text(), rows)[0] if spec.shortener else test
        answers = {"validation": _validation_predictions(trained), "test": test, "test_whole": on_whole_text}

        histories = [report.fit.history for report in trained.reports if report.fit and report.fit.history]
        training_seconds = sum(history["training_seconds"] for history in histories) or seconds
        costs = tokens | {
            "scoring_seconds": self._scoring_seconds(variant),
            "preparing_seconds": seconds - training_seconds,
            "training_seconds": training_seconds,
            "tokens": sum(history["tokens"] for history in histories),
            "rows": rows.rows["training"],
        }
        return {
            "variant": variant.name,
            "seed": seed,
            "costs": costs,
            "outcomes": {name: pack_outcomes(y_true == y_pred) for name, (y_true, y_pred) in answers.items()},
            "mistakes": {
                name: y_pred[y_true != y_pred].tolist() for name, (y_true, y_pred) in answers.items()
            },
        }

    def train(self, variant: Variant, seed: int, workspace: Path) -> TrainedClassifier:
        plan, held = variant.plan, LocalRows(lambda: self._tables(variant), self.device)
        shortener = plan.shortener and replace(
            plan.shortener, settings=plan.shortener.settings.changed(seed=seed)
        )
        plan = replace(plan, settings=plan.settings.changed(seed=seed), shortener=shortener)
        rows = self.rows.with_rows(held) if variant.training_rows else replace(self.rows, held=held)
        engine = LocalEngine(EngineOptions.of(gpus_per_worker=0 if self.device == "cpu" else None))
        return train_classifier(
            plan, replace(rows, is_scored=bool(variant.scored_rows)), engine, _NoWarnings(), workspace
        )

    def _tables(self, variant: Variant) -> Iterator[pa.Table]:
        tables = stored_tables(self.folder / (variant.scored_rows or UNCHANGED))
        if variant.training_rows is None:
            yield from tables
            return
        schema = next(stored_tables(self.folder / UNCHANGED)).schema
        for table in stored_tables(self.folder / variant.training_rows):
            yield table.select(schema.names).cast(schema)
        for table in tables:
            yield table.filter(table["part"].to_numpy() != TRAIN)

    def _scoring_seconds(self, variant: Variant) -> float:
        tables = stored_tables(self.folder / variant.scored_rows) if variant.scored_rows else ()
        return float(sum(table[SECONDS].to_numpy() @ (table["part"].to_numpy() == TRAIN) for table in tables))


def _validation_predictions(trained: TrainedClassifier) -> tuple[Ints, Ints]:
    """Return `y_true` and `y_pred` for the validation rows.

    A stage that was trained on these rows gives its out-of-fold predictions.
    """
    sample, spec = trained.context.sample, trained.spec
    rows = np.flatnonzero(sample.parts == VALIDATION)
    rows = rows[np.argsort(sample.keys[rows], kind="stable")]
    return sample.y_true[rows], spec.decision.predictions(
        spec.task.probabilities(trained.held_out.logits[rows])
    )


def _test_predictions(spec: ClassifierSpec, rows: LabelledRows) -> tuple[tuple[Ints, Ints], dict[str, float]]:
    """Return `(y_true, y_pred)` for the test rows, and their token counts.

    `tokens_in` counts all of their tokens, and `tokens_out` those that the last stage read.
    """
    tokenizer = spec.stages[-1].tokenizer
    measures = {"length": tokenizer} if tokenizer else {}
    table = pa.concat_tables(answer_tables(spec, rows, TEST, _NoWarnings(), None, measures)).sort_by("key")
    answers, tokens = ModelOutputs.of(table), {"tokens_in": 1.0, "tokens_out": 0.0}
    if tokenizer is not None:
        read = answers.tokens[answers.answered_by == len(spec.stages) - 1]
        tokens["tokens_in"] = float(table["length"].to_numpy().sum())
        tokens["tokens_out"] = float(read.sum() - len(read) * tokenizer.template(rows.texts_per_row).size)
    return (rows.test_task.targets(table["label"]), spec.decision.predictions(answers.probabilities)), tokens
