"""Training a classifier stage by stage, and keeping the stages that help."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lengthwise.actors.labelled_rows import TRAIN, VALIDATION
from lengthwise.classification.context import TrainingContext, TrainingPlan
from lengthwise.classification.evaluation.evaluator import evaluator_for
from lengthwise.classification.profiling import profile_of
from lengthwise.classification.routing import TOLERANCE, HeldOut, Router
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.sample import Sample
from lengthwise.classification.settings import Metric
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.base import Stage, StageFit
from lengthwise.classification.withholding import check_rejection, with_withholding
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Engine
from lengthwise.shortening.fitting import fit_guide


@dataclass(frozen=True)
class StageReport:
    """What happened when one stage was tried."""

    stage: type[Stage]
    fit: StageFit | None  # None if it was skipped, since every held-out row was already right
    kept: Stage | None
    seconds: float
    before: dict[str, Any] | None = None  # the scores without it and with it, on the same held-out rows
    after: dict[str, Any] | None = None

    def lines(self) -> list[str]:
        """Return what the stage says of its training, and of what was chosen for it."""
        return [*(self.fit.summary if self.fit else ()), *(self.kept.notes() if self.kept else ())]

    def figures(self, metric: Metric) -> dict[str, Any]:
        """Return the stage's gain and cost, for the result of `train`."""
        stage = self.stage
        key = metric.replace("-", "_")
        figures = {"name": stage.name, "title": stage.title, "trained": self.fit is not None}
        figures |= {"kept": self.kept is not None, "seconds": self.seconds}
        if self.after is not None:
            key = key if key in self.after else "accuracy"
            reached = self.after[key]
            figures |= {
                metric.replace("-", "_"): reached,
                "share_of_rows": self.after["answered_by"][stage.name] / self.after["rows"],
            }
            if self.before is not None:
                figures["gain"] = (reached - self.before[key]) * (-1 if metric == "rmse" else 1)
        return figures


@dataclass(frozen=True)
class TrainedClassifier:
    spec: ClassifierSpec
    context: TrainingContext
    held_out: HeldOut
    reports: tuple[StageReport, ...]
    after_first_stage: "TrainedClassifier | None" = None

    def with_first_stage_alone(self) -> "TrainedClassifier":
        """Return the model after its first stage, to be evaluated on the same rows as this one."""
        first = self.after_first_stage or self
        return replace(first, held_out=replace(first.held_out, eval_mask=self.held_out.eval_mask))

    def validation_scores(self) -> dict[str, Any] | None:
        """Return the scores on held-out rows. They are a little optimistic, as those rows tuned the model."""
        left_out = self.context.rows.left_out(VALIDATION)
        eval_mask = self.held_out.eval_mask
        if not eval_mask.any():
            return {"rows": 0, **left_out} if left_out["rows_also_in_training"] else None
        is_cross_validated = bool((self.context.sample.parts[eval_mask] != VALIDATION).any())
        scores = _scores(self.spec, self.held_out, self.context.sample)
        return scores | left_out | {"cross_validated": is_cross_validated}


def train_classifier(
    plan: TrainingPlan, rows: LabelledRows, engine: Engine, progress: Progress, workspace: Path
) -> TrainedClassifier:
    """Train all stages and return the model. It may refer to files in `workspace` until it is saved."""
    *_, trained = train_stages(plan, rows, engine, progress, workspace)
    return trained


def train_stages(
    plan: TrainingPlan, rows: LabelledRows, engine: Engine, progress: Progress, workspace: Path
) -> Iterator[TrainedClassifier]:
    """Yield the model so far after each stage. The last one is the finished model."""
    rows.check_trainable()
    if (
        len(plan.stages) > 1
        and not plan.cross_validates
        and not (plan.settings.validation_share or rows.has_validation_file)
    ):
        raise UsageError(
            "A cascade is chosen on validation rows, and there are none. Give --validation FILE, or a "
            "--validation-share above 0."
        )
    if plan.shortener is not None and plan.shortener.needs_fitting:
        if rows.is_multi_label or rows.has_numbers:
            raise UsageError(
                f"Shortening by {plan.shortener.settings.method} takes one label a row, and these rows have "
                f"{'numbers' if rows.has_numbers else 'several'}. Give --shorten attention, or leave it out."
            )
        fitted = fit_guide(plan.shortener, rows.part(TRAIN), rows.columns, progress, rows.rows["training"])
        plan = replace(plan, shortener=fitted)
    task = rows.task
    objective = rows.objective(plan.choices)
    context = TrainingContext(plan, rows, task, objective, Sample.of(rows, task), engine, progress, workspace)

    check_rejection(context)

    trained = _with_first_stage(context)
    for stage in plan.stages[1:]:
        yield trained
        trained = _with_later_stage(trained, stage)
    yield _finished(trained)


def _finished(trained: TrainedClassifier) -> TrainedClassifier:
    """Choose which rows get no answer, and describe the held-out rows."""
    context, spec, held_out = trained.context, trained.spec, trained.held_out
    kept = [
        (report.kept, report.fit.candidates[0]) for report in trained.reports if report.kept and report.fit
    ]
    spec, held_out = with_withholding(
        context, spec, held_out, (trained.after_first_stage or trained).held_out, kept[1:]
    )
    return replace(
        trained, spec=replace(spec, profile=profile_of(context, spec, held_out)), held_out=held_out
    )


def _with_first_stage(context: TrainingContext) -> TrainedClassifier:
    started = time.perf_counter()
    stage_class = context.plan.stages[0]
    fit = context.fit(stage_class)
    stage, held_out = Router(context.task, context.objective, context.sample).first(fit.candidates[0])
    spec = ClassifierSpec(
        (stage,), context.task, held_out.decision, context.rows.texts_per_row, context.plan.shortener
    )
    scores = _scores(spec, held_out, context.sample) if held_out.eval_mask.any() else None
    report = StageReport(stage_class, fit, stage, time.perf_counter() - started, after=scores)
    context = replace(context, earlier=spec.stages, held_out=held_out)
    return TrainedClassifier(spec, context, held_out, (report,))


def _with_later_stage(so_far: TrainedClassifier, stage_class: type[Stage]) -> TrainedClassifier:
    started = time.perf_counter()
    context = so_far.context
    before = so_far.held_out
    plan, sample = context.plan, context.sample
    # A budget is spent by the last stage. Otherwise the later stages share the tolerance.
    spends_budget = plan.choices.budget is not None and stage_class is plan.stages[-1]
    tolerance = None if spends_budget or context.task.is_regression else TOLERANCE / (len(plan.stages) - 1)
    predictions = before.decision.predictions(before.answers(so_far.spec).probabilities)
    is_needed = plan.choices.rejects and stage_class.finds_unfamiliar_rows
    if context.task.is_right(sample.y_true[before.eval_mask], predictions).all() and not is_needed:
        return replace(so_far, reports=(*so_far.reports, StageReport(stage_class, None, None, 0)))

    fit = context.fit(stage_class)
    router = Router(context.task, context.objective, sample)
    chosen = (
        router.later(before, len(so_far.spec.stages), fit.candidates, tolerance) if fit.candidates else None
    )
    seconds = time.perf_counter() - started
    if chosen is None:
        return replace(so_far, reports=(*so_far.reports, StageReport(stage_class, fit, None, seconds)))
    stage, after = chosen
    spec = replace(so_far.spec, stages=(*so_far.spec.stages, stage), decision=after.decision)
    scores = (
        _scores(so_far.spec, replace(before, eval_mask=after.eval_mask), sample),
        _scores(spec, after, sample),
    )
    reports = (*so_far.reports, StageReport(stage_class, fit, stage, seconds, *scores))
    context = replace(context, earlier=spec.stages, held_out=after)
    return TrainedClassifier(spec, context, after, reports, so_far.after_first_stage or so_far)


def _scores(spec: ClassifierSpec, held_out: HeldOut, sample: Sample) -> dict[str, Any]:
    evaluator = evaluator_for(spec)
    whole_tokens = 0 if held_out.lengths is None else int(np.sum(held_out.lengths[held_out.eval_mask]))
    eval_mask = held_out.eval_mask
    y_true = sample.y_true[eval_mask]
    sizes = sample.sizes[eval_mask] if spec.task.is_regression else None
    if spec.rejection:
        y_true = spec.rejection.model_classes(y_true, len(spec.task.labels))
    evaluator.add(held_out.answers(spec), y_true, sample.groups[eval_mask], whole_tokens, sizes)
    return evaluator.scores()
