"""`compare remedies`: train with no remedy and with each one, and evaluate on the same unchanged rows."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from lengthwise.actors import Step
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.classification.jobs.train import PARTS, tokenizer_for
from lengthwise.classification.length_check import length_histogram
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.rows import LabelledRows
from lengthwise.compare.commands import CompareRemedies
from lengthwise.compare.folder import ComparisonFolder, comparison_folder, comparison_holdout
from lengthwise.compare.remedy_scores import Groups, TrainingRows, recommend, scores
from lengthwise.compare.reports.remedies import remedies_page
from lengthwise.compare.stored_rows import SECONDS, Timed, stored_tables
from lengthwise.compare.variant_runs import Schedule, check_comparable, comparison_job, whole_text_plan
from lengthwise.compare.variants import Variant
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.settings import ROBERTA_BASE
from lengthwise.core.stored import read_record, write_record
from lengthwise.jobs.language_checks import check_filler
from lengthwise.jobs.run import Run
from lengthwise.length_bias.advice import Advice
from lengthwise.length_bias.jobs.rebalance import remedy_step, with_what_it_learns
from lengthwise.length_bias.length_split import SplitChoice
from lengthwise.length_bias.lengths.audit import bias_of
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import Histogram, Tally
from lengthwise.length_bias.lengths.matching import as_weighted
from lengthwise.length_bias.remedies.plan import NoSharedLengthsError, RemedyPlan, filling_tokenizer
from lengthwise.length_bias.settings import NO_REMEDY, RebalanceSettings
from lengthwise.length_bias.steps.rebalancing import as_training_rows, numbered_by_key
from lengthwise.networks.settings import TrainSettings
from lengthwise.reports.result import Result
from lengthwise.shortening.language_check import check_training


def run(options: CompareRemedies, run: Run) -> Result:
    choice, training = SplitChoice.of(options), whole_text_plan(options)
    remedies, sources = _remedies(options, training.settings), run.labelled(*PARTS, split="train")
    run.progress.step("Loading the models")
    tokenizer = tokenizer_for(training)
    fill_tokenizer = filling_tokenizer(remedies["mlm"]) if "mlm" in remedies else None
    if (source := sources[TRAIN]) and not (
        fill_tokenizer and check_filler(run, source, remedies["mlm"].filling_model, fill_tokenizer)
    ):
        check_training(run, source, None, (training.settings.model, tokenizer))
    rows = gather_for_training(run, sources, comparison_holdout(run, training.settings))
    check_comparable(rows)
    histograms = {
        name: length_histogram(rows, part, tokenizer, is_exact=True) for part, name in enumerate(rows.rows)
    }
    histogram = histograms["training"]
    length_classifier = choice.classifier(histogram, {}) or LengthClassifier.fit(histogram)

    with comparison_folder(run, comparison_job("remedies", training, rows)) as folder:
        unchanged = TrainingRows(
            None, NO_REMEDY, None, rows.rows["training"], rows.labels, bias_of(histogram)["overlap"], 0
        )
        training_sets, plans, skipped = {NO_REMEDY: unchanged}, {}, {}
        for method, settings in remedies.items():
            advice = Advice(method)
            if method == "auto":
                advice = Advice.measured(rows.part(TRAIN), rows.columns, histogram, tokenizer, run.progress)
            try:
                plans[method] = plan = RemedyPlan.of(
                    settings, advice.method, histogram, tokenizer, fill_tokenizer
                )
            except NoSharedLengthsError:
                skipped[method] = "the classes share no lengths"
                continue
            remedied = replace(
                unchanged if plan.remedy == NO_REMEDY else _summary(folder, rows, plan), reason=advice.reason
            )
            if remedied.labels == rows.labels:
                training_sets[method] = remedied
            else:
                skipped[method] = "it leaves a class without rows"

        # `auto` is one of the others under another name, and is not trained again.
        variants = {
            each.remedy: Variant(each.remedy, training, training_rows=each.name)
            for each in training_sets.values()
        }
        schedule = Schedule(folder, list(variants.values()), options.seed_range)
        for plan in plans.values():
            if schedule.needs(_rows_name(plan)):
                _rebalanced_rows(folder, rows, plan)
        runs = schedule.run(rows)
        validation, test = (
            Groups.of(rows, part, tokenizer, length_classifier) for part in (VALIDATION, TEST)
        )
        entries = [
            scores(method, remedied, runs, validation, test) for method, remedied in training_sets.items()
        ]
        results = {
            "comparison": "remedies",
            "settings": training.settings.stored(),
            "remedies": {method: settings.stored() for method, settings in remedies.items()},
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "length_split": length_classifier.length_split,
            "short_class": length_classifier.labels[0],
            "length_bias": {name: bias_of(lengths) for name, lengths in histograms.items()},
            "gap_rows": int(test.gap.sum()),
            "reverse_rows": int((~test.gap).sum()),
            "variants": entries,
            "skipped": skipped,
            **recommend(
                entries, validation, rows.has_validation_file, rows.objective(training.choices).metric
            ),
        }
        return folder.publish(results, remedies_page(results))


def _remedies(options: CompareRemedies, training: TrainSettings) -> dict[str, RebalanceSettings]:
    """Return the settings of each remedy to compare, by method name."""
    if "mlm" not in options.methods and (options.fill_model or options.rounds != 1 or options.replace):
        raise UsageError("--fill-model, --rounds and --replace belong to --method mlm.")
    common = {"model": training.model, "seed": training.seed, "half": bool(training.half)}
    mlm = {
        "fill_model": options.fill_model or ROBERTA_BASE,
        "rounds": options.rounds,
        "replace": options.replace,
    }
    return {
        method: RebalanceSettings.of(method=method, **common, **(mlm if method == "mlm" else {}))
        for method in options.methods
        if method != NO_REMEDY
    }


def _rows_name(plan: RemedyPlan) -> str:
    return f"{plan.remedy}-{stable_hash(plan.identity()):016x}"


def _summary(folder: ComparisonFolder, rows: LabelledRows, plan: RemedyPlan) -> TrainingRows:
    """Return a summary of the rows that a remedy produces.

    It is cached with the runs, so that a rerun doesn't have to rebalance the rows again.
    """
    if not (path := folder.path / "runs" / f"{_rows_name(plan)}.json").is_file():
        tally, seconds = Tally(), 0.0
        for table in stored_tables(_rebalanced_rows(folder, rows, plan)):
            tally.update(zip(table["label"].to_pylist(), table["length"].to_pylist(), strict=True))
            seconds += float(table[SECONDS].to_numpy().sum())
        histogram = Histogram.of(tally)
        overlap = bias_of(as_weighted(histogram) if plan.remedy == "reweight" else histogram)["overlap"]
        summary = TrainingRows(
            _rows_name(plan), plan.remedy, None, tally.total(), histogram.labels, overlap, seconds
        )
        write_record(path, "comparison", {"made": asdict(summary)})
    return TrainingRows(**read_record(path, "comparison")["made"])


def _rebalanced_rows(folder: ComparisonFolder, rows: LabelledRows, plan: RemedyPlan) -> Path:
    """Apply a remedy to the training rows, cache the result, and return its folder.

    The validation rows have been set aside by now, so they and the test rows stay unchanged.
    """
    if (stored := folder.stored_rows / _rows_name(plan)).is_dir():
        return stored
    ready = with_what_it_learns(plan, partial(rows.part, TRAIN), rows.columns, folder.run.progress)
    steps = [
        Step.ready(numbered_by_key),
        Timed.step(remedy_step(ready, rows.columns, "")),
        Step.ready(partial(as_training_rows, rows.columns, plan.tokenizer)),
    ]
    remedied = rows.part(TRAIN).map(steps, rows.rows["training"])
    return folder.store(stored.name, f"Rebalancing by {plan.remedy}", remedied)
