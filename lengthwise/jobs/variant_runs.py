"""Training a comparison's variants, one to a worker, and keeping each run as it ends."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.actors.variants import Trial, Variant, VariantTrainer, unpack_outcomes
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.stored import read_record, write_record
from lengthwise.jobs.comparison import ComparisonFolder
from lengthwise.jobs.labelled import LabelledRows
from lengthwise.jobs.run import Run
from lengthwise.jobs.train import Pretrained
from lengthwise.methods.classifying.metrics import mean_with_interval, wilson_interval


@dataclass(frozen=True)
class Runs:
    """One variant's runs, a seed each."""

    records: list[dict[str, Any]]
    rows: dict[str, int]

    def outcomes(self, name: str) -> NDArray[np.float64]:
        """Seed by row: 1 where the answer was right."""
        rows = self.rows[name.removesuffix("_whole")]
        return np.array([unpack_outcomes(record["outcomes"][name], rows) for record in self.records], float)

    def cost(self, name: str) -> float:
        return float(np.mean([record["costs"].get(name, 0) for record in self.records]))


def accuracy_of(right: NDArray[np.float64], prefix: str = "") -> dict[str, Any]:
    """Of a seed-by-row array. No rows have no accuracy."""
    names = [prefix + name for name in ("accuracy", "accuracy_interval", "accuracy_by_seed")]
    if not right.size:
        return dict.fromkeys(names)
    accuracy, (low, high) = mean_with_interval(right)
    # That interval shrinks to nothing as the accuracy nears 0 or 1, which Wilson's doesn't.
    least, most = wilson_interval(accuracy * right.shape[1], right.shape[1])
    interval = [max(0.0, min(low, least)), min(1.0, max(high, most))]
    return dict(zip(names, (accuracy, interval, right.mean(axis=1).tolist()), strict=True))


def check_comparable(rows: LabelledRows) -> None:
    rows.check_trainable()
    if not rows.rows["validation"]:
        raise UsageError(
            "A comparison chooses on validation rows. Give --validation FILE, or a --validation-share."
        )


def start_trial(folder: ComparisonFolder, rows: LabelledRows, pretrained: Pretrained) -> Trial:
    stored = folder.cached("rows", "Keeping the rows", rows.total, lambda last: rows.held.map([last]))
    return Trial(pretrained.settings, pretrained.encoder, rows.labels, rows.columns, stored)


class Schedule:
    """Which runs a comparison needs, and which of them an earlier call has finished."""

    def __init__(self, folder: ComparisonFolder, variants: Sequence[Variant], seeds: range) -> None:
        self.paths: dict[str, dict[int, Path]] = {}
        for variant in variants:
            name = re.sub(r"[^\w.+-]+", "-", variant.name)
            identity = stable_hash(variant.rows.name, variant.recipe and variant.recipe.identity()) % 16**8
            own_seeds = seeds[:1] if variant.linear else seeds  # it has no randomness
            self.paths[variant.name] = {
                seed: folder.path / "runs" / f"{name}-{identity:08x}-seed{seed}.json" for seed in own_seeds
            }
        self.waiting = [
            (variant, seed)
            for variant in variants
            for seed, path in self.paths[variant.name].items()
            if not path.exists()
        ]

    def run(self, trial: Trial, rows: dict[str, int], run: Run) -> dict[str, Runs]:
        total = sum(map(len, self.paths.values()))
        if done := total - len(self.waiting):
            run.progress.notice(f"{done} of {total} runs are done already.")
        if self.waiting:
            run.progress.step("Training the variants", total, "runs", done=done)
            for record in run.engine.run_all(partial(VariantTrainer, trial), self.waiting):
                write_record(self.paths[record["variant"]][record["seed"]], "comparison", record)
                run.progress.advance(1, f"(last: {record['variant']})")
        return {
            name: Runs([read_record(path, "comparison") for path in paths.values()], rows)
            for name, paths in self.paths.items()
        }
