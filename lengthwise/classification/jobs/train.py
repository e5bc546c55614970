"""`train`: a classifier of one stage, or a cascade of several."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.classification.commands import Train
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.evaluation.metrics import (
    few_groups_warnings,
    precision_warnings,
    score_warnings,
)
from lengthwise.classification.length_check import LengthBiasCheck
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.regression.reports import regression_warnings
from lengthwise.classification.reports.training import (
    never_answered_warning,
    one_text_warning,
)
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import FOR_CLASSES, STAGES, ClassifierSettings
from lengthwise.classification.training_output import ModelOutput, train_to_folder
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.corpus.workspace import beside, target_path
from lengthwise.jobs.inputs import LabelledInput
from lengthwise.jobs.language_checks import sampled_texts
from lengthwise.jobs.model_output import holdout_for
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.networks.settings import TrainingOptions
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import counting_tokenizer
from lengthwise.reports.result import Result
from lengthwise.shortening.job import chosen_shortener
from lengthwise.shortening.language_check import check_training
from lengthwise.shortening.settings import ShortenFirstOptions, ShortenSettings
from lengthwise.shortening.short_text_origin import ShortTextOrigin, check_guide, short_text_origin
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import is_short_column
from lengthwise.text.language_id import main_language

PARTS = ("data", "validation", "test")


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
