"""`compare augmentation`: do generated rows beat class weights and copies, on the same untouched rows?"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lengthwise.actors import Step, Transform
from lengthwise.actors.comparing.cached_rows import stored_by_key, stored_class_sizes, stored_part
from lengthwise.actors.comparing.variants import Trial, Variant, run_record
from lengthwise.actors.encoding import class_numbers
from lengthwise.actors.generation.augmenting import with_copies, with_generated
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.actors.linear import feature_rows, to_features
from lengthwise.core.augment_settings import AugmentSettings
from lengthwise.core.commands import CompareAugmentation
from lengthwise.core.errors import UsageError
from lengthwise.core.training_settings import ClassifierSettings, ClassWeight, ObjectiveSettings
from lengthwise.jobs.classifying.train import PARTS, refuse_idle_settings
from lengthwise.jobs.common.fine_tuning import Pretrained
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.comparing.folder import ComparisonFolder, comparison_folder
from lengthwise.jobs.comparing.variant_runs import Runs, Schedule, accuracy_of, check_comparable, start_trial
from lengthwise.jobs.generating.new_rows import Filling, NewRows, chosen_generator, nothing_to_fill, wanted_by
from lengthwise.methods.classifying.calibration import TrainingObjective
from lengthwise.methods.classifying.resampling import class_f1, macro_f1_with_interval
from lengthwise.methods.generating.description import GeneratorSpec
from lengthwise.methods.linear.fitting import fit_linear
from lengthwise.reports.augmentation import augmentation_page
from lengthwise.reports.result import Result

NONE, WEIGHTS, OVERSAMPLING = CHEAP_WAYS = ("none", "weights", "oversampling")
LINEAR = "linear"  # with class weights, as a yardstick for a transformer


def run(options: CompareAugmentation, run: Run) -> Result:
    refuse_idle_settings(options, ClassifierSettings.of(linear=options.linear), also_used={"half"})
    sources = run.labelled(*PARTS, split="train")
    training = sources[TRAIN]
    assert training is not None
    generator = chosen_generator(run, training)
    settings = options.train_settings()
    # The linear model needs no tokenizer, so the generator's stands in for one that would be fetched.
    pretrained = Pretrained.prepare(
        settings.changed(model=options.generator) if options.linear else settings,
        needs_weights=not options.linear,
    )
    rows = LabelledRows.gather(sources, settings.validation_share, run.progress)
    check_comparable(rows)
    if rows.generated:
        raise UsageError("These rows have generated ones among them. Give those that `augment` was given.")
    if not (wanted := wanted_by(options, rows.counts[TRAIN])):
        raise UsageError(nothing_to_fill(rows.counts[TRAIN]))
    job = {
        "comparison": "augmentation",
        "settings": {"model": LINEAR} if options.linear else pretrained.identity() | {"seed": None},
        "fingerprint": rows.fingerprint,
    }
    with comparison_folder(run, job) as folder:
        trial = start_trial(folder, rows, pretrained, ObjectiveSettings())
        variants = _cheap_variants(folder, rows, trial.rows, options.linear)
        filling, written = Filling.prepare(run, rows, wanted, generator, folder.generated), {}
        for name in dict.fromkeys(options.samplings):
            written[name] = [filling.write(options.sampling_named(name, seed)) for seed in options.seed_range]
            for seed, new in zip(options.seed_range, written[name], strict=True):
                add = partial(with_generated, run.engine.shared(new.texts))
                stored = _extended(folder, rows, f"generated-{new.digest()}", add)
                goal = _goal(rows, stored, "balanced")
                variants.append(
                    Variant(f"generated {name}", stored, None, options.linear, goal=goal, seed=seed)
                )
        schedule = Schedule(folder, variants, options.seed_range)
        runs = schedule.run(trial, rows.rows, run, partial(_linear_run, trial, run))

        filled = [rows.labels.index(label) for label in wanted]
        entries = [_entry(name, own, runs, filled) for name, own in runs.items()]
        for entry in entries:
            if (name := entry["name"].removeprefix("generated ")) in written:
                entry |= {"sampling": name} | _generating(written[name])
        results = {
            "comparison": "augmentation",
            "settings": {"model": LINEAR} if options.linear else settings.stored(),
            "generation": options.model_dump(
                mode="json", include=set(AugmentSettings.model_fields) - {"label"}
            ),
            "given": [name for name in AugmentSettings.model_fields if name in options.model_fields_set],
            "generator_trained_here": not isinstance(generator, GeneratorSpec),
            "generator_training_seconds": filling.training_seconds,
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "wanted": wanted,
            "variants": entries,
            **conclusion(entries),
        }
        return folder.publish(results, augmentation_page(results))


def _cheap_variants(
    folder: ComparisonFolder, rows: LabelledRows, stored: Path, linear: bool
) -> list[Variant]:
    sizes = rows.counts[TRAIN]
    rates = {label: max(sizes.values()) / size - 1 for label, size in sizes.items()}
    copied, weighted = (
        _extended(folder, rows, OVERSAMPLING, partial(with_copies, rates)),
        _goal(rows, stored, "balanced"),
    )
    return [
        Variant(NONE, stored, linear=linear, goal=_goal(rows, stored, "none")),
        Variant(WEIGHTS, stored, linear=linear, goal=weighted),
        Variant(OVERSAMPLING, copied, linear=linear, goal=_goal(rows, copied, "none")),
        *[Variant(LINEAR, stored, linear=True, goal=weighted)] * (not linear),
    ]


def _extended(folder: ComparisonFolder, rows: LabelledRows, name: str, add: Transform) -> Path:
    """Rows are added only after the validation rows have been set aside."""
    return folder.cached(
        name, "Adding rows", None, lambda last: rows.part(TRAIN).map([Step.ready(add), last])
    )


def _goal(rows: LabelledRows, stored: Path, class_weight: ClassWeight) -> TrainingObjective:
    """Every variant gets its thresholds for macro-F1, or else added rows would win by merely moving them."""
    sizes = stored_class_sizes(stored, TRAIN)
    with_added = replace(rows, counts=[sizes], generated=sizes - rows.counts[TRAIN])
    return with_added.goal(ObjectiveSettings.of(class_weight=class_weight, metric="macro-f1"))


def _linear_run(trial: Trial, run: Run, variant: Variant, seed: int) -> dict[str, Any]:
    started = time.perf_counter()
    tables = (to_features(trial.columns, True, own) for own in stored_part(variant.rows, TRAIN))
    model = fit_linear(feature_rows(tables, trial.labels), variant.goal, run.progress).model
    assert variant.goal is not None
    costs, answers = (
        {"training_seconds": time.perf_counter() - started, "rows": sum(variant.goal.class_rows)},
        {},
    )
    for name, part in {"validation": VALIDATION, "test": TEST}.items():
        own = stored_by_key(trial.rows, part, ["text", "label"])
        logits = model.logits_of(own["text"].to_pylist(), None)
        answers[name] = class_numbers(own, trial.labels), logits.argmax(axis=1)
    return run_record(variant, seed, costs, answers)


def _entry(name: str, own: Runs, runs: dict[str, Runs], filled: list[int]) -> dict[str, Any]:
    truths, answers, classes = own.truths["test"], own.answers("test"), len(own.labels)
    by_class = np.array([class_f1(truths, one, classes) for one in answers])
    entry = {
        "name": name,
        "rows": round(own.cost("rows")),
        **accuracy_of(own.outcomes("test")),
        **own.by_class(),
        "macro_f1_interval": np.clip(macro_f1_with_interval(truths, answers, classes)[1], 0, 1).tolist(),
        "macro_f1_by_seed": np.nanmean(by_class, axis=1).tolist(),
        "filled_classes_f1": float(np.nanmean(met))
        if np.isfinite(met := by_class[:, filled]).any()
        else None,
        "training_seconds": own.cost("training_seconds"),
    }
    if name not in (*CHEAP_WAYS, LINEAR):
        against = {
            way: macro_f1_with_interval(truths, answers, classes, runs[way].answers("test"))
            for way in CHEAP_WAYS
        }
        entry["against"] = {
            way: {"difference": mean, "interval": interval} for way, (mean, interval) in against.items()
        }
    return entry


def _generating(by_seed: Sequence[NewRows]) -> dict[str, Any]:
    return {
        "generating_seconds": float(np.mean([new.seconds for new in by_seed])),
        "texts_by_seed": [new.figures() for new in by_seed],
    }


def conclusion(entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Validation rows choose the sampling. It has helped only if it clearly beats every cheap way."""

    def best(among: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return max(among, key=lambda entry: entry["validation_macro_f1"])

    chosen = best([entry for entry in entries if "against" in entry])
    against = chosen["against"]
    rival = min(against, key=lambda way: against[way]["difference"])
    helped = all(own["interval"][0] > 0 for own in against.values())
    sound = [entry for entry in entries if entry["has_learnt"] and entry["name"] != LINEAR]
    return {
        "sampling": chosen["sampling"],
        "best_cheap_way": rival,
        "gain": against[rival],
        "verdict": "helped" if helped else "hurt" if against[rival]["interval"][1] < 0 else "unclear",
        "recommended": best(sound)["name"] if sound else None,
    }
