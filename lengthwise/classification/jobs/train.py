"""`train`: a classifier of one stage, or a cascade of several."""

import time
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lengthwise.actors.labelled_rows import TEST, TRAIN
from lengthwise.classification.commands import Train
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.decision import NEVER
from lengthwise.classification.evaluation.evaluator import evaluate_regressor, evaluate_rows
from lengthwise.classification.evaluation.metrics import (
    few_groups_warnings,
    precision_warnings,
    score_warnings,
)
from lengthwise.classification.length_check import LengthBiasCheck
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.regression.reports import regression_warnings
from lengthwise.classification.reports.model_card import write_classifier_card
from lengthwise.classification.reports.training import (
    never_answered_warning,
    one_text_warning,
    training_lines,
)
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import FOR_CLASSES, STAGES, ClassifierSettings
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.training import TrainedClassifier, train_stages
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import sorted_labels
from lengthwise.core.locations import remove_folder
from lengthwise.core.progress import Progress
from lengthwise.corpus.workspace import beside, target_path
from lengthwise.jobs.guard import holds_only_a_model
from lengthwise.jobs.inputs import LabelledInput
from lengthwise.jobs.language_checks import sampled_texts
from lengthwise.jobs.model_output import draft_of, holdout_for, training_workspace
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.networks.model_folder import finalise_folder
from lengthwise.networks.settings import TrainingOptions
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import counting_tokenizer, write_tokenizer
from lengthwise.reports.result import Result
from lengthwise.shortening.job import chosen_shortener
from lengthwise.shortening.language_check import check_training
from lengthwise.shortening.settings import ShortenFirstOptions, ShortenSettings
from lengthwise.shortening.short_text_origin import ShortTextOrigin, check_guide, short_text_origin
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import is_short_column
from lengthwise.text.language_id import main_language

PARTS = ("data", "validation", "test")

_HEADLINE = ("accuracy", "accuracy_interval", "macro_f1", "majority_accuracy")
_REGRESSION_HEADLINE = ("rmse", "rmse_interval", "mae", "spearman", "mean_rmse", "length_spearman")
_IF_KNOWN = ("micro_f1", "coverage", "precision", "out_of_scope")
_WITHOUT_FINE_TUNING = {
    **dict.fromkeys(("steps", "resumed_from_step", "tokens", "tokens_per_second", "rows_cut"), 0),
    "workers": 1,
    "best_epoch": None,
}


def run(options: Train, run: Run) -> Result:
    choices = chosen_stages(options, ClassifierSettings.of(**options.given(ClassifierSettings)))
    plan = TrainingPlan(options.train_settings(), choices, checkpoint_steps=options.checkpoint_steps)
    run.cost = max(stage.cost for stage in plan.stages)
    sources = run.labelled(*PARTS, split="train", multi_label=True, numbers=options.labels_are_numbers)
    training = sources[TRAIN]
    assert training is not None
    _check_can_shorten(options, plan, training)
    if training.has_numbers:
        _refuse_options_for_classes(options)

    run.progress.step("Loading the model")
    target = target_path(options.output)
    plan, origin = _with_shortener(options, plan, sources, run.progress)
    identity, tokenizer = _prepare_models(run, plan, training)

    rows = gather_for_training(
        run, sources, _holdout(plan, training, target, options.overwrite), skips_unlabelled=True
    )
    rows = replace(rows, are_classes=options.task == "classification")
    rows.check_trainable()
    check = LengthBiasCheck.of(options, training, rows, run.progress, tokenizer, plan.max_training_length)
    output = ModelOutput(target, check.tokenizer, _training_facts(training, check, origin), origin)

    result = train_to_folder(run, plan, rows, output, identity, check)
    _warn_about_result(result, rows, check, choices.min_precision, run.progress)
    result["length_bias"] = check.bias
    return result


def _refuse_options_for_classes(options: Train) -> None:
    for name in FOR_CLASSES:
        if getattr(options, name) != Train.model_fields[name].default:
            raise UsageError(
                f"--{name.replace('_', '-')} is for classes, and these labels are numbers to predict. Leave "
                "it out, or give --task classification."
            )


def _check_can_shorten(options: Train, plan: TrainingPlan, training: LabelledInput) -> None:
    """Refuse `--shorten` and `--shortener` if the planned stages can't be trained on shortened text."""
    shortens = (options.shorten or options.shortener) and not is_short_column(training.columns.text)
    if shortens and not plan.takes_shortener:
        raise UsageError(
            "Only a transformer alone is trained on shortened text: a cascade chooses its own way to "
            f"shorten. Leave out --{'shorten' if options.shorten else 'shortener'}, or the other stages."
        )


def _with_shortener(
    options: Train, plan: TrainingPlan, sources: list[LabelledInput | None], progress: Progress
) -> tuple[TrainingPlan, ShortTextOrigin | None]:
    """Return the plan with the requested shortener, and the rows' origin if `shorten` wrote them.

    Rows that are already shortened are not shortened again, so their plan has no shortener.
    """
    shortener = _shortener(options)
    origin = short_text_origin(sources, shortener, options.shorten, progress)
    check_guide(origin or shortener, plan.choices.min_precision, progress)
    return replace(plan, shortener=None if origin else shortener), origin


def _prepare_models(
    run: Run, plan: TrainingPlan, training: LabelledInput
) -> tuple[dict[str, Any], Tokenizer | None]:
    """Fetch the pretrained models, and check that they suit the language of the training rows.

    Return what identifies the run when it is resumed, and the tokenizer of any model to be fine-tuned.
    """
    run.uses_gpus = any(stage.has_network for stage in plan.stages)
    identity = plan.prepare()
    model = plan.settings.model
    tokenizer = Tokenizer.load(model) if plan.fine_tunes else None
    check_training(run, training, plan.shortener, (model, tokenizer) if tokenizer else None)
    return identity, tokenizer


def _holdout(plan: TrainingPlan, training: LabelledInput, target: Path, overwrite: bool) -> Holdout:
    """Return how validation rows are held out. By default none are, if every stage cross-validates."""
    holdout = holdout_for(plan.settings, beside(target, "unfinished"), overwrite)
    if plan.cross_validates and holdout.max_rows is not None and not training.origin:
        return replace(holdout, share=0)
    return holdout


def _training_facts(
    training: LabelledInput, check: LengthBiasCheck, origin: ShortTextOrigin | None
) -> dict[str, Any]:
    """Return what the model's record stores about its training rows: language, length split and columns."""
    facts = {"language": main_language(sampled_texts(training.input, training.columns)), **check.record()}
    if columns := training.training_columns:
        facts["columns"] = (origin.columns_to_read(columns) if origin else columns).stored()
    return facts


def _warn_about_result(
    result: Result,
    rows: LabelledRows,
    check: LengthBiasCheck,
    min_precision: float | None,
    progress: Progress,
) -> None:
    """Warn about classes that weren't evaluated or are never answered, weak scores and reliance on length."""
    if (unevaluated := rows.labels_in_one_fold) and not (rows.has_validation_file or rows.has_numbers):
        progress.warn(
            f"{one_text_warning(sorted_labels(unevaluated))} The model learns from those rows "
            f"({unevaluated.total():,}), but no validation figure includes them."
        )
    if result["never_answered"]:
        progress.warn(never_answered_warning(result["never_answered"]))
    scores = result["test"] if result["test"] is not None else result["validation"]
    warnings = [*score_warnings(scores or {}), *check.warnings(scores)]
    if rows.has_numbers and scores and scores["rows"]:
        warnings = [*few_groups_warnings(scores), *regression_warnings(scores)]
    warnings += precision_warnings(result["test"] or {}, min_precision)
    if result["test"] is not None:
        warnings += few_groups_warnings(result["validation"] or {}, "validation rows")
    for warning in warnings:
        progress.warn(warning)


def chosen_stages(
    options: TrainingOptions, choices: ClassifierSettings, also_used: Set[str] = frozenset()
) -> ClassifierSettings:
    """Return the choices, after refusing any option that none of the chosen stages uses.

    With a paper's preset, a transformer reads only the start of a long text, as in the paper.
    """
    for stage, names in STAGES.items():
        for name in [] if stage in choices.stage_names else sorted(set(names) - also_used):
            if (
                name in options.model_fields_set
                and getattr(options, name) != type(options).model_fields[name].default
            ):
                raise UsageError(
                    f"--{name.replace('_', '-')} is for the {stage} stage, and only "
                    f"{' and '.join(choices.stage_names)} would be trained. Leave it out, or choose other "
                    "stages."
                )
    if options.preset_name and all("long_text" in STAGES[name] for name in choices.stage_names):
        return choices.changed(long_text=choices.long_text or "head")
    return choices


def tokenizer_for(plan: TrainingPlan) -> Tokenizer:
    """Load the tokenizer that measures the rows' lengths.

    If no model is fine-tuned, this avoids importing transformers.
    """
    model = plan.settings.model
    return (None if plan.fine_tunes else counting_tokenizer(model)) or Tokenizer.load(model)


def _shortener(options: Train) -> ShortenerSpec | None:
    first = options.given(ShortenFirstOptions)
    given = {name: value for name, value in first.items() if name in ShortenSettings.model_fields}
    given |= {"method": options.shorten, "model": options.scorer_model}
    if options.shorten is None and options.shortener is None:
        if any(given.values()):
            raise UsageError("Options for shortening need a method: add --shorten guided, for one.")
        return None
    if options.shorten == "evidence" and options.scorer_model is None:
        given["model"] = options.train_settings().model  # it only counts tokens, so count the classifier's
    seed = options.seed if options.shortener is None else None
    return chosen_shortener(options.shortener, **given, paper=options.paper, seed=seed)


@dataclass(frozen=True)
class ModelOutput:
    """Where a trained classifier is saved, and what is stored with it."""

    target: Path
    tokenizer: Tokenizer  # that measures lengths
    facts: dict[str, Any]  # for the record
    origin: ShortTextOrigin | None = None  # if the rows are `shorten`'s output

    def write(self, trained: TrainedClassifier, scores: dict[str, Any], overwrite: bool) -> None:
        context = trained.context
        spec = (
            replace(trained.spec, shortener=self.origin.shortener, reads_short_text=True)
            if self.origin
            else trained.spec
        )
        if self.origin and spec.profile:  # it will be given whole texts
            spec = replace(spec, profile=spec.profile.without("lengths", "unknown_words"))
        with draft_of(self.target, "classifier", overwrite) as draft:
            write_tokenizer(self.tokenizer, draft)
            histories = [report.fit.history for report in trained.reports if report.kept and report.fit]
            record = spec.save(draft) | self.facts | scores
            record |= {
                "rows": context.rows.rows,
                "settings": context.plan.settings.stored(),
                "choices": context.plan.choices.stored(),
                "history": next(filter(None, histories), None),
            }
            write_classifier_card(draft, record, [note for stage in spec.stages for note in stage.notes()])
            finalise_folder(draft, "classifier", record)


def train_to_folder(
    run: Run,
    plan: TrainingPlan,
    rows: LabelledRows,
    output: ModelOutput,
    identity: dict[str, Any],
    check: LengthBiasCheck | None = None,
) -> Result:
    """Train, evaluate and save a classifier. `identity` is the result of `plan.prepare`.

    After Ctrl-C, the stages that are finished are saved beside the output.
    """
    started, progress, overwrite = time.perf_counter(), run.progress, run.options.overwrite
    so_far, trained = replace(output, target=beside(output.target, "so-far")), None
    with training_workspace(run, output.target, identity | {"fingerprint": rows.fingerprint}) as workspace:
        try:
            for trained in train_stages(plan, rows, run.engine, progress, workspace):  # noqa: B007
                pass
        except KeyboardInterrupt:
            if trained is not None:
                so_far.write(
                    trained, {"validation": trained.validation_scores(), "test": None}, overwrite=True
                )
                progress.warn(
                    f"The model so far is in {so_far.target}. Use that, or repeat the command to go on."
                )
            raise
        assert trained is not None
        scores = {
            "validation": trained.validation_scores(),
            "test": _test_scores(trained.spec, rows, progress, check),
        }
        if check and scores["validation"]:
            scores["validation"] |= check.validation_scores(trained)
        figures = _figures(trained, scores, progress)
        progress.step("Saving the model")
        output.write(trained, scores, overwrite)
    if holds_only_a_model("classifier", so_far.target):
        remove_folder(so_far.target)
    figures |= {"output": str(output.target), "seconds": time.perf_counter() - started}
    figures["columns"] = output.facts.get("columns")
    stage_lines = [report.lines() for report in trained.reports]
    return Result(figures, summary=training_lines(figures, stage_lines, run.options.output))


def _test_scores(
    spec: ClassifierSpec, rows: LabelledRows, progress: Progress, check: LengthBiasCheck | None = None
) -> dict[str, Any] | None:
    left_out = rows.left_out(TEST)
    if rows.rows["test"] and spec.task.is_regression:
        return evaluate_regressor(spec, rows, TEST, progress).scores() | left_out
    if rows.rows["test"]:
        evaluator = evaluate_rows(
            spec, rows, TEST, progress, measured_by=check.test_tokenizer if check else None
        )
        return (
            evaluator.scores()
            | left_out
            | (check.test_scores(evaluator.outcomes, evaluator.design_effect) if check else {})
        )
    return {"rows": 0, **left_out} if any(left_out.values()) else None


def _figures(trained: TrainedClassifier, scores: dict[str, Any], progress: Progress) -> dict[str, Any]:
    context, spec = trained.context, trained.spec
    own_thresholds = dict(zip(spec.task.labels.names, spec.decision.label_min_scores or (), strict=False))
    figures: dict[str, Any] = _WITHOUT_FINE_TUNING | {
        "kind": spec.kind,
        "task": spec.task.name,
        "labels": None if spec.task.is_regression else spec.task.labels.names,
        "rows": context.rows.rows,
        "unlabelled_rows": context.rows.unlabelled,
        "class_weights": context.objective.weighted,
        "metric": context.objective.metric,
        "training_seconds": sum(report.seconds for report in trained.reports),
        "stages": [report.figures(context.objective.metric) for report in trained.reports],
        "min_score": spec.decision.min_score,
        "label_min_scores": {label: score for label, score in own_thresholds.items() if 0 < score < NEVER},
        "never_answered": [label for label, score in own_thresholds.items() if score == NEVER],
    }
    for report in trained.reports:
        figures |= report.fit.figures if report.fit else {}
        figures |= report.kept.figures() if report.kept else {}
    if len(trained.reports) > 1:
        figures = {"budget": context.plan.choices.budget or "auto", "cascade": None, "hard_rows": 0} | figures
    if len(spec.stages) > 1 and spec.answers_without_network and not spec.rejection:
        first = trained.with_first_stage_alone()
        alone = {
            "validation": first.validation_scores(),
            "test": _test_scores(first.spec, context.rows, progress),
        }
        figures[f"{spec.stages[0].name}_alone"] = alone
    if figures["best_epoch"] and scores["validation"]:
        scores["validation"]["step"] = figures["best_step"]
    held_out_scores = (scores["test"] if scores["test"] is not None else scores["validation"]) or {}
    headline = {
        name: held_out_scores.get(name)
        for name in (_REGRESSION_HEADLINE if spec.task.is_regression else _HEADLINE)
    } | {name: held_out_scores[name] for name in _IF_KNOWN if name in held_out_scores}
    return figures | scores | headline
