"""`compare shortening`: what each method and keep rate costs in accuracy, and saves in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import ray.data

from lengthwise.actors.cached_rows import Timed
from lengthwise.actors.variants import Variant
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources, ShortenSettings
from lengthwise.corpus.naming import Named
from lengthwise.corpus.workspace import target_path
from lengthwise.methods.classifying.metrics import mean_with_interval
from lengthwise.methods.recipe import Recipe
from lengthwise.pipelines.comparing.folder import ComparisonFolder, check_comparison_target, comparison_folder
from lengthwise.pipelines.comparing.runs import (
    Runs,
    Schedule,
    accuracy_of,
    check_comparable,
    seed_range,
    start_trial,
)
from lengthwise.pipelines.labelled import LabelledRows, sources_of
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.shortening import scoring_steps
from lengthwise.pipelines.stages import Step, map_steps
from lengthwise.pipelines.training import Trainee, TrainOptions
from lengthwise.reports.comparisons import shortening_page
from lengthwise.runtime.start import connect

METHODS = ("attention", "guided", "similarity")
CONTROLS = ("head", "head-tail", "random")
KEEPS = (0.5, 0.25, 0.1)
TOLERANCE = 0.01
WHOLE, LINEAR = "whole", "tf-idf"

_MODIFIERS = ("paper", "lowest")


@dataclass(frozen=True)
class Plan:
    recipes: dict[tuple[str, float], Recipe]  # by method, as the user wrote it, and keep rate
    seeds: range
    tolerance: float
    paper: bool

    @classmethod
    def prepare(
        cls,
        methods: Sequence[str],
        keeps: Sequence[float],
        seeds: range,
        tolerance: float,
        scorer_model: str | PathLike[str] | None,
        sentence_model: str | PathLike[str] | None,
        paper: bool,
        half: bool,
    ) -> Self:
        if not 0 <= tolerance < 1:
            raise UsageError(
                f"tolerance is a share of accuracy: write 0.01 for one point, not {tolerance:g}."
            )
        if not methods or not keeps:
            raise UsageError("Give at least one method and one keep rate to compare.")
        recipes: dict[tuple[str, float], Recipe] = {}
        for written in methods:
            method, *modifiers = written.split("+")
            if not set(modifiers) <= set(_MODIFIERS):
                raise UsageError(f"In {written!r}, only +paper and +lowest can follow the method.")
            model = sentence_model if method == "similarity" else scorer_model
            flags = {"paper": paper, "half": half} | dict.fromkeys(modifiers, True)
            by_keep = {
                keep: ShortenSettings.of(method=method, keep=keep, model=model, **flags) for keep in keeps
            }
            recipe = Recipe.prepare(by_keep[keeps[0]])
            recipes |= {
                (written, keep): replace(recipe, settings=settings) for keep, settings in by_keep.items()
            }
        # The slowest first, so that no worker is left with a long run at the end.
        return cls(dict(sorted(recipes.items(), key=lambda entry: -entry[0][1])), seeds, tolerance, paper)


@with_any_input
def compare_shortening(
    dataset: ray.data.Dataset,
    output: str | PathLike[str],
    *,
    test: ray.data.Dataset,
    validation: ray.data.Dataset | None = None,
    methods: Sequence[str] = METHODS,
    controls: Sequence[str] = CONTROLS,
    keep: Sequence[float] = KEEPS,
    seeds: int = 1,
    tolerance: float = TOLERANCE,
    scorer_model: str | PathLike[str] | None = None,
    sentence_model: str | PathLike[str] | None = None,
    paper: bool = False,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Train each variant, write the reports into the folder `output`, and return its `results.json`."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    target = target_path(output)
    check_comparison_target(target, [])
    trainee = Trainee.prepare(**options)
    settings = trainee.settings
    plan = Plan.prepare(
        [*methods, *controls],
        keep,
        seed_range(settings.seed, seeds),
        tolerance,
        scorer_model,
        sentence_model,
        paper,
        bool(settings.half),
    )
    connect()
    sources = sources_of(Named(text_column, pair_column, label_column), dataset, validation, test)
    rows = LabelledRows.gather(sources, settings.validation_share, SILENT)
    return compare_rows(rows, target, trainee, plan, resources, overwrite, SILENT)


def compare_rows(
    rows: LabelledRows,
    target: Path,
    trainee: Trainee,
    plan: Plan,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
) -> dict[str, Any]:
    check_comparable(rows)
    job = {
        "comparison": "shortening",
        "settings": trainee.identity() | {"seed": None},
        "fingerprint": rows.fingerprint,
    }
    with comparison_folder(target, job, overwrite) as folder:
        trial = start_trial(folder, rows, trainee, progress)
        variants = [
            Variant(f"{method} {keep:g}", trial.rows.with_name(_scores_name(recipe)), recipe)
            for (method, keep), recipe in plan.recipes.items()
        ]
        schedule = Schedule(
            folder,
            [Variant(WHOLE, trial.rows), *variants, Variant(LINEAR, trial.rows, linear=True)],
            plan.seeds,
        )
        for variant, _ in schedule.waiting:
            if variant.recipe is not None and variant.recipe.settings.needs_weights:
                _score_once(folder, rows, variant.recipe, resources, progress)
        runs = schedule.run(trial, rows.rows, resources, progress)

        entries = [
            _entry(WHOLE, 1.0, runs),
            *(_entry(*key, runs) for key in plan.recipes),
            _entry(LINEAR, 1.0, runs),
        ]
        results = {
            "comparison": "shortening",
            "settings": trainee.settings.stored(),
            "rows": rows.rows,
            "seeds": list(plan.seeds),
            "tolerance": plan.tolerance,
            "paper": plan.paper,
            "variants": entries,
            "recommended": recommend(entries, plan.tolerance),
        }
        return folder.publish(results, shortening_page(results))


def _scores_name(recipe: Recipe) -> str:
    """Equal for all recipes that one scoring serves: `guided` weighs the scores of `attention`."""
    if not recipe.settings.needs_weights:
        return "rows"
    kind = "attention" if recipe.settings.uses_attention else recipe.settings.method
    identity = recipe.identity()
    return f"{kind}-{stable_hash(*(identity[name] for name in ('weights', 'layer', 'paper', 'half'))):016x}"


def _score_once(
    folder: ComparisonFolder, rows: LabelledRows, recipe: Recipe, resources: Resources, progress: Progress
) -> None:
    steps = [Step(partial(Timed, step.build), step.has_model) for step in scoring_steps(recipe, rows.columns)]
    name = _scores_name(recipe)
    doing = f"Scoring by {name.partition('-')[0]}"
    folder.cached(
        name,
        doing,
        rows.total,
        progress,
        lambda last: map_steps(rows.dataset, [*steps, last], resources, rows.total),
    )


def _entry(method: str, keep: float, runs: dict[str, Runs]) -> dict[str, Any]:
    name = method if method in (WHOLE, LINEAR) else f"{method} {keep:g}"
    own = runs[name]
    right = own.outcomes("test")
    seconds = {step: own.cost(f"{step}_seconds") for step in ("scoring", "preparing", "training")}
    entry = {
        "name": name,
        "method": method,
        "keep": keep,
        "kept": own.cost("tokens_out") / own.cost("tokens_in") if own.cost("tokens_in") else 1.0,
        **accuracy_of(right),
        "whole_text_accuracy": float(own.outcomes("test_whole").mean()),
        "validation_accuracy": float(own.outcomes("validation").mean()),
        "tokens": round(own.cost("tokens")),
        **{f"{step}_seconds": spent for step, spent in seconds.items()},
        "seconds": sum(seconds.values()),
    }
    for label, rival in (("whole", WHOLE), ("random", f"random {keep:g}")):
        if rival in runs and rival != name:
            difference, interval = mean_with_interval(right - runs[rival].outcomes("test"))
            entry[f"against_{label}"] = {"difference": difference, "interval": interval}
    return entry


def recommend(entries: Sequence[dict[str, Any]], tolerance: float) -> str:
    """The quickest way to train this model that stays within the tolerance. Test rows have no say."""
    floor = next(entry for entry in entries if entry["name"] == WHOLE)["validation_accuracy"] - tolerance
    good = [
        entry
        for entry in entries
        if entry["name"] != LINEAR and entry["validation_accuracy"] >= floor - 1e-12
    ]
    return min(good, key=lambda entry: entry["seconds"])["name"]
