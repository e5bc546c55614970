"""`compare remedies`: train with no fix and with each remedy, and judge all on the same untouched rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import ray.data

from lengthwise.actors.cached_rows import Timed
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION, only_part
from lengthwise.actors.rebalancing import Rebalance, as_training_rows, numbered_by_key
from lengthwise.actors.variants import Variant
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.remedy_settings import ROBERTA_BASE, RebalanceSettings
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named
from lengthwise.corpus.workspace import target_path
from lengthwise.methods.lengths.audit import bias_of
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.remedies.plan import NoSharedLengthsError, Plan, filling_tokenizer
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.comparing.folder import ComparisonFolder, check_comparison_target, comparison_folder
from lengthwise.pipelines.comparing.remedy_scores import NONE, Groups, TrainingRows, recommend, scores
from lengthwise.pipelines.comparing.runs import Schedule, check_comparable, seed_range, start_trial
from lengthwise.pipelines.labelled import LabelledRows, Source, sources_of
from lengthwise.pipelines.length_split import SplitChoice
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, map_lightly
from lengthwise.pipelines.training import Trainee, TrainOptions
from lengthwise.reports.remedies import remedies_page
from lengthwise.runtime.start import connect

METHODS = ("overlap", "windows", "mlm", "auto")


@dataclass(frozen=True)
class Contest:
    remedies: dict[str, RebalanceSettings]
    filling: Tokenizer | None
    seeds: range
    choice: SplitChoice

    @classmethod
    def prepare(
        cls,
        methods: Sequence[str],
        trainee: Trainee,
        seeds: int,
        choice: SplitChoice,
        fill_model: str | PathLike[str] | None,
        rounds: int,
        replace: bool,
    ) -> Self:
        settings = trainee.settings
        if "mlm" not in methods and (fill_model or rounds != 1 or replace):
            raise UsageError("--fill-model, --rounds and --replace belong to --method mlm.")
        for_mlm = {"fill_model": fill_model or ROBERTA_BASE, "rounds": rounds, "replace": replace}
        common = {"model": settings.model, "seed": settings.seed, "half": bool(settings.half)}
        remedies = {
            method: RebalanceSettings.of(method=method, **common, **(for_mlm if method == "mlm" else {}))
            for method in methods
            if method != NONE
        }
        filling = filling_tokenizer(remedies["mlm"]) if "mlm" in remedies else None
        return cls(remedies, filling, seed_range(settings.seed, seeds), choice)


@with_any_input
def compare_remedies(
    dataset: ray.data.Dataset,
    output: str | PathLike[str],
    *,
    test: ray.data.Dataset,
    validation: ray.data.Dataset | None = None,
    methods: Sequence[str] = METHODS,
    seeds: int = 1,
    length_split: int | Sequence[int] | None = None,
    short_class: object = None,
    fill_model: str | PathLike[str] | None = None,
    rounds: int = 1,
    replace: bool = False,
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
    trainee, choice = Trainee.prepare(**options), SplitChoice.of(length_split, short_class)
    contest = Contest.prepare(methods, trainee, seeds, choice, fill_model, rounds, replace)
    connect()
    sources = sources_of(Named(text_column, pair_column, label_column), dataset, validation, test)
    return compare_sources(sources, target, trainee, contest, resources, overwrite, SILENT)


def compare_sources(
    sources: Sequence[Source | None],
    target: Path,
    trainee: Trainee,
    contest: Contest,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
) -> dict[str, Any]:
    rows = trainee.gather(sources, progress)
    check_comparable(rows)
    histogram = rows.histogram(TRAIN)
    by_length = contest.choice.classifier(histogram, {}) or LengthClassifier.fit(histogram)
    job = {
        "comparison": "remedies",
        "settings": trainee.identity() | {"seed": None},
        "fingerprint": rows.fingerprint,
    }
    with comparison_folder(target, job, overwrite) as folder:
        trial = start_trial(folder, rows, trainee, progress)
        made = {NONE: TrainingRows.read(trial.rows, NONE)}
        skipped = {}
        for method, settings in contest.remedies.items():
            try:
                plan = Plan.of(settings, histogram, trainee.encoder.tokenizer, contest.filling)
            except NoSharedLengthsError:
                skipped[method] = "the classes share no lengths"
                continue
            stored = trial.rows if plan.remedy == NONE else _remedied(folder, rows, plan, resources, progress)
            made[method] = TrainingRows.read(stored, plan.remedy, plan.reason)
            if made[method].histogram.labels != rows.labels:
                skipped[method] = "it leaves a class without rows"
                del made[method]

        # `auto` is one of the others under another name, and is not trained again.
        variants = {own.remedy: Variant(own.remedy, own.folder) for own in made.values()}
        runs = Schedule(folder, list(variants.values()), contest.seeds).run(
            trial, rows.rows, resources, progress
        )
        groups = {part: Groups.read(trial.rows, part, rows.labels, by_length) for part in (VALIDATION, TEST)}
        entries = [
            scores(method, own, runs, groups[VALIDATION], groups[TEST]) for method, own in made.items()
        ]
        results = {
            "comparison": "remedies",
            "settings": trainee.settings.stored(),
            "remedies": {method: settings.stored() for method, settings in contest.remedies.items()},
            "rows": rows.rows,
            "seeds": list(contest.seeds),
            "length_split": by_length.length_split,
            "short_class": by_length.labels[0],
            "length_bias": {name: bias_of(rows.histogram(part)) for part, name in enumerate(rows.rows)},
            "gap_rows": int(groups[TEST].gap.sum()),
            "reverse_rows": int((~groups[TEST].gap).sum()),
            "variants": entries,
            "skipped": skipped,
            **recommend(entries, groups[VALIDATION], own_file=sources[VALIDATION] is not None),
        }
        return folder.publish(results, remedies_page(results))


def _remedied(
    folder: ComparisonFolder, rows: LabelledRows, plan: Plan, resources: Resources, progress: Progress
) -> Path:
    """Only training rows are rebalanced, and only after the validation rows have been set aside."""
    training = rows.dataset.map_batches(partial(only_part, TRAIN), batch_size=None, batch_format="pyarrow")
    steps = [
        Step.ready(numbered_by_key),
        Step(partial(Timed, partial(Rebalance, plan, rows.columns, "")), has_model=plan.remedy == "mlm"),
        Step.ready(partial(as_training_rows, rows.columns, plan.tokenizer)),
    ]
    return folder.cached(
        f"{plan.remedy}-{stable_hash(plan.identity()):016x}",
        f"Rebalancing by {plan.remedy}",
        None,
        progress,
        lambda last: map_lightly(training, [*steps, last], resources, rows.rows["training"]),
    )
