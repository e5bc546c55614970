"""Training a comparison's variants, one to an actor, and keeping each run as it ends."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

from lengthwise.actors.variants import Trial, Variant, VariantTrainer, unpack_outcomes
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Resources
from lengthwise.core.stored import read_record, write_record
from lengthwise.methods.classifying.metrics import mean_with_interval, wilson_interval
from lengthwise.pipelines.comparing.folder import ComparisonFolder
from lengthwise.pipelines.labelled import LabelledRows
from lengthwise.pipelines.stages import map_lightly, plain_errors
from lengthwise.pipelines.training import Trainee
from lengthwise.runtime.pools import Cluster, size_pools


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


def seed_range(first: int, seeds: int) -> range:
    if seeds < 1:
        raise UsageError(f"seeds is how many times each variant is trained: 1 or more, not {seeds}.")
    return range(first, first + seeds)


def check_comparable(rows: LabelledRows) -> None:
    rows.check_trainable()
    if not rows.rows["validation"]:
        raise UsageError(
            "A comparison chooses on validation rows. Give --validation FILE, or a --validation-share."
        )


def start_trial(folder: ComparisonFolder, rows: LabelledRows, trainee: Trainee, progress: Progress) -> Trial:
    stored = folder.cached(
        "rows",
        "Keeping the rows",
        rows.total,
        progress,
        lambda last: map_lightly(rows.dataset, [last], Resources(), rows.total),
    )
    return Trial(trainee.settings, trainee.encoder, rows.labels, rows.columns, stored)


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

    def run(
        self, trial: Trial, rows: dict[str, int], resources: Resources, progress: Progress
    ) -> dict[str, Runs]:
        total = sum(map(len, self.paths.values()))
        if done := total - len(self.waiting):
            progress.notice(f"{done} of {total} runs are done already.")
        if self.waiting:
            progress.step("Training the variants", total, "runs", done=done)
            self._train(trial, resources, progress)
        return {
            name: Runs([read_record(path, "comparison") for path in paths.values()], rows)
            for name, paths in self.paths.items()
        }

    def _train(self, trial: Trial, resources: Resources, progress: Progress) -> None:
        pool = size_pools(Cluster.current(), resources, wants_gpu=True, most=len(self.waiting)).model
        remote = ray.remote(num_cpus=pool.cpus, num_gpus=pool.gpus, max_restarts=1, max_task_retries=1)(
            VariantTrainer
        )
        actors = [remote.remote(trial, pool.threads) for _ in range(pool.actors)]
        try:
            with plain_errors():
                for run in ActorPool(actors).map_unordered(
                    lambda actor, job: actor.run.remote(*job), self.waiting
                ):
                    write_record(self.paths[run["variant"]][run["seed"]], "comparison", run)
                    progress.advance(1, f"(last: {run['variant']})")
        finally:
            for actor in actors:
                ray.kill(actor)
