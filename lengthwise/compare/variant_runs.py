"""Training a comparison's variants, one per worker, and saving each run as it finishes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lengthwise.actors.labelled_rows import SPLIT_GROUP, TEST, VALIDATION, without_texts
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.evaluation.metrics import (
    confusion,
    design_effect_of,
    has_learnt,
    mean_with_interval,
    summarise,
)
from lengthwise.classification.jobs.train import chosen_stages
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import ClassifierSettings, ObjectiveSettings
from lengthwise.compare.folder import ComparisonFolder
from lengthwise.compare.settings import VariantComparison
from lengthwise.compare.variants import UNCHANGED, Variant, VariantTrainer, unpack_outcomes
from lengthwise.core.arrays import Ints
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.intervals import wilson_interval
from lengthwise.core.stored import read_record, write_record
from lengthwise.engines.base import Rows
from lengthwise.engines.local import LocalRows


@dataclass(frozen=True)
class Runs:
    """The finished runs of one variant, one for each seed."""

    records: list[dict[str, Any]]
    rows: dict[str, int]
    y_true: dict[str, Ints]
    labels: list[str]
    design_effect: float  # how many test rows count as one independent row in an interval

    def outcomes(self, name: str) -> NDArray[np.float64]:
        """Return an array of shape (seeds, rows) that is 1 where the prediction was correct."""
        rows = self.rows[name.removesuffix("_whole")]
        return np.array([unpack_outcomes(record["outcomes"][name], rows) for record in self.records], float)

    def by_class(self) -> dict[str, Any]:
        """Return macro-F1, the majority-class baseline, and whether every run has learnt.

        The last is decided on the validation rows.
        """
        metrics = {name: [self._scores(name, record) for record in self.records] for name in self.y_true}
        # A run from the first release says which rows it got wrong, but not what it answered.
        has_predictions = len(self.labels) == 2 or all("mistakes" in record for record in self.records)
        f1 = {
            name: float(np.mean([scores["macro_f1"] for scores in metrics[name]]))
            if has_predictions
            else None
            for name in metrics
        }
        return {
            "macro_f1": f1["test"],
            "validation_macro_f1": f1["validation"],
            "majority_accuracy": metrics["test"][0]["majority_accuracy"],
            "has_learnt": all(map(has_learnt, metrics["validation"])),
        }

    def answers(self, name: str) -> Ints:
        """Return the predicted class indices, in an array of shape (seeds, rows)."""
        return np.array([self._y_pred(name, record) for record in self.records])

    def _scores(self, name: str, record: dict[str, Any]) -> dict[str, Any]:
        counts = confusion(self.y_true[name], self._y_pred(name, record), len(self.labels))
        return summarise(counts, self.labels)

    def _y_pred(self, name: str, record: dict[str, Any]) -> Ints:
        y_true, classes = self.y_true[name], len(self.labels)
        answers, wrong = y_true.copy(), ~unpack_outcomes(record["outcomes"][name], len(y_true))
        answers[wrong] = record["mistakes"][name] if "mistakes" in record else (y_true[wrong] + 1) % classes
        return answers

    def cost(self, name: str) -> float:
        """Return the mean over seeds of a cost, such as `training_seconds`."""
        return float(np.mean([record["costs"].get(name, 0) for record in self.records]))


def accuracy_of(correct: NDArray[np.float64], prefix: str = "", design_effect: float = 1) -> dict[str, Any]:
    """Return the accuracy, its interval and its value for each seed.

    `correct` has the shape (seeds, rows). If it has no rows, all three are None.
    """
    names = [prefix + name for name in ("accuracy", "accuracy_interval", "accuracy_by_seed")]
    if not correct.size:
        return dict.fromkeys(names)
    accuracy, (low, high) = mean_with_interval(correct, design_effect)
    # The normal interval collapses as accuracy nears 0 or 1, so it is widened to cover Wilson's.
    wilson_low, wilson_high = wilson_interval(accuracy * correct.shape[1], correct.shape[1], design_effect)
    interval = [max(0.0, min(low, wilson_low)), min(1.0, max(high, wilson_high))]
    return dict(zip(names, (accuracy, interval, correct.mean(axis=1).tolist()), strict=True))


def check_comparable(rows: LabelledRows) -> None:
    rows.check_trainable()
    if not rows.rows["test"]:
        raise UsageError("Every test row is a training row too. Give --test rows that IN does not have.")
    if not rows.rows["validation"]:
        raise UsageError(
            "A comparison chooses on validation rows. Give --validation FILE, or a --validation-share."
        )


def whole_text_plan(options: VariantComparison) -> TrainingPlan:
    """Return the baseline plan that the variants modify: a transformer trained on whole text."""
    choices = chosen_stages(options, ClassifierSettings.of(**options.given(ObjectiveSettings)))
    return TrainingPlan(options.train_settings(), choices)


def with_stages(plan: TrainingPlan, **stages: Any) -> TrainingPlan:
    return replace(plan, choices=plan.choices.changed(long_text=None, **stages))


def comparison_job(name: str, plan: TrainingPlan, rows: LabelledRows) -> dict[str, Any]:
    """Return the settings and data fingerprint that two calls must share to reuse each other's runs."""
    job = {
        "comparison": name,
        "settings": plan.prepare()["settings"] | {"seed": None},
        "fingerprint": rows.fingerprint,
    }
    objective = rows.objective(plan.choices)
    if objective.weighted or objective.metric != "accuracy":
        job["goal"] = {"class_weights": objective.weighted, "metric": objective.metric}
    return job


def in_key_order(rows: Rows) -> pa.Table:
    """Collect the rows without their texts, sorted by key like every run's outcomes."""
    return pa.concat_tables(rows.map_batches(without_texts).tables()).sort_by("key")


class Schedule:
    """The runs that a comparison needs. `waiting` lists those that no earlier call has finished."""

    def __init__(self, folder: ComparisonFolder, variants: Sequence[Variant], seeds: range) -> None:
        self.folder = folder
        self.paths: dict[str, dict[int, Path]] = {}
        self.waiting: list[tuple[Variant, int]] = []
        for variant in variants:
            name, shortener = re.sub(r"[^\w.+-]+", "-", variant.name), variant.plan.shortener
            identity = stable_hash(variant.rows_name, shortener and shortener.identity()) % 16**8
            variant_seeds = seeds if variant.plan.depends_on_seed else seeds[:1]
            for seed in variant_seeds if variant.seed is None else [variant.seed]:
                path = folder.path / "runs" / f"{name}-{identity:08x}-seed{seed}.json"
                self.paths.setdefault(variant.name, {})[seed] = path
                if not path.exists():
                    self.waiting.append((variant, seed))

    def needs(self, rows_name: str) -> bool:
        """Return whether any unfinished run reads the cached rows of this name."""
        return any(variant.rows_name == rows_name for variant, _ in self.waiting)

    def run(self, rows: LabelledRows) -> dict[str, Runs]:
        """Train the unfinished runs, and return all runs by variant name.

        The caller must first cache any scored or replacement rows that those runs read.
        """
        engine, progress = self.folder.run.engine, self.folder.run.progress
        total = sum(map(len, self.paths.values()))
        if done := total - len(self.waiting):
            progress.notice(f"{done} of {total} runs are done already.")
        if self.waiting:
            self.folder.store(UNCHANGED, "Caching the rows", rows.held, rows.total)
            engine.require_visible([self.folder.stored_rows])
            progress.step("Training the variants", total, "runs", done=done)
            trainer = partial(
                VariantTrainer, replace(rows, held=LocalRows(list, None)), self.folder.stored_rows
            )
            for record in engine.run_all(trainer, self.waiting):
                write_record(self.paths[record["variant"]][record["seed"]], "comparison", record)
                progress.advance(1, f"(last: {record['variant']})")
        parts = {"validation": in_key_order(rows.part(VALIDATION)), "test": in_key_order(rows.part(TEST))}
        task, design_effect = rows.test_task, design_effect_of(parts["test"][SPLIT_GROUP].to_numpy())
        y_true = {name: task.targets(table["label"]) for name, table in parts.items()}
        records = {
            name: [read_record(path, "comparison") for path in paths.values()]
            for name, paths in self.paths.items()
        }
        return {
            name: Runs(variant_records, rows.rows, y_true, task.labels.names, design_effect)
            for name, variant_records in records.items()
        }
