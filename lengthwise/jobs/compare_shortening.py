"""`compare shortening`: what each method and keep rate costs in accuracy, and saves in time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lengthwise.actors.cached_rows import Timed
from lengthwise.actors.variants import Variant
from lengthwise.core.commands import CompareShortening
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.jobs.comparison import ComparisonFolder, comparison_folder
from lengthwise.jobs.labelled import LabelledRows
from lengthwise.jobs.run import Run
from lengthwise.jobs.shorten import scoring_steps
from lengthwise.jobs.train import PARTS, Pretrained
from lengthwise.jobs.variant_runs import Runs, Schedule, accuracy_of, check_comparable, start_trial
from lengthwise.methods.classifying.metrics import mean_with_interval
from lengthwise.methods.recipe import Recipe
from lengthwise.reports.comparisons import shortening_page
from lengthwise.reports.result import Result

WHOLE, LINEAR = "whole", "tf-idf"

_MODIFIERS = ("paper", "lowest")


def run(options: CompareShortening, run: Run) -> Result:
    sources, settings = run.labelled(*PARTS, split="train"), options.train_settings()
    run.progress.step("Loading the models")
    pretrained, recipes = Pretrained.prepare(settings), _recipes(options)
    rows = LabelledRows.gather(sources, settings.validation_share, run.progress)
    check_comparable(rows)
    job = {"comparison": "shortening", "settings": pretrained.identity() | {"seed": None}}
    with comparison_folder(run, job | {"fingerprint": rows.fingerprint}) as folder:
        trial = start_trial(folder, rows, pretrained)
        variants = [
            Variant(f"{method} {keep:g}", trial.rows.with_name(_scores_name(recipe)), recipe)
            for (method, keep), recipe in recipes.items()
        ]
        variants = [Variant(WHOLE, trial.rows), *variants, Variant(LINEAR, trial.rows, linear=True)]
        schedule = Schedule(folder, variants, options.seed_range)
        for variant, _ in schedule.waiting:
            if variant.recipe is not None and variant.recipe.settings.needs_weights:
                _score_once(folder, rows, variant.recipe)
        runs = schedule.run(trial, rows.rows, run)

        entries = [_entry(*key, runs) for key in [(WHOLE, 1.0), *recipes, (LINEAR, 1.0)]]
        results = {
            "comparison": "shortening",
            "settings": settings.stored(),
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "tolerance": options.tolerance,
            "paper": options.paper,
            "variants": entries,
            "recommended": recommend(entries, options.tolerance),
        }
        return folder.publish(results, shortening_page(results))


def _recipes(options: CompareShortening) -> dict[tuple[str, float], Recipe]:
    """By method, as the user wrote it, and keep rate."""
    methods = [name for name in (*options.methods, *options.controls) if name != "none"]
    if not methods:
        raise UsageError("Give at least one method to compare.")
    recipes: dict[tuple[str, float], Recipe] = {}
    for written in methods:
        method, *modifiers = written.split("+")
        if not set(modifiers) <= set(_MODIFIERS):
            raise UsageError(f"In {written!r}, only +paper and +lowest can follow the method.")
        model = options.sentence_model if method == "similarity" else options.scorer_model
        flags = {"paper": options.paper, "half": bool(options.half)} | dict.fromkeys(modifiers, True)
        by_keep = {
            keep: ShortenSettings.of(method=method, keep=keep, model=model, **flags) for keep in options.keep
        }
        recipe = Recipe.prepare(by_keep[options.keep[0]])
        recipes |= {(written, keep): replace(recipe, settings=settings) for keep, settings in by_keep.items()}
    # The slowest first, so that no worker is left with a long run at the end.
    return dict(sorted(recipes.items(), key=lambda entry: -entry[0][1]))


def _scores_name(recipe: Recipe) -> str:
    """Equal for all recipes that one scoring serves: `guided` weighs the scores of `attention`."""
    if not recipe.settings.needs_weights:
        return "rows"
    kind = "attention" if recipe.settings.uses_attention else recipe.settings.method
    identity = recipe.identity()
    return f"{kind}-{stable_hash(*(identity[name] for name in ('weights', 'layer', 'paper', 'half'))):016x}"


def _score_once(folder: ComparisonFolder, rows: LabelledRows, recipe: Recipe) -> None:
    steps, name = list(map(Timed.step, scoring_steps(recipe, rows.columns))), _scores_name(recipe)
    doing = f"Scoring by {name.partition('-')[0]}"
    folder.cached(name, doing, rows.total, lambda last: rows.held.map([*steps, last], rows.total))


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
