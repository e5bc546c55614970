"""Training a comparison's variants, one to a worker, and keeping each run as it ends."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.actors.comparing.cached_rows import stored_by_key
from lengthwise.actors.comparing.variants import Trial, Variant, VariantTrainer, unpack_outcomes
from lengthwise.actors.encoding import class_numbers
from lengthwise.actors.labelled_rows import TEST, VALIDATION
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.options import ComparingVariants
from lengthwise.core.stored import read_record, write_record
from lengthwise.core.training_settings import ObjectiveSettings
from lengthwise.corpus.workspace import MANIFEST, target_path
from lengthwise.jobs.common.fine_tuning import Pretrained
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.comparing.folder import ComparisonFolder
from lengthwise.methods.classifying.metrics import (
    confusion,
    has_learnt,
    mean_with_interval,
    summarise,
    wilson_interval,
)
from lengthwise.methods.tokens import Ints


@dataclass(frozen=True)
class Runs:
    """One variant's runs, a seed each."""

    records: list[dict[str, Any]]
    rows: dict[str, int]
    truths: dict[str, Ints]
    labels: list[str]

    def outcomes(self, name: str) -> NDArray[np.float64]:
        """Seed by row: 1 where the answer was right."""
        rows = self.rows[name.removesuffix("_whole")]
        return np.array([unpack_outcomes(record["outcomes"][name], rows) for record in self.records], float)

    def by_class(self) -> dict[str, Any]:
        """What accuracy hides. Whether the runs have learnt goes by the validation rows."""
        found = {name: [self._scores(name, record) for record in self.records] for name in self.truths}
        # A run from the first release says which rows it got wrong, but not what it answered.
        known = len(self.labels) == 2 or all("mistakes" in record for record in self.records)
        f1 = {
            name: float(np.mean([own["macro_f1"] for own in found[name]])) if known else None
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
        counts = confusion(self.truths[name], self._answers(name, record), len(self.labels))
        return summarise(counts, self.labels)

    def _answers(self, name: str, record: dict[str, Any]) -> Ints:
        truths, classes = self.truths[name], len(self.labels)
        answers, wrong = truths.copy(), ~unpack_outcomes(record["outcomes"][name], len(truths))
        answers[wrong] = record["mistakes"][name] if "mistakes" in record else (truths[wrong] + 1) % classes
        return answers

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


def goal_of(options: ComparingVariants, rows: LabelledRows) -> tuple[ObjectiveSettings, dict[str, Any]]:
    """Also what it adds to the comparison's identity. One that began without class weights goes on so."""
    given, manifest = (
        ObjectiveSettings.of(**options.given(ObjectiveSettings)),
        target_path(options.output) / MANIFEST,
    )
    continues = manifest.is_file() and not options.overwrite and given == ObjectiveSettings()
    if continues and "goal" not in read_record(manifest, "comparison")["job"]:
        given = ObjectiveSettings.of(class_weight="none")
    goal = rows.goal(given)
    own = {"class_weights": goal.weighted, "metric": goal.metric}
    return given.changed(metric=goal.metric), {"goal": own} if goal.moves_thresholds else {}


def start_trial(
    folder: ComparisonFolder, rows: LabelledRows, pretrained: Pretrained, goal: ObjectiveSettings
) -> Trial:
    stored = folder.cached("rows", "Keeping the rows", rows.total, lambda last: rows.held.map([last]))
    return Trial(pretrained.settings, pretrained.encoder, rows.labels, rows.columns, stored, goal)


class Schedule:
    """Which runs a comparison needs, and which of them an earlier call has finished."""

    def __init__(self, folder: ComparisonFolder, variants: Sequence[Variant], seeds: range) -> None:
        self.paths: dict[str, dict[int, Path]] = {}
        self.waiting: list[tuple[Variant, int]] = []
        for variant in variants:
            name = re.sub(r"[^\w.+-]+", "-", variant.name)
            identity = stable_hash(variant.rows.name, variant.recipe and variant.recipe.identity()) % 16**8
            own_seeds = seeds[:1] if variant.linear else seeds  # it has no randomness
            for seed in own_seeds if variant.seed is None else [variant.seed]:
                path = folder.path / "runs" / f"{name}-{identity:08x}-seed{seed}.json"
                self.paths.setdefault(variant.name, {})[seed] = path
                if not path.exists():
                    self.waiting.append((variant, seed))

    def run(
        self, trial: Trial, rows: dict[str, int], run: Run, with_linear: Callable[..., Any] | None = None
    ) -> dict[str, Runs]:
        """`with_linear` makes the run of a variant that has the linear model, with all of the workers."""
        total = sum(map(len, self.paths.values()))
        if done := total - len(self.waiting):
            run.progress.notice(f"{done} of {total} runs are done already.")
        whole_jobs = [call for call in self.waiting if call[0].linear or call[0].budget]
        if calls := [call for call in self.waiting if not (call[0].linear or call[0].budget)]:
            run.progress.step("Training the variants", total - len(whole_jobs), "runs", done=done)
            for record in run.engine.run_all(partial(VariantTrainer, trial), calls):
                self._keep(record)
                run.progress.advance(1, f"(last: {record['variant']})")
        for record in starmap(with_linear, whole_jobs) if with_linear else ():
            self._keep(record)
        truths = {
            name: class_numbers(stored_by_key(trial.rows, part, ["label"]), trial.labels)
            for name, part in {"validation": VALIDATION, "test": TEST}.items()
        }
        return {
            name: Runs(
                [read_record(path, "comparison") for path in paths.values()], rows, truths, trial.labels
            )
            for name, paths in self.paths.items()
        }

    def _keep(self, record: dict[str, Any]) -> None:
        write_record(self.paths[record["variant"]][record["seed"]], "comparison", record)
