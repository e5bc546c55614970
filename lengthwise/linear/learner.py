"""Fitting one model to spooled rows, with or without one of their folds."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from lengthwise.core.arrays import Mask
from lengthwise.core.progress import SILENT, Progress
from lengthwise.linear import descent
from lengthwise.linear.constants import Floats
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.folds import FOLDS
from lengthwise.linear.spool import Spool


@dataclass(frozen=True)
class LinearSettings:
    featuriser: Featuriser = Featuriser()  # noqa: RUF009
    use_idf: bool = False  # whether features are weighted by their inverse document frequency (IDF)
    ratio_power: float = 2  # steps are scaled by this power of a feature's naive Bayes log-ratio
    rate: float = 1  # the learning rate
    initial_accumulator: float = 0.01  # AdaGrad's initial sum of squared gradients
    passes: int = 2

    def summary(self) -> dict[str, Any]:
        summary = asdict(self)
        summary["by_rarity"] = summary.pop("use_idf")  # its key in JSON results
        return summary.pop("featuriser") | summary


class LinearLearner:
    """Fits logistic or least-squares regression by AdaGrad to the rows of a `Spool`."""

    def __init__(
        self, spool: Spool, class_weights: Floats | None = None, one_way_folds: bool = False
    ) -> None:
        """Prepare the targets and the sample weights.

        For multi-label data, a label's class weight scales its loss on the rows that have it.

        With `one_way_folds`, a fold's model learns from only two other folds, whose models don't learn from
        it. So no two rows are each scored by a model that has seen the other's label.
        """
        self.spool, self._one_way_folds = spool, one_way_folds
        self.score_count = 1 if spool.classes == 2 and not spool.multi_label else spool.classes
        rows = len(spool.folds)
        self._row_weights = weights = _with_mean_one(spool.weights)
        self._label_weights = np.ones(spool.classes, np.float32)
        self._values = (spool.targets if spool.is_regression else np.zeros(0)).astype(np.float32)
        if spool.is_regression:  # the naive Bayes log-ratios compare the rows above the mean with those below
            self._classes, self._labels = (spool.targets > 0).astype(np.int32), np.zeros((rows, 0), bool)
        elif spool.multi_label:
            self._classes, self._labels = np.zeros(rows, np.int32), np.array(spool.targets, bool, order="C")
            if class_weights is not None:
                self._label_weights[:] = class_weights
        else:
            self._classes, self._labels = spool.targets.astype(np.int32), np.zeros((rows, 0), bool)
            if class_weights is not None:
                weights = _with_mean_one(weights * np.asarray(class_weights)[self._classes])
        self._weights = weights
        self._counts: Floats | None = None
        self._ratios: dict[int | None, Floats] = {}

    def idf(self, settings: LinearSettings) -> Floats:
        return self.spool.idf if settings.use_idf else np.ones_like(self.spool.idf)

    def fit(
        self, settings: LinearSettings, fold: int | None, held_out: Floats, progress: Progress = SILENT
    ) -> tuple[Floats, Floats]:
        """Fit without the rows of `fold`, and return the weights and intercepts.

        The scores of that fold's rows are written to `held_out`. With `fold=None`, all rows are used.
        """
        spool, idf = self.spool, self.idf(settings)
        is_used = self._training_rows(fold)
        table = np.zeros((len(idf), descent.table_width(self.score_count)), np.float32)
        # A stored weight includes its feature's IDF, which these two columns allow for.
        table[:, descent.SQUARES], scales = settings.initial_accumulator / idf**2, idf
        if settings.ratio_power and not spool.multi_label:
            scales = scales * self._log_ratios(fold) ** settings.ratio_power
        table[:, descent.SCALE] = scales
        intercepts, squares = self._log_priors(is_used), np.ones(1, np.float32)

        random = np.random.default_rng(FOLDS if fold is None else fold)
        targets = (self._classes, self._labels, self._values, self._weights, self._label_weights)
        steps, done = settings.passes * int(is_used.sum()), 0
        for _ in range(settings.passes):
            for number in random.permutation(spool.block_count):
                block = spool.block(number, settings.use_idf)
                chosen = random.permutation(np.flatnonzero(is_used[block.rows]))
                # The rate decays to 0 over the last half, so that the last rows don't sway the model.
                left = 1 - (done + np.arange(len(chosen))) / max(steps, 1)
                rates = (settings.rate * np.minimum(2 * left, 1)).astype(np.float32)
                descent.descend(block, chosen, rates, targets, table, intercepts, squares)
                done += len(chosen)
                progress.advance(1)
        for number in range(0 if fold is None else spool.block_count):
            block = spool.block(number, settings.use_idf)
            chosen = np.flatnonzero(spool.folds[block.rows] == fold)
            descent.write_scores(block, chosen, table, intercepts, held_out)
        return table[:, : self.score_count], intercepts

    def _training_rows(self, fold: int | None) -> Mask:
        folds = self.spool.folds
        if fold is None:
            return np.ones(len(folds), bool)
        return np.isin((fold - folds) % FOLDS, (1, 2)) if self._one_way_folds else folds != fold

    def _log_priors(self, is_used: np.ndarray) -> Floats:
        weights = self._weights * is_used
        if self.spool.is_regression:
            return np.array([weights @ self._values / (weights.sum() + 1)], np.float32)
        if self.spool.multi_label:
            totals = np.array([weights[column].sum() for column in self._labels.T])
            odds = (totals + 0.5) / (np.maximum(weights.sum() - totals, 0) + 0.5)
            return np.log(odds * self._label_weights).astype(np.float32)
        logs = np.log(np.bincount(self._classes, weights, self.spool.classes) + 0.5)
        return (np.diff(logs) if self.score_count == 1 else logs - logs.mean()).astype(np.float32)

    def _log_ratios(self, fold: int | None) -> Floats:
        if fold not in self._ratios:
            if self._counts is None:
                self._counts = self._counts_by_class(np.ones(len(self._classes), bool))
            is_left_out = ~self._training_rows(fold)
            sizes = self._row_weights * self.spool.sizes * ~is_left_out
            ratios = np.empty(len(self._counts), np.float32)
            totals = np.bincount(self._classes, sizes, self._counts.shape[1])
            descent.log_ratios(self._counts, self._counts_by_class(is_left_out), totals, ratios)
            self._ratios[fold] = ratios
        return self._ratios[fold]

    def _counts_by_class(self, is_counted: np.ndarray) -> Floats:
        counts = np.zeros((len(self.spool.idf), max(self.spool.classes, 2)), np.float32)
        for number in range(self.spool.block_count):
            block = self.spool.block(number, False)
            chosen = np.flatnonzero(is_counted[block.rows])
            descent.count_by_class(block, chosen, self._classes, self._row_weights, counts)
        return counts


def _with_mean_one(weights: Floats) -> Floats:
    return (weights / max(weights.mean(dtype=np.float64), 1e-30)).astype(np.float32)
