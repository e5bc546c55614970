"""Training a comparison's variants, one to a worker, and keeping each run as it ends."""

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
    """One variant's runs, a seed each."""

    records: list[dict[str, Any]]
    rows: dict[str, int]
    y_true: dict[str, Ints]
    labels: list[str]
    design_effect: float  # of the test rows, for intervals

    def outcomes(self, name: str) -> NDArray[np.float64]:
        """Seed by row: 1 where the answer was right."""
        rows = self.rows[name.removesuffix("_whole")]
        return np.array([unpack_outcomes(record["outcomes"][name], rows) for record in self.records], float)

    def by_class(self) -> dict[str, Any]:
        """What accuracy hides. Whether the runs have learnt goes by the validation rows."""
        found = {name: [self._scores(name, record) for record in self.records] for name in self.y_true}
        # A run from the first release says which rows it got wrong, but not what it answered.
        known = len(self.labels) == 2 or all("mistakes" in record for record in self.records)
        f1 = {
            name: float(np.mean([scores["macro_f1"] for scores in found[name]])) if known else None
            for name in found
        }
        return {
            "macro_f1": f1["test"],
            "validation_macro_f1": f1["validation"],
            "majority_accuracy": found["test"][0]["majority_accuracy"],
            "has_learnt": all(map(has_learnt, found["validation"])),
        }

    def answers(self, name: str) -> Ints:
        """Seed by row: the predicted class."""
        return np.array([self._answers(name, record) for record in self.records])

    def _scores(self, name: str, record: dict[str, Any]) -> dict[str, Any]:
        counts = confusion(self.y_true[name], self._answers(name, record), len(self.labels))
        return summarise(counts, self.labels)

    def _answers(self, name: str, record: dict[str, Any]) -> Ints:
        y_true, classes = self.y_true[name], len(self.labels)
        answers, wrong = y_true.copy(), ~unpack_outcomes(record["outcomes"][name], len(y_true))
        answers[wrong] = record["mistakes"][name] if "mistakes" in record else (y_true[wrong] + 1) % classes
        return answers

    def cost(self, name: str) -> float:
        return float(np.mean([record["costs"].get(name, 0) for record in self.records]))


def accuracy_of(right: NDArray[np.float64], prefix: str = "", design_effect: float = 1) -> dict[str, Any]:
    """Of a seed-by-row array. No rows have no accuracy."""
    names = [prefix + name for name in ("accuracy", "accuracy_interval", "accuracy_by_seed")]
    if not right.size:
        return dict.fromkeys(names)
    accuracy, (low, high) = mean_with_interval(right, design_effect)
    # That interval shrinks to nothing as the accuracy nears 0 or 1, which Wilson's doesn't.
    least, most = wilson_interval(accuracy * right.shape[1], right.shape[1], design_effect)
    interval = [max(0.0, min(low, least)), min(1.0, max(high, most))]
    return dict(zip(names, (accuracy, interval, right.mean(axis=1).tolist()), strict=True))


def check_comparable(rows: LabelledRows) -> None:
    rows.check_trainable()
    if not rows.rows["test"]:
        raise UsageError("Every test row is a training row too. Give --test rows that IN does not have.")
    if not rows.rows["validation"]:
        raise UsageError(
            "A comparison chooses on validation rows. Give --validation FILE, or a --validation-share."
        )


def whole_text_plan(options: VariantComparison) -> TrainingPlan:
    """Give the plan of a transformer on whole text, from which the variants differ."""
    choices = chosen_stages(options, ClassifierSettings.of(**options.given(ObjectiveSettings)))
    return TrainingPlan(options.train_settings(), choices)


def with_stages(plan: TrainingPlan, **stages: Any) -> TrainingPlan:
    return replace(plan, choices=plan.choices.changed(long_text=None, **stages))


def comparison_job(name: str, plan: TrainingPlan, rows: LabelledRows) -> dict[str, Any]:
    """Give what two calls must share for their runs to be compared."""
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
    """Bring rows here without their texts, in the order that every run's outcomes have."""
    return pa.concat_tables(rows.map_batches(without_texts).tables()).sort_by("key")


class Schedule:
    """Which runs a comparison needs, and which of them an earlier call has finished."""

    def __init__(self, folder: ComparisonFolder, variants: Sequence[Variant], seeds: range) -> None:
        self.folder = folder
        self.paths: dict[str, dict[int, Path]] = {}
        self.waiting: list[tuple[Variant, int]] = []
        for variant in variants:
            name, shortener = re.sub(r"[^\w.+-]+", "-", variant.name), variant.plan.shortener
            identity = stable_hash(variant.rows_name, shortener and shortener.identity()) % 16**8
            its_seeds = seeds if variant.plan.depends_on_seed else seeds[:1]
            for seed in its_seeds if variant.seed is None else [variant.seed]:
                path = folder.path / "runs" / f"{name}-{identity:08x}-seed{seed}.json"
                self.paths.setdefault(variant.name, {})[seed] = path
                if not path.exists():
                    self.waiting.append((variant, seed))

    def needs(self, rows_name: str) -> bool:
        return any(variant.rows_name == rows_name for variant, _ in self.waiting)

    def run(self, rows: LabelledRows) -> dict[str, Runs]:
        """The rows that a waiting variant names must be stored by now."""
        engine, progress = self.folder.run.engine, self.folder.run.progress
        total = sum(map(len, self.paths.values()))
        if done := total - len(self.waiting):
            progress.notice(f"{done} of {total} runs are done already.")
        if self.waiting:
            self.folder.store(UNCHANGED, "Keeping the rows", rows.held, rows.total)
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
            name: Runs(of_variant, rows.rows, y_true, task.labels.names, design_effect)
            for name, of_variant in records.items()
        }
