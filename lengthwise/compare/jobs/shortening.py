"""`compare shortening`: what each method and keep rate costs in accuracy, and saves in time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lengthwise.classification.evaluation.metrics import mean_with_interval
from lengthwise.classification.jobs.train import PARTS, tokenizer_for
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.rows import LabelledRows
from lengthwise.compare.commands import CompareShortening
from lengthwise.compare.folder import ComparisonFolder, comparison_folder, comparison_holdout
from lengthwise.compare.reports.shortening import shortening_page
from lengthwise.compare.stored_rows import Timed
from lengthwise.compare.variant_runs import (
    Runs,
    Schedule,
    accuracy_of,
    check_comparable,
    comparison_job,
    whole_text_plan,
    with_stages,
)
from lengthwise.compare.variants import Variant
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.jobs.run import Run
from lengthwise.reports.result import Result
from lengthwise.shortening.language_check import check_training
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import scoring_steps

WHOLE, CASCADE, LINEAR = "whole", "cascade", "linear"

_MODIFIERS = ("paper", "lowest")


def run(options: CompareShortening, run: Run) -> Result:
    sources, plan = run.labelled(*PARTS, split="train"), whole_text_plan(options)
    run.progress.step("Loading the models")
    shorteners = _shorteners(options)
    check_training(
        run, sources[0], next(iter(shorteners.values())), (plan.settings.model, tokenizer_for(plan))
    )
    rows = gather_for_training(run, sources, comparison_holdout(run, plan.settings))
    check_comparable(rows)

    # The keys are (method, keep rate). For a cascade, the budget stands in for the keep rate.
    variants = {(WHOLE, 1.0): Variant(WHOLE, plan)}
    for (method, keep), shortener in shorteners.items():
        shortening = replace(plan, shortener=shortener)
        variants[method, keep] = Variant(f"{method} {keep:g}", shortening, _scores_name(shortener))
    for budget in options.budgets if options.cascade else ():
        variants[CASCADE, budget] = Variant(
            f"{CASCADE} {budget:g}", with_stages(plan, stages=("linear", "transformer"), budget=budget)
        )
    variants[LINEAR, 1.0] = Variant(LINEAR, with_stages(plan, linear=True))

    with comparison_folder(run, comparison_job("shortening", plan, rows)) as folder:
        schedule = Schedule(folder, list(variants.values()), options.seed_range)
        for variant, _ in schedule.waiting:
            _score_once(folder, rows, variant)
        runs, metric = schedule.run(rows), rows.objective(plan.choices).metric
        entries = [_entry(variant.name, *key, runs) for key, variant in variants.items()]
        results = {
            "comparison": "shortening",
            "settings": plan.settings.stored(),
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "tolerance": options.tolerance,
            "paper": options.paper,
            "metric": metric,
            "variants": entries,
            "recommended": recommend(entries, options.tolerance, metric),
        }
        return folder.publish(results, shortening_page(results))


def _shorteners(options: CompareShortening) -> dict[tuple[str, float], ShortenerSpec]:
    """Return the shorteners to compare, keyed by method (as the user wrote it) and keep rate."""
    methods = [name for name in (*options.methods, *options.controls) if name != "none"]
    if not methods:
        raise UsageError("Give at least one method to compare.")
    shorteners: dict[tuple[str, float], ShortenerSpec] = {}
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
        shortener = ShortenerSpec.prepare(by_keep[options.keep[0]])
        shorteners |= {
            (written, keep): replace(shortener, settings=settings) for keep, settings in by_keep.items()
        }
    # The slowest first, so that no worker is left with a long run at the end.
    return dict(sorted(shorteners.items(), key=lambda entry: -entry[0][1]))


def _scores_name(shortener: ShortenerSpec) -> str | None:
    """Return the cache name of a shortener's token scores, or None if it runs no model.

    Shorteners that can share scores get the same name. For example, `guided` reweights the scores of
    `attention`.
    """
    if not shortener.settings.needs_weights:
        return None
    kind = "attention" if shortener.settings.uses_attention else shortener.settings.method
    identity = shortener.identity()
    return f"{kind}-{stable_hash(*(identity[name] for name in ('weights', 'layer', 'paper', 'half'))):016x}"


def _score_once(folder: ComparisonFolder, rows: LabelledRows, variant: Variant) -> None:
    """Compute and cache the token scores that a variant needs, unless they are cached already."""
    if name := variant.scored_rows:
        steps = list(map(Timed.step, scoring_steps(variant.plan.shortener, rows.columns)))
        folder.store(
            name, f"Scoring by {name.partition('-')[0]}", rows.held.map(steps, rows.total), rows.total
        )


def _entry(name: str, method: str, keep: float, runs: dict[str, Runs]) -> dict[str, Any]:
    """Return one variant's entry in the results: its accuracy, its costs, and its gains over baselines."""
    variant = runs[name]
    correct = variant.outcomes("test")
    seconds = {step: variant.cost(f"{step}_seconds") for step in ("scoring", "preparing", "training")}
    entry = {
        "name": name,
        "method": method,
        "keep": keep,
        "kept": variant.cost("tokens_out") / variant.cost("tokens_in") if name != WHOLE else 1.0,
        **accuracy_of(correct, design_effect=variant.design_effect),
        **variant.by_class(),
        "whole_text_accuracy": float(variant.outcomes("test_whole").mean()),
        "validation_accuracy": float(variant.outcomes("validation").mean()),
        "tokens": round(variant.cost("tokens")),
        **{f"{step}_seconds": spent for step, spent in seconds.items()},
        "seconds": sum(seconds.values()),
    }
    for label, baseline in (("whole", WHOLE), ("random", f"random {keep:g}")):
        if baseline in runs and baseline != name and (label, method) != ("random", CASCADE):
            difference, interval = mean_with_interval(
                correct - runs[baseline].outcomes("test"), variant.design_effect
            )
            entry[f"against_{label}"] = {"difference": difference, "interval": interval}
    return entry


def recommend(entries: Sequence[dict[str, Any]], tolerance: float, metric: str | None = None) -> str | None:
    """Return the name of the fastest variant that scores within `tolerance` of the best baseline.

    The baselines are the whole text, the cascades and the linear model. Only validation scores are used, and
    a variant that has learnt nothing is never chosen.
    """
    measure = "validation_macro_f1" if metric == "macro-f1" else "validation_accuracy"
    # A cascade that read no tokens is the linear model again, and only noise could make it quicker.
    distinct = [entry for entry in entries if entry["method"] != CASCADE or entry["kept"]]
    eligible = [entry for entry in distinct if entry["has_learnt"]]
    baselines = [entry for entry in eligible if entry["method"] in (WHOLE, CASCADE, LINEAR)] or eligible
    min_score = max((entry[measure] for entry in baselines), default=0) - tolerance - 1e-12
    good = [entry for entry in eligible if entry[measure] >= min_score]
    return min(good, key=lambda entry: entry["seconds"])["name"] if good else None
