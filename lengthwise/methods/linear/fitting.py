"""Fitting the linear model to any number of rows, in bounded memory.

It is logistic regression by a few passes of AdaGrad. Each fold's model is fitted in the same way as the final
one, without that fold's rows, and gives them their held-out logits.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.scratch import scratch_array, scratch_folder
from lengthwise.methods.linear.featuriser import FOLDS, Floats
from lengthwise.methods.linear.learner import Learner, LinearSettings
from lengthwise.methods.linear.model import LinearModel, class_logits, text_folds
from lengthwise.methods.linear.spool import MOST_CLASSES, FeatureRows, Spool
from lengthwise.methods.linear.tuning import SAMPLE_ROWS, choose_settings
from lengthwise.methods.utf8 import utf8_sides

__all__ = ["MOST_CLASSES", "FeatureRows", "Fitted", "fit_linear", "fit_texts"]

_MOST_LOGITS_IN_MEMORY = 1 << 26
_BATCH_ROWS = 2000


@dataclass(frozen=True)
class Fitted:
    model: LinearModel
    fold_models: LinearModel | None  # they score a training row as if it were new
    held_out_logits: Floats  # row by class, each from the model of the row's fold


def fit_linear(
    batches: Iterable[FeatureRows],
    classes: int,
    settings: LinearSettings,
    *,
    class_weights: Floats | None = None,
    with_fold_models: bool = False,
    progress: Progress = SILENT,
    threads: int = 1,
) -> Fitted:
    """The result depends on the rows and their order, and not on the batching or the threads.

    `classes` is their number, or 0 to take it from the targets. Several labels take no class weights.
    The logits are not calibrated.
    """
    with scratch_folder() as scratch:
        spool = Spool(batches, classes, scratch)
        learner = Learner(spool, class_weights)
        held_out = _zeros((len(spool.folds), learner.score_count))
        progress.step("Fitting the linear model", (FOLDS + 1) * settings.passes * spool.block_count, "steps")
        left_out = [*range(FOLDS), None]
        kept: list[int | None] = left_out if with_fold_models else [None]
        weights = np.empty((len(kept), len(spool.rarities), learner.score_count), np.float32)
        intercepts = np.empty((len(kept), learner.score_count), np.float32)

        def fit(fold: int | None) -> None:
            found = learner.fit(settings, fold, held_out, progress)
            if fold in kept:
                weights[kept.index(fold)], intercepts[kept.index(fold)] = found

        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if threads > 1 else map)(fit, left_out))

    def model_of(models: slice) -> LinearModel:
        arrays = spool.features, weights[models], intercepts[models], learner.rarities(settings)
        return LinearModel(*arrays, settings.featuriser, spool.several_labels)

    return Fitted(
        model_of(slice(-1, None)),
        model_of(slice(FOLDS)) if with_fold_models else None,
        class_logits(held_out, spool.several_labels),
    )


def _zeros(shape: tuple[int, int]) -> Floats:
    if shape[0] * shape[1] <= _MOST_LOGITS_IN_MEMORY:
        return np.zeros(shape, np.float32)
    return scratch_array(shape, np.float32)


def fit_texts(
    texts: Sequence[str | None], pairs: Sequence[str | None] | None, labels: Sequence[str]
) -> Fitted:
    """Choose the settings and fit, with fold models. Classes are numbered as they first occur."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    classes, weights = (
        np.array([numbers[label] for label in labels], np.int32),
        np.ones(len(texts), np.float32),
    )
    first, second = utf8_sides(texts, pairs)
    folds = text_folds(first, second)

    sample = np.sort(np.random.default_rng(0).permutation(len(texts))[:SAMPLE_ROWS])
    sides = first.take(sample), second and second.take(sample)
    settings = choose_settings(
        *sides, classes[sample], len(numbers), folds[sample], weights[sample], len(texts)
    )

    def batch(rows: np.ndarray) -> FeatureRows:
        features = settings.featuriser.features(first.take(rows), second and second.take(rows))
        return FeatureRows(*features, classes[rows], folds[rows], weights[rows])

    batches = map(batch, np.split(np.arange(len(texts)), range(_BATCH_ROWS, len(texts), _BATCH_ROWS)))
    return fit_linear(batches, len(numbers), settings, with_fold_models=True)
