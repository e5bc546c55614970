"""`compare remedies`: train with no fix and with each remedy, and judge all on the same untouched rows."""

from functools import partial
from pathlib import Path

from lengthwise.actors import Step
from lengthwise.actors.comparing.cached_rows import Timed
from lengthwise.actors.comparing.variants import Variant
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION
from lengthwise.actors.rebalancing import as_training_rows, numbered_by_key
from lengthwise.core.commands import CompareRemedies
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.remedy_settings import RebalanceSettings
from lengthwise.core.settings import ROBERTA_BASE
from lengthwise.core.training_settings import TrainSettings
from lengthwise.engines.base import Rows
from lengthwise.jobs.classifying.train import PARTS
from lengthwise.jobs.common.fine_tuning import Pretrained
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.length_split import SplitChoice
from lengthwise.jobs.common.misfit import check_filler, check_training
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.comparing.folder import ComparisonFolder, comparison_folder
from lengthwise.jobs.comparing.remedy_scores import NONE, Groups, TrainingRows, recommend, scores
from lengthwise.jobs.comparing.variant_runs import Schedule, check_comparable, goal_of, start_trial
from lengthwise.jobs.length_bias.rebalance import remedy_step, with_what_it_learns
from lengthwise.methods.lengths.audit import bias_of
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.remedies.plan import NoSharedLengthsError, Plan, filling_tokenizer
from lengthwise.reports.remedies import remedies_page
from lengthwise.reports.result import Result


def run(options: CompareRemedies, run: Run) -> Result:
    choice, remedies = SplitChoice.of(options), _remedies(options, options.train_settings())
    sources = run.labelled(*PARTS, split="train")
    run.progress.step("Loading the models")
    pretrained = Pretrained.prepare(options.train_settings())
    filling = filling_tokenizer(remedies["mlm"]) if "mlm" in remedies else None
    if (source := sources[TRAIN]) and not (
        filling and check_filler(run, source, remedies["mlm"].filling_model, filling)
    ):
        check_training(run, source, None, (pretrained.settings.model, pretrained.encoder.tokenizer))
    rows = pretrained.gather(sources, run.progress)
    check_comparable(rows)
    histogram = rows.histogram(TRAIN)
    by_length = choice.classifier(histogram, {}) or LengthClassifier.fit(histogram)
    job = {
        "comparison": "remedies",
        "settings": pretrained.identity() | {"seed": None},
        "fingerprint": rows.fingerprint,
    }
    goal, own_job = goal_of(options, rows)
    with comparison_folder(run, job | own_job) as folder:
        trial = start_trial(folder, rows, pretrained, goal)
        made = {NONE: TrainingRows.read(trial.rows, NONE)}
        skipped = {}
        for method, settings in remedies.items():
            try:
                plan = Plan.of(settings, histogram, pretrained.encoder.tokenizer, filling)
            except NoSharedLengthsError:
                skipped[method] = "the classes share no lengths"
                continue
            stored = trial.rows if plan.remedy == NONE else _remedied(folder, rows, plan)
            made[method] = TrainingRows.read(stored, plan.remedy, plan.reason)
            if made[method].histogram.labels != rows.labels:
                skipped[method] = "it leaves a class without rows"
                del made[method]

        # `auto` is one of the others under another name, and is not trained again.
        variants = {own.remedy: Variant(own.remedy, own.folder) for own in made.values()}
        runs = Schedule(folder, list(variants.values()), options.seed_range).run(trial, rows.rows, run)
        groups = {part: Groups.read(trial.rows, part, rows.labels, by_length) for part in (VALIDATION, TEST)}
        entries = [
            scores(method, own, runs, groups[VALIDATION], groups[TEST]) for method, own in made.items()
        ]
        results = {
            "comparison": "remedies",
            "settings": pretrained.settings.stored(),
            "remedies": {method: settings.stored() for method, settings in remedies.items()},
            "rows": rows.rows,
            "seeds": list(options.seed_range),
            "length_split": by_length.length_split,
            "short_class": by_length.labels[0],
            "length_bias": {name: bias_of(rows.histogram(part)) for part, name in enumerate(rows.rows)},
            "gap_rows": int(groups[TEST].gap.sum()),
            "reverse_rows": int((~groups[TEST].gap).sum()),
            "variants": entries,
            "skipped": skipped,
            **recommend(entries, groups[VALIDATION], sources[VALIDATION] is not None, goal.metric),
        }
        return folder.publish(results, remedies_page(results))


def _remedies(options: CompareRemedies, training: TrainSettings) -> dict[str, RebalanceSettings]:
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
        if method != NONE
    }


def _remedied(folder: ComparisonFolder, rows: LabelledRows, plan: Plan) -> Path:
    """Only training rows are rebalanced, and only after the validation rows have been set aside."""

    def remedied(last: Step) -> Rows:
        ready = with_what_it_learns(plan, partial(rows.part, TRAIN), rows.columns, folder.run.progress)
        if plan.learns:
            folder.run.progress.step(doing)
        steps = [
            Step.ready(numbered_by_key),
            Timed.step(remedy_step(ready, rows.columns, "")),
            Step.ready(partial(as_training_rows, rows.columns, plan.tokenizer)),
        ]
        return rows.part(TRAIN).map([*steps, last], rows.rows["training"])

    name, doing = f"{plan.remedy}-{stable_hash(plan.identity()):016x}", f"Rebalancing by {plan.remedy}"
    return folder.cached(name, doing, None, remedied)
