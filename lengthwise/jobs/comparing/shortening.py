"""`compare shortening`: what each method and keep rate costs in accuracy, and saves in time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from lengthwise.actors.classifying import PREDICTED, TOKENS_READ
from lengthwise.actors.comparing.cached_rows import Timed
from lengthwise.actors.comparing.variants import Variant, run_record
from lengthwise.actors.encoding import class_numbers
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.core.commands import CompareShortening
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import remove_folder
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.core.training_settings import ClassifierSettings, ObjectiveSettings
from lengthwise.jobs.classifying.judging import answer_tables
from lengthwise.jobs.classifying.linear import CascadeTraining, described, fit_linear_model
from lengthwise.jobs.classifying.train import PARTS
from lengthwise.jobs.common.fine_tuning import Pretrained
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.misfit import check_training
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.comparing.folder import ComparisonFolder, comparison_folder
from lengthwise.jobs.comparing.variant_runs import (
    Runs,
    Schedule,
    accuracy_of,
    check_comparable,
    goal_of,
    start_trial,
)
from lengthwise.jobs.shorten import scoring_steps
from lengthwise.methods.classifying.metrics import mean_with_interval
from lengthwise.methods.linear.fitting import Fitted
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.reports.comparisons import shortening_page
from lengthwise.reports.result import Result

WHOLE, CASCADE, LINEAR = "whole", "cascade", "linear"
TF_IDF = "tf-idf"  # the first release's baseline, shown where a folder has its run

_MODIFIERS = ("paper", "lowest")


def run(options: CompareShortening, run: Run) -> Result:
    sources, settings = run.labelled(*PARTS, split="train"), options.train_settings()
    run.progress.step("Loading the models")
    pretrained, recipes = Pretrained.prepare(settings), _recipes(options)
    check_training(
        run, sources[0], next(iter(recipes.values())), (settings.model, pretrained.encoder.tokenizer)
    )
    rows = pretrained.gather(sources, run.progress)
    check_comparable(rows)
    job = {"comparison": "shortening", "settings": pretrained.identity() | {"seed": None}}
    goal, own_job = goal_of(options, rows)
    with comparison_folder(run, job | own_job | {"fingerprint": rows.fingerprint}) as folder:
        trial = start_trial(folder, rows, pretrained, goal)
        variants = [
            Variant(f"{method} {keep:g}", trial.rows.with_name(_scores_name(recipe)), recipe)
            for (method, keep), recipe in recipes.items()
        ]
        budgets = list(dict.fromkeys(options.budgets)) if options.cascade else []
        baselines = [LINEAR, *[TF_IDF] * any(folder.path.glob(f"runs/{TF_IDF}-*-seed{options.seed}.json"))]
        variants = [
            Variant(WHOLE, trial.rows),
            *variants,
            *(Variant(f"{CASCADE} {budget:g}", trial.rows, budget=budget) for budget in budgets),
            *(Variant(name, trial.rows, linear=True) for name in baselines),
        ]
        schedule = Schedule(folder, variants, options.seed_range)
        for variant, _ in schedule.waiting:
            if variant.recipe is not None and variant.recipe.settings.needs_weights:
                _score_once(folder, rows, variant.recipe)
        runs = schedule.run(trial, rows.rows, run, _WithLinearModel(folder, rows, pretrained, goal))

        keys = [
            (WHOLE, 1.0),
            *recipes,
            *((CASCADE, own) for own in budgets),
            *((own, 1.0) for own in baselines),
        ]
        entries = [_entry(*key, runs) for key in keys]
        results = {
            "comparison": "shortening",
            "settings": settings.stored(),
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "tolerance": options.tolerance,
            "paper": options.paper,
            "metric": goal.metric,
            "variants": entries,
            "recommended": recommend(entries, options.tolerance, goal.metric),
        }
        return folder.publish(results, shortening_page(results))


@dataclass(frozen=True)
class _WithLinearModel:
    """Makes the runs of the linear model and of the cascades, as `train` would."""

    folder: ComparisonFolder
    rows: LabelledRows
    pretrained: Pretrained
    goal: ObjectiveSettings

    @cached_property
    def _fitted(self) -> tuple[Fitted, float]:
        return fit_linear_model(self.folder.run, self.rows, self.rows.goal(self.goal))

    def __call__(self, variant: Variant, seed: int) -> dict[str, Any]:
        run, rows, (fitted, seconds) = self.folder.run, self.rows, self._fitted
        model, costs = (
            described(rows, fitted),
            {"training_seconds": seconds, "rows": rows.counts[TRAIN].total()},
        )
        remove_folder(workspace := self.folder.path / ".cascade")
        try:
            if variant.budget:
                workspace.mkdir()
                started, choices = (
                    time.perf_counter(),
                    ClassifierSettings.of(cascade=True, budget=variant.budget, **self.goal.stored()),
                )
                seeded = replace(self.pretrained, settings=self.pretrained.settings.changed(seed=seed))
                training = CascadeTraining.prepare(run, rows, seeded, choices, fitted)
                costs["preparing_seconds"] = seconds + time.perf_counter() - started
                model, history = training.train(run, workspace, rows.goal(self.goal))
                costs |= {name: history[name] for name in ("training_seconds", "tokens")}
            tables = {
                name: pa.concat_tables(answer_tables(rows, part, model, False, run.progress)).sort_by("key")
                for name, part in {"validation": VALIDATION, "test": TEST}.items()
            }
        finally:
            remove_folder(workspace)
        costs["tokens_in"] = rows.tokens(TEST, self.pretrained.encoder.tokenizer)
        costs["tokens_out"] = int(tables["test"][TOKENS_READ].to_numpy().sum())
        answers = {
            name: (class_numbers(own, rows.labels), own[PREDICTED].to_numpy()) for name, own in tables.items()
        }
        return run_record(variant, seed, costs, answers | {"test_whole": answers["test"]})


def _recipes(options: CompareShortening) -> dict[tuple[str, float], ShortenerSpec]:
    """By method, as the user wrote it, and keep rate."""
    methods = [name for name in (*options.methods, *options.controls) if name != "none"]
    if not methods:
        raise UsageError("Give at least one method to compare.")
    recipes: dict[tuple[str, float], ShortenerSpec] = {}
    for written in methods:
        method, *modifiers = written.split("+")
        if not set(modifiers) <= set(_MODIFIERS):
            raise UsageError(f"In {written!r}, only +paper and +lowest can follow the method.")
        model = options.sentence_model if method == "similarity" else options.scorer_model
        paper = options.paper and method != "evidence"
        flags = {"paper": paper, "half": bool(options.half)} | dict.fromkeys(modifiers, True)
        by_keep = {
            keep: ShortenSettings.of(method=method, keep=keep, model=model, **flags) for keep in options.keep
        }
        recipe = ShortenerSpec.prepare(by_keep[options.keep[0]])
        recipes |= {(written, keep): replace(recipe, settings=settings) for keep, settings in by_keep.items()}
    # The slowest first, so that no worker is left with a long run at the end.
    return dict(sorted(recipes.items(), key=lambda entry: -entry[0][1]))


def _scores_name(recipe: ShortenerSpec) -> str:
    """Equal for all recipes that one scoring serves: `guided` weighs the scores of `attention`."""
    if not recipe.settings.needs_weights:
        return "rows"
    kind = "attention" if recipe.settings.uses_attention else recipe.settings.method
    identity = recipe.identity()
    return f"{kind}-{stable_hash(*(identity[name] for name in ('weights', 'layer', 'paper', 'half'))):016x}"


def _score_once(folder: ComparisonFolder, rows: LabelledRows, recipe: ShortenerSpec) -> None:
    steps, name = list(map(Timed.step, scoring_steps(recipe, rows.columns))), _scores_name(recipe)
    doing = f"Scoring by {name.partition('-')[0]}"
    folder.cached(name, doing, rows.total, lambda last: rows.held.map([*steps, last], rows.total))


def _entry(method: str, keep: float, runs: dict[str, Runs]) -> dict[str, Any]:
    name = method if method in (WHOLE, LINEAR, TF_IDF) else f"{method} {keep:g}"
    own = runs[name]
    right = own.outcomes("test")
    seconds = {step: own.cost(f"{step}_seconds") for step in ("scoring", "preparing", "training")}
    entry = {
        "name": name,
        "method": method,
        "keep": keep,
        "kept": own.cost("tokens_out") / own.cost("tokens_in") if own.cost("tokens_in") else 1.0,
        **accuracy_of(right),
        **own.by_class(),
        "whole_text_accuracy": float(own.outcomes("test_whole").mean()),
        "validation_accuracy": float(own.outcomes("validation").mean()),
        "tokens": round(own.cost("tokens")),
        **{f"{step}_seconds": spent for step, spent in seconds.items()},
        "seconds": sum(seconds.values()),
    }
    for label, rival in (("whole", WHOLE), ("random", f"random {keep:g}")):
        if rival in runs and rival != name and (label, method) != ("random", CASCADE):
            difference, interval = mean_with_interval(right - runs[rival].outcomes("test"))
            entry[f"against_{label}"] = {"difference": difference, "interval": interval}
    return entry


def recommend(entries: Sequence[dict[str, Any]], tolerance: float, metric: str | None = None) -> str | None:
    """The quickest variant within the tolerance of the whole text, a cascade and the linear model.

    Test rows have no say, and a variant that has learnt nothing is never chosen.
    """
    measure = "validation_macro_f1" if metric == "macro-f1" else "validation_accuracy"
    sound = [entry for entry in entries if entry["has_learnt"] and entry["method"] != TF_IDF]
    standards = [entry for entry in sound if entry["method"] in (WHOLE, CASCADE, LINEAR)] or sound
    floor = max((entry[measure] for entry in standards), default=0) - tolerance - 1e-12
    good = [entry for entry in sound if entry[measure] >= floor]
    return min(good, key=lambda entry: entry["seconds"])["name"] if good else None
