"""Fine-tuning the transformer stage: alone on every row, or in a cascade on the hard ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.actors.encoding import CUT, with_sequences
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION, without_texts
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.context import TrainingContext
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.settings import Metric
from lengthwise.classification.stages.base import Candidate, StageFit
from lengthwise.classification.stages.transformer.planning import fit_fold_guides, plan_view
from lengthwise.classification.stages.transformer.stage import TransformerStage, guide_among
from lengthwise.classification.stages.transformer.views import highest_threshold, training_threshold
from lengthwise.classification.task import Floats, Task
from lengthwise.core.columns import Columns
from lengthwise.core.labels import are_uneven
from lengthwise.engines.base import Rows
from lengthwise.jobs.fine_tuning import FineTuning, loop_figures
from lengthwise.jobs.split import MAX_VALIDATION_ROWS
from lengthwise.networks.model_files import from_pretrained
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.shortening.spec import ShortenerSpec

MAX_HARD_ROWS = 40_000  # that a cascade's transformer is trained on

_PLANNING_ROWS = 20_000  # whose lengths plan the view


def fit(context: TrainingContext) -> StageFit:
    if not context.earlier or context.task.is_regression:  # a regressor has no hard rows
        return _fit_on_every_row(context)
    return _fit_on_hard_rows(context)


def _fit_on_every_row(context: TrainingContext) -> StageFit:
    rows = context.rows
    sample = context.sample
    long_text = context.plan.choices.long_text or "all"
    # A label is about its whole text, so a long row is one example: its start and its end.
    untrained = _untrained(context).reading("head-tail" if long_text == "all" else long_text)
    sizes = [rows.rows["training"], rows.rows["validation"]]
    context.progress.step("Shortening" if context.plan.shortener else "Tokenising", sum(sizes))
    encode = partial(_encoded, untrained, rows.columns, context.plan.shortener)
    steps = [*context.shortening_steps(), Step.ready(encode)]
    encoded = rows.held.map_batches(_without_test_rows).map(steps, sum(sizes))
    stage, history = _fine_tuned(untrained, context, encoded, sizes, context.objective)
    stage = stage.reading(long_text)

    held_out = sample.parts == VALIDATION
    output = context.output(stage, held_out, "Calibrating on the validation rows")
    lengths = context.lengths(stage.tokenizer, held_out)
    is_balanced = context.objective.weighted
    candidate = Candidate(
        stage, np.flatnonzero(held_out), output, held_out, lengths=lengths, is_balanced=is_balanced
    )
    if history["rows_cut"]:
        note = untrained.cut_note()
        if long_text == "all":
            note = (
                note.partition(". ")[0] + ". Training reads their start and end, and predicting all of them."
            )
        context.progress.warn(f"{history['rows_cut']:,} of {sum(sizes):,} rows are {note}")
    summary = [f"Trained on {sizes[0]:,} rows{context.task.in_words}: {_training_speed(history)}"]
    if history["best_epoch"] and history["best_epoch"] < history["epochs_run"]:
        summary.append(f"Kept epoch {history['best_epoch']}, which did best on the validation rows")
    return StageFit([candidate], loop_figures(history) | {"rows_cut": history["rows_cut"]}, summary, history)


def _fit_on_hard_rows(context: TrainingContext) -> StageFit:
    """Plan one view of the hard rows, and train on that."""
    assert context.held_out is not None
    sample = context.sample
    budget = context.plan.choices.budget
    margins = context.task.margins(context.held_out.logits)
    is_training = (sample.parts == TRAIN) & context.held_out.is_scored
    planning = sample.at_most(_PLANNING_ROWS, is_training)
    eval_mask = sample.at_most(MAX_VALIDATION_ROWS, context.held_out.eval_mask & (sample.parts == VALIDATION))
    if not eval_mask.any() or not planning.any():
        return StageFit([])
    context.progress.step("Finding the hard rows")
    guide = guide_among(context.earlier)
    untrained = replace(_untrained(context), guide=guide and fit_fold_guides(context))
    lengths = context.lengths(untrained.tokenizer, planning | eval_mask)
    view = plan_view(context, untrained, planning, margins, lengths)
    untrained = replace(untrained, view=view)

    is_hard = margins < training_threshold(
        view.tokens, margins[planning], lengths[planning], budget, int(is_training.sum())
    )
    hard = sample.at_most(MAX_HARD_ROWS, is_training & is_hard)
    if not hard.any():
        return StageFit([])
    monitored = eval_mask & is_hard & (context.plan.settings.epochs != 1)  # used to pick the best epoch
    sizes = [int(hard.sum()), int(monitored.sum())]
    context.progress.step("Shortening the hard rows", sum(sizes))
    encode = partial(_encoded_in_view, context.engine.shared(untrained), context.rows.columns)
    encoded = sample.select(hard | monitored, context.engine).apply(encode)
    stage, history = _fine_tuned(untrained, context, encoded, sizes, _objective_of(context, hard))

    limit = highest_threshold(view.tokens, margins[eval_mask], lengths[eval_mask], budget)
    # A row that would be withheld comes here whatever its margin, and which those are is not known yet.
    tried = eval_mask & ((margins < limit) | context.plan.passes_on_withheld_rows)
    output = context.output(stage, tried, "Reading the hard validation rows")
    candidate = Candidate(
        replace(stage, guide=guide), np.flatnonzero(tried), output, eval_mask, limit, lengths
    )
    summary = [f"Trained the transformer on {sizes[0]:,} hard rows: {_training_speed(history)}"]
    figures = loop_figures(history) | {"hard_rows": sizes[0], "cascade": None}
    return StageFit([candidate], figures, summary, history)


def _untrained(context: TrainingContext) -> TransformerStage:
    settings = context.plan.settings
    tokenizer = Tokenizer.load(settings.model)
    return TransformerStage(
        folder=ModelFolder(settings.model, {}),
        encoder=RowEncoder(tokenizer, min(settings.max_length, tokenizer.limit), "all"),
        pretrained=settings.model,
        is_first=not context.earlier,
    )


def _objective_of(context: TrainingContext, rows: np.ndarray) -> TrainingObjective:
    """Return the objective for these hard rows, whose classes are more balanced than those of all rows."""
    class_rows = tuple(context.sample.weights[rows] @ context.task.flags(context.sample.y_true[rows]) + 1e-9)
    stays_weighted = context.plan.choices.class_weight == "balanced" or are_uneven(class_rows)
    return replace(
        context.objective, class_rows=class_rows, weighted=context.objective.weighted and stays_weighted
    )


def _fine_tuned(
    untrained: TransformerStage,
    context: TrainingContext,
    encoded: Rows,
    sizes: list[int],
    objective: TrainingObjective,
) -> tuple[TransformerStage, dict[str, Any]]:
    from lengthwise.networks.sequence_classifier import SequenceClassifier  # imported late: it loads torch

    task = context.task
    width = from_pretrained("AutoConfig", context.plan.settings.model).hidden_size
    settings = context.plan.settings.fitted_to(sizes[0], len(task.labels), width)
    load = partial(
        SequenceClassifier.untrained,
        settings.model,
        task.labels.names,
        settings.seed,
        untrained.tokenizer,
        half=settings.half,
        class_weights=objective.class_weights,
        multi_label=task.is_multi_label,
        is_regression=task.is_regression,
    )
    # Epochs that the user asked for are all run.
    patience = None if context.plan.settings.epochs else max(2, settings.epoch_count // 4)
    fine_tuning = FineTuning(
        settings, load, task.stage_targets, _EpochEvaluator(task.for_stages, objective.metric, patience)
    )
    weights, history = fine_tuning.run(
        encoded, sizes, context.engine, context.progress, context.workspace, context.plan.checkpoint_steps
    )
    return replace(untrained, folder=ModelFolder(str(weights), {})), history


@dataclass(frozen=True)
class _EpochEvaluator:
    task: Task
    metric: Metric
    patience: int | None

    def tally(self, network: Any, examples: Examples) -> Floats:
        probabilities = self.task.probabilities(network.logits(examples.sequences))
        return self.task.tally(
            probabilities, examples.classes, self.task.decision_type().predictions(probabilities)
        )

    def scores(self, network: Any, tally: Floats) -> dict[str, Any]:
        return {name: value for name, value in self.task.scores(tally).items() if name != "classes"}

    def epoch_score(self, scores: Mapping[str, Any]) -> float:
        return self.task.epoch_score(scores, self.metric)


def _training_speed(history: Mapping[str, Any]) -> str:
    rate = history["tokens"] / history["training_seconds"]
    return f"{history['steps']:,} steps in {history['training_seconds']:.0f} s, {rate:,.0f} tokens a second"


def _without_test_rows(table: pa.Table) -> pa.Table:
    return table.filter(table["part"].to_numpy() != TEST)


def _encoded(
    stage: TransformerStage, columns: Columns, shortener: ShortenerSpec | None, table: pa.Table
) -> pa.Table:
    encoded = stage.encode(TextBatch.of(table, columns, shortener))
    return arrow.with_columns(with_sequences(without_texts(table), encoded), {CUT: encoded.cut})


def _encoded_in_view(stage: Callable[[], TransformerStage], columns: Columns, table: pa.Table) -> pa.Table:
    return with_sequences(without_texts(table), stage().encode(TextBatch.in_training(table, columns)))
