"""Fine-tuning the transformer stage: alone on every row, or in a cascade on the hard ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.actors.encoding import CUT, with_sequences
from lengthwise.actors.labelled_rows import TEST, TRAIN, VALIDATION, without_texts
from lengthwise.classification.batch import Batch
from lengthwise.classification.context import TrainingContext
from lengthwise.classification.fine_tuning import FineTuning, loop_figures
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.rows import MOST_VALIDATION_ROWS
from lengthwise.classification.stages.base import Candidate, Fit
from lengthwise.classification.stages.transformer.stage import TransformerStage, guide_among
from lengthwise.classification.stages.transformer.views import Curriculum, limit_of
from lengthwise.classification.task import Floats, Task
from lengthwise.core.columns import Columns
from lengthwise.core.labels import are_uneven
from lengthwise.core.training_settings import Metric, TrainSettings
from lengthwise.engines.base import Rows
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.model_folder import ModelFolder
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints

MOST_HARD_ROWS = 40_000  # that a cascade's transformer is trained on

_PLANNING_ROWS = 20_000  # whose lengths plan the views


def fit_alone(stage_class: type[TransformerStage], context: TrainingContext) -> Fit:
    rows = context.rows
    sample = context.sample
    long_text = context.plan.choices.long_text or "all"
    # A label is about its whole text, so a long row is one example: its start and its end.
    untrained = _untrained(stage_class, context).reading("head-tail" if long_text == "all" else long_text)
    sizes = [rows.rows["training"], rows.rows["validation"]]
    context.progress.step("Shortening" if context.plan.shortener else "Tokenising", sum(sizes))
    encode = partial(_encoded, untrained, rows.columns, context.plan.shortener)
    steps = [*context.shortening_steps(), Step.ready(encode)]
    encoded = rows.held.map_batches(_without_test_rows).map(steps, sum(sizes))
    stage, history = _fine_tuned(untrained, context, encoded, sizes, context.objective)
    stage = stage.reading(long_text)

    held_out = sample.parts == VALIDATION
    (output,) = context.outputs([stage], [held_out], "Calibrating on the validation rows")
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
    summary = [f"Trained on {sizes[0]:,} rows of {len(context.task.labels)} classes: {_in_words(history)}"]
    if history["best_epoch"] and history["best_epoch"] < history["epochs_run"]:
        summary.append(f"Kept epoch {history['best_epoch']}, which did best on the validation rows")
    return Fit([candidate], loop_figures(history) | {"rows_cut": history["rows_cut"]}, summary, history)


def fit_on_hard_rows(stage_class: type[TransformerStage], context: TrainingContext) -> Fit:
    """One transformer learns several views of the hard rows. Each view is then a candidate."""
    assert context.held_out is not None
    sample = context.sample
    budget = context.plan.choices.budget
    untrained = _untrained(stage_class, context)
    margins = context.task.margins(context.held_out.logits)
    is_training = (sample.parts == TRAIN) & context.held_out.is_scored
    planning = sample.at_most(_PLANNING_ROWS, is_training)
    judged = sample.at_most(MOST_VALIDATION_ROWS, context.held_out.judged & (sample.parts == VALIDATION))
    if not judged.any():
        return Fit([])
    context.progress.step("Finding the hard rows")
    lengths = context.lengths(untrained.tokenizer, planning | judged)
    max_length = untrained.encoder.max_length
    guide = guide_among(context.earlier)
    curriculum = Curriculum.plan(
        margins[planning],
        lengths[planning],
        int(is_training.sum()),
        budget,
        max_length,
        has_guide=guide is not None,
    )

    view_numbers = curriculum.assign(margins, sample.keys)
    hard = sample.at_most(MOST_HARD_ROWS, is_training & (view_numbers >= 0))
    watched = judged & (view_numbers >= 0)  # they choose the epoch
    sizes = [int(hard.sum()), int(watched.sum())]
    if not sizes[0]:
        return Fit([])
    limits = [limit_of(view, margins[judged], lengths[judged], budget) for view in curriculum.views]
    tried = [judged & (margins < limit) for limit in limits]

    view_tokens = np.array([view.tokens for view in curriculum.views])
    mean_tokens = np.minimum(lengths[planning], view_tokens[:, None]).mean(axis=1)
    _say_if_long(
        stage_class, context, sizes[0], mean_tokens[view_numbers[hard]].sum(), mean_tokens @ np.sum(tried, 1)
    )
    # A training row's clauses are picked by the model of its fold, so that its label has no say.
    learners = [replace(untrained, view=view, guide=context.fold_models) for view in curriculum.views]
    encode = partial(_encoded_in_views, context.engine.shared((learners, view_numbers)), context.rows.columns)
    context.progress.step("Shortening the hard rows", sum(sizes))
    encoded = sample.select(hard | watched, context.engine).apply(encode)
    stage, history = _fine_tuned(untrained, context, encoded, sizes, _objective_of(context, hard))

    trials = [replace(stage, view=view, guide=context.fold_models) for view in curriculum.views]
    outputs = context.outputs(trials, tried, "Trying ways to read the hard validation rows")
    candidates = [
        Candidate(replace(trial, guide=guide), np.flatnonzero(rows), output, judged, limit, lengths)
        for trial, rows, output, limit in zip(trials, tried, outputs, limits, strict=True)
    ]
    summary = [f"Trained the transformer on {sizes[0]:,} hard rows: {_in_words(history)}"]
    return Fit(candidates, loop_figures(history) | {"hard_rows": sizes[0], "cascade": None}, summary, history)


def _untrained(stage_class: type[TransformerStage], context: TrainingContext) -> TransformerStage:
    settings = context.plan.settings
    tokenizer = Tokenizer.load(settings.model)
    encoder = Encoder(tokenizer, min(settings.max_length, tokenizer.limit), "all")
    return stage_class(folder=ModelFolder(settings.model, {}), encoder=encoder, pretrained=settings.model)


def _objective_of(context: TrainingContext, rows: np.ndarray) -> TrainingObjective:
    """The hard rows' classes are more even than all the rows' are."""
    class_rows = tuple(context.sample.weights[rows] @ context.task.flags(context.sample.truths[rows]) + 1e-9)
    stays_weighted = context.plan.choices.class_weight == "balanced" or are_uneven(class_rows)
    return replace(
        context.objective, class_rows=class_rows, weighted=context.objective.weighted and stays_weighted
    )


def _settings_for(context: TrainingContext, rows: int) -> tuple[TrainSettings, Any]:
    """Give the settings with their epochs and rate, and the pretrained model's configuration."""
    config = from_pretrained("AutoConfig", context.plan.settings.model)
    return context.plan.settings.fitted_to(rows, len(context.task.labels), config.hidden_size), config


def _say_if_long(
    stage_class: type[TransformerStage],
    context: TrainingContext,
    rows: int,
    epoch_tokens: float,
    trial_tokens: float,
) -> None:
    """A token costs two operations for each weight, and three times as many when it is learnt from."""
    settings, config = _settings_for(context, rows)
    weights = 12 * config.num_hidden_layers * config.hidden_size**2
    context.say_if_long(stage_class, 2 * weights * (3 * settings.epoch_count * epoch_tokens + trial_tokens))


def _fine_tuned(
    untrained: TransformerStage,
    context: TrainingContext,
    encoded: Rows,
    sizes: list[int],
    objective: TrainingObjective,
) -> tuple[TransformerStage, dict[str, Any]]:
    from lengthwise.methods.classifying.network import Network  # not before: it loads torch

    task = context.task
    (settings, _) = _settings_for(context, sizes[0])
    load = partial(
        Network.untrained,
        settings.model,
        task.labels.names,
        settings.seed,
        untrained.tokenizer,
        half=settings.half,
        class_weights=objective.class_weights,
        multi_label=task.is_multi_label,
    )
    # Epochs that the user asked for are all run.
    patience = None if context.plan.settings.epochs else max(2, settings.epoch_count // 4)
    fine_tuning = FineTuning(settings, load, task.targets, _EpochJudge(task, objective.metric, patience))
    weights, history = fine_tuning.run(
        encoded, sizes, context.engine, context.progress, context.workspace, context.plan.checkpoint_steps
    )
    return replace(untrained, folder=ModelFolder(str(weights), {})), history


@dataclass(frozen=True)
class _EpochJudge:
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

    def merit(self, scores: Mapping[str, Any]) -> float:
        return self.task.epoch_merit(scores, self.metric)


def _in_words(history: Mapping[str, Any]) -> str:
    rate = history["tokens"] / history["training_seconds"]
    return f"{history['steps']:,} steps in {history['training_seconds']:.0f} s, {rate:,.0f} tokens a second"


def _without_test_rows(table: pa.Table) -> pa.Table:
    return table.filter(table["part"].to_numpy() != TEST)


def _encoded(
    stage: TransformerStage, columns: Columns, shortener: ShortenerSpec | None, table: pa.Table
) -> pa.Table:
    encoded = stage.encode(Batch.of(table, columns, shortener))
    return arrow.with_columns(with_sequences(without_texts(table), encoded), {CUT: encoded.cut})


def _encoded_in_views(
    shared: Callable[[], tuple[Sequence[TransformerStage], Ints]], columns: Columns, table: pa.Table
) -> pa.Table:
    stages, view_numbers = shared()
    parts = []
    for number, stage in enumerate(stages):
        if len(rows := table.filter(view_numbers[table["place"].to_numpy()] == number)):
            encoded = stage.encode(Batch.in_training(rows, columns))
            parts.append(with_sequences(without_texts(rows), encoded))
    return pa.concat_tables(parts)
