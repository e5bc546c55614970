"""Fitting the linear model to any number of rows, in bounded memory.

It is logistic or least-squares regression by a few passes of AdaGrad. Each fold's model is fitted in the same
way as the final one, without that fold's rows, and gives them their held-out logits.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.scratch import scratch_array, scratch_folder
from lengthwise.linear import tuning
from lengthwise.linear.constants import Floats
from lengthwise.linear.folds import FOLDS, text_folds
from lengthwise.linear.learner import LinearLearner, LinearSettings
from lengthwise.linear.model import LinearModel, class_logits
from lengthwise.linear.rows import TextRows, TrainingRows
from lengthwise.linear.spool import MAX_CLASSES, FeatureRows, Spool
from lengthwise.text.utf8 import utf8_inputs

__all__ = ["MAX_CLASSES", "FeatureRows", "LinearFit", "fit_linear", "fit_texts", "train_linear"]

_MAX_LOGITS_IN_MEMORY = 1 << 26


@dataclass(frozen=True)
class LinearFit:
    model: LinearModel
    fold_models: LinearModel | None  # each scores the training rows that it didn't see
    held_out_logits: Floats  # row by class, each from the model of the row's fold
    settings: LinearSettings


def train_linear(
    rows: TrainingRows,
    settings: LinearSettings | None = None,
    *,
    class_weights: Floats | None = None,
    with_fold_models: bool = False,
    one_way_folds: bool = False,
    progress: Progress = SILENT,
    threads: int = 1,
) -> LinearFit:
    """Choose the settings unless they are given, extract the rows' features, and fit.

    The other arguments are those of `fit_linear`.
    """
    if settings is None:
        progress.step("Choosing the linear model's features")
    start = settings or tuning.choose_features(rows)

    def batches() -> Iterator[FeatureRows]:
        for batch in rows.features(start.featuriser):
            yield batch
            progress.advance(len(batch.folds))

    progress.step("Extracting features", rows.count)
    return fit_linear(
        batches(),
        rows.classes,
        start,
        tune_optimiser=settings is None,
        class_weights=class_weights,
        with_fold_models=with_fold_models,
        one_way_folds=one_way_folds,
        progress=progress,
        threads=threads,
    )


def fit_linear(
    batches: Iterable[FeatureRows],
    classes: int,
    settings: LinearSettings,
    *,
    tune_optimiser: bool = False,
    class_weights: Floats | None = None,
    with_fold_models: bool = False,
    one_way_folds: bool = False,
    progress: Progress = SILENT,
    threads: int = 1,
) -> LinearFit:
    """Fit the final model and the fold models to batches of features.

    The result depends on the rows and their order, and not on the batching or the threads.

    `classes` is the number of classes, or 0 to take it from the targets. `LinearLearner` explains
    `class_weights` and `one_way_folds`. The logits are not calibrated.
    """
    with scratch_folder() as scratch:
        spool = Spool(batches, classes, scratch)
        learner = LinearLearner(spool, class_weights, one_way_folds)
        fit = partial(_fit_models, learner, with_fold_models, progress, threads)
        if not tune_optimiser:
            return fit(settings)
        progress.step("Tuning the linear model")
        fitted = fit(tuning.choose_optimiser(spool, settings))
        if not tuning.needs_search(spool, fitted.held_out_logits):
            return fitted
        del fitted  # frees its memory for the next fit
        progress.step("Tuning the linear model")
        return fit(tuning.search(spool, settings))


def _fit_models(
    learner: LinearLearner, with_fold_models: bool, progress: Progress, threads: int, settings: LinearSettings
) -> LinearFit:
    spool = learner.spool
    held_out = _zeros((len(spool.folds), learner.score_count))
    progress.step("Fitting the linear model", (FOLDS + 1) * settings.passes * spool.block_count, "steps")
    left_out = [*range(FOLDS), None]
    kept: list[int | None] = left_out if with_fold_models else [None]
    weights = np.empty((len(kept), len(spool.idf), learner.score_count), np.float32)
    intercepts = np.empty((len(kept), learner.score_count), np.float32)

    def fit(fold: int | None) -> None:
        parameters = learner.fit(settings, fold, held_out, progress)
        if fold in kept:
            weights[kept.index(fold)], intercepts[kept.index(fold)] = parameters

    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(fit, left_out))

    def model_of(models: slice) -> LinearModel:
        arrays = spool.features, weights[models], intercepts[models], learner.idf(settings)
        return LinearModel(*arrays, settings.featuriser, spool.has_independent_scores)

    return LinearFit(
        model_of(slice(-1, None)),
        model_of(slice(FOLDS)) if with_fold_models else None,
        class_logits(held_out, spool.has_independent_scores),
        settings,
    )


def _zeros(shape: tuple[int, int]) -> Floats:
    if shape[0] * shape[1] <= _MAX_LOGITS_IN_MEMORY:
        return np.zeros(shape, np.float32)
    return scratch_array(shape, np.float32)


def fit_texts(
    texts: Sequence[str | None],
    pairs: Sequence[str | None] | None,
    labels: Sequence[str],
    one_way_folds: bool = False,
) -> LinearFit:
    """Tune and fit on texts in memory, with fold models. Classes are numbered in order of appearance."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    targets = np.array([numbers[label] for label in labels], np.int32)
    text_inputs = utf8_inputs(texts, pairs)
    rows = TextRows(
        *text_inputs, targets, len(numbers), text_folds(*text_inputs), np.ones(len(texts), np.float32)
    )
    return train_linear(rows, with_fold_models=True, one_way_folds=one_way_folds)
