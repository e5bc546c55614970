"""The last step of training: choosing on held-out rows which rows are rejected, and which get no answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lengthwise.classification.abstaining import with_odds_times, with_precision
from lengthwise.classification.context import TrainingContext
from lengthwise.classification.decision import NEVER, BestLabel
from lengthwise.classification.inference import would_be_withheld
from lengthwise.classification.labels import Labels
from lengthwise.classification.rejection import Rejection
from lengthwise.classification.routing import HeldOut, Router
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.base import Candidate, Stage
from lengthwise.core.errors import UsageError

_PASS_ON_ODDS = 1.2  # rows a little over a threshold are passed on too, since it may then rise


def check_rejection(context: TrainingContext) -> None:
    if not context.plan.choices.rejects:
        return
    if context.task.is_multi_label:
        raise UsageError(
            "--reject-rate and --out-of-scope-label take one label a row. With several, a row that is out of "
            "scope is one with an empty list of labels."
        )
    if context.out_of_scope_class is not None and len(context.task.labels) < 3:
        raise UsageError(
            "Besides --out-of-scope-label there is one class only. Leave the option out, and train both."
        )


def with_withholding(
    context: TrainingContext,
    spec: ClassifierSpec,
    held_out: HeldOut,
    after_first_stage: HeldOut,
    later_stages: Sequence[tuple[Stage, Candidate]],
) -> tuple[ClassifierSpec, HeldOut]:
    """Return the model with its thresholds for rejecting and abstaining, and its held-out outputs under them.

    A row that would be withheld goes to the next stage first. That changes its score, so the thresholds are
    chosen again, until every row under them has been passed on.
    """
    spec = _without_out_of_scope_class(context, spec)
    decision, classes = spec.decision, len(spec.task.labels)
    while True:
        spec = _with_thresholds(context, replace(spec, decision=decision), held_out)
        needed = spec.decision.thresholds(classes)
        passed_on = spec.pass_on.thresholds(classes) if spec.pass_on else np.zeros(classes)
        if not (later_stages and context.plan.passes_on_withheld_rows) or (needed <= passed_on).all():
            return spec, held_out
        raised = [
            NEVER if score == NEVER else max(score, with_odds_times(_PASS_ON_ODDS, score)) for score in needed
        ]
        spec = replace(
            spec, pass_on=replace(decision, label_min_scores=np.maximum(raised, passed_on).tolist())
        )
        router, held_out = Router(context.task, context.objective, context.sample), after_first_stage
        for number, (stage, candidate) in enumerate(later_stages, start=1):
            withheld = would_be_withheld(spec, held_out.logits)
            _, held_out = router.applied(
                held_out, number, candidate, stage.threshold, stage.calibrator, withheld
            )


def _without_out_of_scope_class(context: TrainingContext, spec: ClassifierSpec) -> ClassifierSpec:
    if not context.plan.choices.rejects:
        return spec
    labels, number = spec.task.labels, context.out_of_scope_class
    rejection = Rejection(label=None if number is None else labels.names[number], class_number=number)
    kept, decision = rejection.in_scope(np.arange(len(labels))), spec.decision
    if isinstance(decision, BestLabel) and decision.factors:
        decision = replace(decision, factors=[decision.factors[each] for each in kept])
    task = replace(spec.task, labels=Labels([labels.names[each] for each in kept], labels.column.take(kept)))
    return replace(spec, task=task, decision=decision, rejection=rejection)


def _with_thresholds(context: TrainingContext, spec: ClassifierSpec, held_out: HeldOut) -> ClassifierSpec:
    choices, rows, classes = context.plan.choices, held_out.eval_mask, len(spec.task.labels)
    y_true, answered = context.sample.y_true[rows], np.ones(rows.sum(), bool)
    if rejection := spec.rejection:
        y_true = rejection.model_classes(y_true, classes)
        is_right = spec.decision.predictions(held_out.answers(spec).probabilities) == y_true
        similarity = None if held_out.similarity is None else held_out.similarity[rows]
        rejection = rejection.tuned(
            choices.reject_rate, held_out.logits[rows], similarity, y_true < classes, is_right
        )
        spec = replace(spec, rejection=rejection)
    if choices.min_precision is None:
        return spec
    answers = held_out.answers(spec)
    if answers.out_of_scope is not None:
        answered = ~answers.out_of_scope
    from_folds = any(stage.cross_validates for stage in spec.stages) and not context.rows.has_validation_file
    decision = with_precision(
        spec.decision,
        choices.min_precision,
        answers.probabilities[answered],
        spec.task.flags(y_true[answered]),
        context.sample.groups[rows][answered],
        from_folds,
    )
    return replace(spec, decision=decision)
