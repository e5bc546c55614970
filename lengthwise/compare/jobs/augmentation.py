"""`compare augmentation`: test whether generated rows beat class weights and oversampling."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lengthwise.actors import Transform
from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.evaluation.bootstrap import class_f1, macro_f1_with_interval
from lengthwise.classification.jobs.train import PARTS, chosen_stages
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.compare.commands import CompareAugmentation
from lengthwise.compare.folder import comparison_folder, comparison_holdout
from lengthwise.compare.reports.augmentation import augmentation_page
from lengthwise.compare.variant_runs import Runs, Schedule, accuracy_of, check_comparable, with_stages
from lengthwise.compare.variants import Variant
from lengthwise.core.errors import UsageError
from lengthwise.generation.jobs.new_rows import (
    Augmenter,
    NewRows,
    chosen_generator,
    nothing_to_fill,
    wanted_by,
)
from lengthwise.generation.settings import AugmentSettings
from lengthwise.generation.spec import GeneratorSpec
from lengthwise.generation.steps.augmenting import with_copies, with_generated
from lengthwise.jobs.run import Run
from lengthwise.reports.result import Result

NONE, WEIGHTS, OVERSAMPLING = BASELINES = ("none", "weights", "oversampling")
LINEAR = "linear"  # the linear model with class weights, as a reference for a transformer


def run(options: CompareAugmentation, run: Run) -> Result:
    # Every variant's decision thresholds are tuned for macro-F1. Otherwise added rows could win merely by
    # shifting the thresholds.
    choices = ClassifierSettings.of(linear=options.linear, class_weight="balanced", metric="macro-f1")
    plan = TrainingPlan(settings := options.train_settings(), chosen_stages(options, choices))
    sources = run.labelled(*PARTS, split="train")
    training = sources[TRAIN]
    assert training is not None
    generator = chosen_generator(run, training)
    identity = {"model": LINEAR} if not plan.fine_tunes else plan.prepare()["settings"] | {"seed": None}
    rows = gather_for_training(run, sources, comparison_holdout(run, settings))
    check_comparable(rows)
    if rows.generated:
        raise UsageError("These rows have generated ones among them. Give those that `augment` was given.")
    if not (wanted := wanted_by(options, rows.counts[TRAIN])):
        raise UsageError(nothing_to_fill(rows.counts[TRAIN]))
    job = {"comparison": "augmentation", "settings": identity, "fingerprint": rows.fingerprint}
    with comparison_folder(run, job) as folder:
        variants, sizes = _baseline_variants(plan), rows.counts[TRAIN]
        rates = {label: max(sizes.values()) / size - 1 for label, size in sizes.items()}
        additions: dict[str, Transform] = {OVERSAMPLING: partial(with_copies, rates)}
        augmenter, written = Augmenter.prepare(run, rows, wanted, generator, folder.generated), {}
        for name in dict.fromkeys(options.samplings):
            written[name] = [
                augmenter.write(options.sampling_named(name, seed)) for seed in options.seed_range
            ]
            for seed, new in zip(options.seed_range, written[name], strict=True):
                rows_name = f"generated-{new.digest()}"
                additions[rows_name] = partial(with_generated, run.engine.shared(new.texts))
                variants.append(Variant(f"generated {name}", plan, training_rows=rows_name, seed=seed))
        schedule = Schedule(folder, variants, options.seed_range)
        for rows_name in filter(schedule.needs, additions):  # only after the validation rows are set aside
            folder.store(rows_name, "Adding rows", rows.part(TRAIN).apply(additions[rows_name]))
        runs = schedule.run(rows)

        augmented_classes = [rows.labels.index(label) for label in wanted]
        entries = [_entry(name, variant, runs, augmented_classes) for name, variant in runs.items()]
        for entry in entries:
            if (name := entry["name"].removeprefix("generated ")) in written:
                entry |= {"sampling": name} | _generation_stats(written[name])
        results = {
            "comparison": "augmentation",
            "settings": {"model": LINEAR} if not plan.fine_tunes else settings.stored(),
            "generation": options.model_dump(
                mode="json", include=set(AugmentSettings.model_fields) - {"label"}
            ),
            "given": [name for name in AugmentSettings.model_fields if name in options.model_fields_set],
            "generator_trained_here": not isinstance(generator, GeneratorSpec),
            "generator_training_seconds": augmenter.training_seconds,
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "wanted": wanted,
            "variants": entries,
            **conclusion(entries),
        }
        return folder.publish(results, augmentation_page(results))


def _baseline_variants(weighted: TrainingPlan) -> list[Variant]:
    unweighted = replace(weighted, choices=weighted.choices.changed(class_weight="none"))
    variants = [
        Variant(NONE, unweighted),
        Variant(WEIGHTS, weighted),
        Variant(OVERSAMPLING, unweighted, training_rows=OVERSAMPLING),
    ]
    if weighted.fine_tunes:
        variants.append(Variant(LINEAR, with_stages(weighted, linear=True)))
    return variants


def _entry(name: str, variant: Runs, runs: dict[str, Runs], augmented_classes: list[int]) -> dict[str, Any]:
    """Return one variant's entry in the results. A generated variant is compared with each baseline."""
    y_true, y_pred, classes = variant.y_true["test"], variant.answers("test"), len(variant.labels)
    by_class = np.array([class_f1(y_true, one, classes) for one in y_pred])
    augmented_f1 = by_class[:, augmented_classes]
    entry = {
        "name": name,
        "rows": round(variant.cost("rows")),
        **accuracy_of(variant.outcomes("test"), design_effect=variant.design_effect),
        **variant.by_class(),
        "macro_f1_interval": np.clip(
            macro_f1_with_interval(y_true, y_pred, classes, None, variant.design_effect)[1], 0, 1
        ).tolist(),
        "macro_f1_by_seed": np.nanmean(by_class, axis=1).tolist(),
        "filled_classes_f1": float(np.nanmean(augmented_f1)) if np.isfinite(augmented_f1).any() else None,
        "training_seconds": variant.cost("training_seconds"),
    }
    if name not in (*BASELINES, LINEAR):
        against = {
            baseline: macro_f1_with_interval(
                y_true, y_pred, classes, runs[baseline].answers("test"), variant.design_effect
            )
            for baseline in BASELINES
        }
        entry["against"] = {
            baseline: {"difference": mean, "interval": interval}
            for baseline, (mean, interval) in against.items()
        }
    return entry


def _generation_stats(by_seed: Sequence[NewRows]) -> dict[str, Any]:
    return {
        "generating_seconds": float(np.mean([new.seconds for new in by_seed])),
        "texts_by_seed": [new.figures() for new in by_seed],
    }


def conclusion(entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Choose the best sampling on the validation rows, and say whether generating helped.

    It helped only if its gain over every baseline has a confidence interval above zero.
    """

    def best(among: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return max(among, key=lambda entry: entry["validation_macro_f1"])

    chosen = best([entry for entry in entries if "against" in entry])
    against = chosen["against"]
    strongest = min(against, key=lambda baseline: against[baseline]["difference"])
    helped = all(gain["interval"][0] > 0 for gain in against.values())
    eligible = [entry for entry in entries if entry["has_learnt"] and entry["name"] != LINEAR]
    return {
        "sampling": chosen["sampling"],
        "best_cheap_way": strongest,
        "gain": against[strongest],
        "verdict": "helped" if helped else "hurt" if against[strongest]["interval"][1] < 0 else "unclear",
        "recommended": best(eligible)["name"] if eligible else None,
    }
