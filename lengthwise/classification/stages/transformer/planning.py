"""Planning what a cascade's transformer reads: the linear model that picks clauses, and how many tokens."""

from functools import partial

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.context import TrainingContext
from lengthwise.classification.stages.transformer.stage import TransformerStage
from lengthwise.classification.stages.transformer.views import (
    InputView,
    best_view_length,
    hard_threshold,
    view_lengths,
)
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns
from lengthwise.core.progress import SILENT
from lengthwise.jobs.linear_training import LinearTraining
from lengthwise.linear.clauses import evidence_scores
from lengthwise.linear.model import LinearModel
from lengthwise.shortening.cutting.whole_clauses import tokens_of_best_clauses

_MEASURED_ROWS = 300  # hard rows on which each view length is tried


def fit_fold_guides(context: TrainingContext) -> LinearModel | None:
    """Fit the linear models that pick clauses during training, one without each fold.

    So a row's own label never picks its clauses. Nor does any validation row's label: it would reach the
    transformer through the clauses of similar training rows, and flatter the validation score.
    """
    is_training = context.sample.parts == TRAIN
    rows = context.sample.select(is_training, context.engine)
    task = context.task
    training = LinearTraining(
        rows, int(is_training.sum()), context.rows.columns, len(task.labels), task.targets
    )
    return training.run(SILENT, with_fold_models=True).fold_models


def plan_view(
    context: TrainingContext, stage: TransformerStage, rows: Mask, margins: Floats, lengths: Ints
) -> InputView:
    """Choose the view's method and length on `rows`. `margins` and `lengths` cover the whole sample."""
    hard = context.sample.at_most(_MEASURED_ROWS, rows & (margins < hard_threshold(margins[rows])))
    candidates = view_lengths(stage.encoder.max_length)
    if stage.guide is None or not hard.any():  # every token then counts alike
        kept = np.minimum(1, np.array(candidates) / lengths[hard if hard.any() else rows, None])
    else:
        measure = partial(_evidence_kept, stage, candidates, context.rows.columns)
        tables = context.sample.select(hard, context.engine).apply(measure).tables()
        kept = arrow.matrix(pa.concat_tables(tables)["kept"])
    evidence_kept = dict(zip(candidates, kept.mean(axis=0).tolist(), strict=True))
    length = best_view_length(evidence_kept, margins[rows], lengths[rows], context.plan.choices.budget)
    return InputView("head-tail" if stage.guide is None else "evidence", length)


def _evidence_kept(
    stage: TransformerStage, candidates: list[int], columns: Columns, table: pa.Table
) -> pa.Table:
    """Return, for each row and view length, the share of the row's evidence that its best clauses hold."""
    assert stage.guide is not None
    batch = TextBatch.in_training(table, columns)
    tokens = stage.tokenizer.tokenize(*batch.sources)
    scores = evidence_scores(stage.guide, tokens, batch.folds)
    row_lengths = np.diff(tokens.row_bounds)
    token_rows = np.repeat(np.arange(len(batch)), row_lengths)
    totals = np.bincount(token_rows, scores, len(batch))
    shares = np.ones((len(batch), len(candidates)), np.float32)
    for number, length in enumerate(candidates):
        room = length - stage.tokenizer.template(batch.texts_per_row).size
        if (is_cut := (row_lengths > room) & (totals > 0)).any():
            kept = np.bincount(token_rows, scores * tokens_of_best_clauses(tokens, scores, room), len(batch))
            shares[is_cut, number] = (kept[is_cut] / totals[is_cut]).clip(0, 1)
    return pa.table({"kept": arrow.rows_of(shares)})
