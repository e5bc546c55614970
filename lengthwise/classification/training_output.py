"""Training a classifier into a folder: its test scores, its record, and the figures that are reported."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lengthwise.actors.labelled_rows import TEST
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.decision import NEVER
from lengthwise.classification.evaluation.evaluator import evaluate_regressor, evaluate_rows
from lengthwise.classification.length_check import LengthBiasCheck
from lengthwise.classification.reports.model_card import write_classifier_card
from lengthwise.classification.reports.training import (
    training_lines,
)
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.training import TrainedClassifier, train_stages
from lengthwise.core.locations import remove_folder
from lengthwise.core.progress import Progress
from lengthwise.corpus.workspace import beside
from lengthwise.jobs.guard import holds_only_a_model
from lengthwise.jobs.model_output import draft_of, training_workspace
from lengthwise.jobs.run import Run
from lengthwise.networks.model_folder import finalise_folder
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import write_tokenizer
from lengthwise.reports.result import Result
from lengthwise.shortening.short_text_origin import ShortTextOrigin

_HEADLINE = ("accuracy", "accuracy_interval", "macro_f1", "majority_accuracy")
_REGRESSION_HEADLINE = ("rmse", "rmse_interval", "mae", "spearman", "mean_rmse", "length_spearman")
_IF_KNOWN = ("micro_f1", "coverage", "precision", "out_of_scope")
_WITHOUT_FINE_TUNING = {
    **dict.fromkeys(("steps", "resumed_from_step", "tokens", "tokens_per_second", "rows_cut"), 0),
    "workers": 1,
    "best_epoch": None,
}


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
