"""`train`: a transformer, the linear model, or a cascade of the two."""

import time
from collections.abc import Set
from functools import partial
from pathlib import Path
from typing import Any

from lengthwise.actors.fine_tuning.checkpoints import last_checkpoint
from lengthwise.actors.labelled_rows import PART_NAMES, TEST, VALIDATION
from lengthwise.core.commands import Train
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import copy_folder, location
from lengthwise.core.options import ShorteningFirst
from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.core.stored import read_record
from lengthwise.core.training_settings import ClassifierSettings, TrainSettings
from lengthwise.corpus.workspace import MANIFEST, beside, target_path
from lengthwise.jobs.classifying.judging import judge
from lengthwise.jobs.classifying.linear import (
    CascadeTraining,
    described,
    fit_linear_model,
    require_validation,
)
from lengthwise.jobs.common.fine_tuning import (
    Pretrained,
    encoded_rows,
    finish_model_folder,
    model_draft,
    train_network,
    training_figures,
)
from lengthwise.jobs.common.labelled import LabelledRows, encoding_steps
from lengthwise.jobs.common.length_split import SplitChoice, split_before_remedy, warn_of_bias
from lengthwise.jobs.common.misfit import check_training
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.shorten import chosen_recipe
from lengthwise.methods.classifying.description import LINEAR_FILE, Description
from lengthwise.methods.classifying.metrics import doubts
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.reports.evaluation import cut_warning, training_lines
from lengthwise.reports.result import Result

PARTS = ("data", "validation", "test")

_HEADLINE = ("accuracy", "accuracy_interval", "macro_f1", "majority_accuracy")
_NO_HISTORY = {
    "epochs": [],
    "losses": [],
    "worker_digests": [],
    "steps": 0,
    "resumed_from_step": 0,
    "tokens": 0,
}
_FOR_ANY_MODEL = {"model", "validation_share", "seed"}


def run(options: Train, run: Run) -> Result:
    choices = ClassifierSettings.of(**options.given(ClassifierSettings))
    _refuse_idle_options(options, choices)
    sources = run.labelled(*PARTS, split="train")
    choice = SplitChoice.of(options, split_before_remedy(sources[0]) if sources[0] else None)
    run.progress.step("Loading the tokenizer" if choices.linear else "Loading the model")
    run.uses_gpus = not choices.linear
    recipe = _recipe(options)
    pretrained = Pretrained.prepare(
        options.train_settings(), choices.long_text == "head-tail", not choices.linear
    )
    trained = None if choices.linear else (pretrained.settings.model, pretrained.encoder.tokenizer)
    check_training(run, sources[0], recipe, trained)
    rows = pretrained.gather(sources, run.progress)
    result = train_rows(run, rows, target_path(options.output), pretrained, recipe, choice, choices)
    if result["rows_cut"]:
        run.progress.warn(
            cut_warning(result["rows_cut"], rows.total, pretrained.encoder.max_length, choices.long_text)
        )
    for doubt in doubts(result["test"] or result["validation"] or {}):
        run.progress.warn(doubt)
    return Result(result, summary=training_lines(result, options.output))


def _refuse_idle_options(options: Train, choices: ClassifierSettings) -> None:
    if choices.kind != "transformer" and (options.shorten or options.shortener):
        raise UsageError(
            "The linear model reads whole texts, and a cascade chooses its own way to shorten. "
            f"Leave out --{choices.kind} or --{'shorten' if options.shorten else 'shortener'}."
        )
    refuse_idle_settings(options, choices)


def refuse_idle_settings(
    options: TrainSettings, choices: ClassifierSettings, also_used: Set[str] = frozenset()
) -> None:
    usual = TrainSettings()
    idle = [name for name, own in options.given(TrainSettings).items() if own != getattr(usual, name)]
    if choices.linear and (idle := sorted(set(idle) - _FOR_ANY_MODEL - also_used)):
        raise UsageError(f"--{idle[0].replace('_', '-')} is for a transformer. Leave it out, or --linear.")


def _recipe(options: Train) -> ShortenerSpec | None:
    given = {
        name: v for name, v in options.given(ShorteningFirst).items() if name in ShortenSettings.model_fields
    }
    given |= {"method": options.shorten, "model": options.scorer_model}
    if options.shorten is None and options.shortener is None:
        if any(given.values()):
            raise UsageError("Options for shortening need a method: add --shorten guided, for one.")
        return None
    if options.shorten == "evidence" and options.scorer_model is None:
        given["model"] = options.train_settings().model  # it only counts tokens, so count the classifier's
    seed = options.seed if options.shortener is None else None
    return chosen_recipe(options.shortener, **given, paper=options.paper, seed=seed)


def train_rows(
    run: Run,
    rows: LabelledRows,
    target: Path,
    pretrained: Pretrained,
    recipe: ShortenerSpec | None,
    choice: SplitChoice,
    choices: ClassifierSettings,
) -> dict[str, Any]:
    started, settings, encoder = time.perf_counter(), pretrained.settings, pretrained.encoder
    rows.check_trainable()
    if choices.cascade:
        require_validation(rows)
    bias = warn_of_bias(rows, run.progress)
    split = choice.for_training(rows, settings.model, encoder.tokenizer, run.progress)
    identity = {
        "settings": pretrained.identity(),
        "shortener": recipe and recipe.identity(),
        "fingerprint": rows.fingerprint,
    }
    goal = None if _continues_without_goal(target, choices) else rows.goal(choices)
    identity |= {"choices": choices.stored()} if goal else {}
    with model_draft(run, target, "classifier", identity) as (workspace, draft):
        if goal is None or choices.kind == "transformer":
            for_long = settings.model if choices.long_text == "shorten" else None
            encoding = partial(encoding_steps, encoder, rows.columns, for_long=for_long)
            encoded, recipe = encoded_rows(run, rows, recipe, encoding)
            load = pretrained.loader(rows.labels, goal)
            weights, history = train_network(
                run, workspace, encoded, rows.rows, rows.labels, settings, load, goal, calibrates=True
            )
            copy_folder(weights, draft)
            own = {"kind": "transformer", "rows_cut": history["rows_cut"]}
        else:
            own, history = _with_linear_model(run, rows, pretrained, choices, workspace, draft)
        own |= {"class_weights": bool(goal and goal.weighted), "metric": goal.metric if goal else "accuracy"}

        run.progress.step("Saving the model")
        record = own | {"sides": rows.sides, "length_classifier": split and split.stored()}
        record |= {"choices": choices.stored(), "history": history}
        if choices.kind == "transformer" and choices.long_text == "head":
            record["format_version"] = 1  # a release that knows no other reads this one rightly
        finish_model_folder(draft, "classifier", rows, settings, encoder.max_length, recipe, record)
    result = training_figures(target, rows, history)
    judged = history["test"] or result["validation"] or {}
    return (
        result
        | own
        | {name: judged.get(name) for name in _HEADLINE}
        | {"best_epoch": history.get("best_epoch"), "test": history["test"], "length_bias": bias}
        | {"seconds": time.perf_counter() - started}
    )


def _continues_without_goal(target: Path, choices: ClassifierSettings) -> bool:
    """A run from before there were class weights, a best epoch and calibration ends as it would have then."""
    workspace = beside(target, "unfinished")
    if choices != ClassifierSettings() or not (
        (workspace / MANIFEST).exists() and last_checkpoint(workspace)
    ):
        return False
    return "choices" not in read_record(workspace / MANIFEST, "training-run")["job"]


def _with_linear_model(
    run: Run,
    rows: LabelledRows,
    pretrained: Pretrained,
    choices: ClassifierSettings,
    workspace: Path,
    draft: Path,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives what the record and the result say of this kind of model, and the history."""
    goal, tokenizer = rows.goal(choices), pretrained.encoder.tokenizer
    fitted, seconds = fit_linear_model(run, rows, goal)
    fitted.model.save(draft / LINEAR_FILE)
    linear = model = described(rows, fitted)
    history: dict[str, Any] = _NO_HISTORY | {"training_seconds": seconds}
    own: dict[str, Any] = {"rows_cut": 0, "features": len(fitted.model.features), "linear_seconds": seconds}
    if choices.cascade:
        training = CascadeTraining.prepare(run, rows, pretrained, choices, fitted)
        model, history = training.train(run, workspace, goal)
        if model.cascade:
            copy_folder(location(model.model), draft)
        own |= {"budget": choices.share, "hard_rows": training.sizes["training"]}
        own["cascade"] = model.cascade and model.cascade.stored()

    def judged(by: Description) -> dict[str, Any]:
        return {
            PART_NAMES[part]: judge(rows, part, by, False, run.progress, rows.tokens(part, tokenizer))[0]
            if rows.counts[part]
            else None
            for part in (VALIDATION, TEST)
        }

    own |= {"kind": "cascade", "linear_alone": judged(linear)} if model.cascade else {"kind": "linear"}
    return own, history | judged(model)
