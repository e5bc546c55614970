"""Fitting the linear model to any number of rows, in bounded memory.

It is logistic regression of each class against the rest, on features scaled by their naive Bayes log-ratio.
The rows' features lie in a scratch folder, and Newton's method passes over them block by block. The model of
all rows and those of the folds are columns of one matrix, so that one pass serves them all.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.methods.classifying.calibration import TrainingObjective, calibrate
from lengthwise.methods.linear.levelling import levelling
from lengthwise.methods.linear.model import (
    FOLDS,
    Floats,
    LinearModel,
    class_logits,
    places_of,
    row_scales,
    text_folds,
)
from lengthwise.methods.linear.terms import FEATURE_BITS, in_batches
from lengthwise.methods.tokens import Ints, Mask, bounds_of

MOST_CLASSES = 1000

_C = 100
_LEAST_SCALE = 0.15
_MANY_ROWS = 8000  # among so many a feature must be in three rows, and else in two
_MOST_FEATURES, _MOST_WEIGHTS = 1 << 21, 1 << 24  # of one model
_WORKING_WEIGHTS = 1 << 23  # fitted at a time
_BLOCK_FEATURES = 1 << 23
_NEWTON_STEPS, _INNER_STEPS, _INNER_TOLERANCE = 12, 12, 0.1
_LEAST_PROGRESS = 0.003  # of a step, as a share of the loss shed so far
_USUAL_CURVATURE = 0.03  # of one row's loss
_CALIBRATION_SCORES = 1 << 20


@dataclass(frozen=True)
class FeatureRows:
    """A batch of training rows, as workers make it."""

    bounds: Ints  # of `Terms.features`
    features: Ints
    classes: Ints
    folds: Ints
    weights: Floats
    added: Mask | None = None  # generated or copied rows, which have no say in the calibration


@dataclass(frozen=True)
class Fitted:
    model: LinearModel
    fold_models: LinearModel  # they score a training row as if it were new


def fit_linear(
    batches: Iterable[FeatureRows], goal: TrainingObjective | None, progress: Progress = SILENT
) -> Fitted:
    """The models are calibrated. They depend on the rows and their order, not on the batching."""
    with tempfile.TemporaryDirectory(prefix="lengthwise-linear-") as scratch:
        rows = _Rows(batches, Path(scratch))
        goal = goal or TrainingObjective.of(np.bincount(rows.classes).tolist(), "auto", None)
        classes = len(goal.class_rows)
        scored = np.array([1]) if classes == 2 else np.arange(classes)
        size = len(rows.features) + 1
        together = int(np.clip(_WORKING_WEIGHTS // (size * (FOLDS + 1)), 1, 4))
        groups = np.array_split(np.arange(len(scored)), -(-len(scored) // together))
        progress.step("Fitting the linear model", len(groups) * _NEWTON_STEPS, "steps")
        weights = np.empty((FOLDS + 1, size, len(scored)), np.float32)
        # Of these rows, each is scored by the model that never saw it.
        real = np.flatnonzero(~rows.added)
        sample = np.sort(np.random.default_rng(0).permutation(real)[: _CALIBRATION_SCORES // classes])
        scores = np.empty((len(sample), len(scored)), np.float32)
        for group in groups:
            problem = _Regressions(rows, scored[group], goal)
            found = problem.solve(progress.advance)
            weights[:, :, group] = found.reshape(size, FOLDS + 1, -1).swapaxes(0, 1)
            own = problem.scores[sample].reshape(len(sample), FOLDS + 1, -1)
            scores[:, group] = own[np.arange(len(sample)), rows.folds[sample]]
        logits, judged = class_logits(scores), (rows.classes[sample], goal, rows.weights[sample])
        sizes = np.sqrt(rows.counts[sample])  # what a weight of 1 on every feature would score
        level = levelling(logits, sizes, *judged)
        fitted = calibrate([logits + level[0] + np.outer(sizes, level[1])], *judged)

    weights *= fitted.scales[0]
    level = fitted.scales[0] * level + [fitted.offsets, np.zeros(classes)]
    offsets, each_feature = np.diff(level) if classes == 2 else level
    intercepts = (weights[:, 0] + offsets).astype(np.float32)
    weights[:, 0] = 0
    weights += each_feature
    return Fitted(
        LinearModel(rows.features, weights[FOLDS:], intercepts[FOLDS:]),
        LinearModel(rows.features, weights[:FOLDS], intercepts[:FOLDS]),
    )


def fit_texts(
    texts: Sequence[str | None], pairs: Sequence[str | None] | None, labels: Sequence[str]
) -> Fitted:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    classes, folds = np.array([numbers[label] for label in labels], np.int32), text_folds(texts, pairs)
    weights = np.ones(len(texts), np.float32)
    batches = in_batches(texts, pairs) if texts else ()
    return fit_linear(
        (FeatureRows(*terms.features(), classes[own], folds[own], weights[own]) for own, terms in batches),
        None,
    )


class _Rows:
    """All rows as blocks of a sparse matrix on disk. Its first column, of ones, is for the intercept."""

    def __init__(self, batches: Iterable[FeatureRows], scratch: Path) -> None:
        self.scratch = scratch
        holding, per_row = np.zeros(1 << FEATURE_BITS, np.int32), []
        with (scratch / "features").open("w+b") as spool:
            for batch in batches:
                np.add.at(holding, batch.features, np.int32(1))
                batch.features.astype(np.int32).tofile(spool)
                added = np.zeros(len(batch.classes), bool) if batch.added is None else batch.added
                per_row.append((np.diff(batch.bounds), batch.classes, batch.folds, batch.weights, added))
            if not per_row:
                raise UsageError("There are no rows to fit on.")
            self.counts, self.classes, self.folds, self.weights, self.added = map(
                np.concatenate, zip(*per_row, strict=True)
            )
            if not 2 <= (classes := int(self.classes.max()) + 1) <= MOST_CLASSES:
                raise UsageError(
                    f"The linear model needs 2 to {MOST_CLASSES:,} classes, and these rows have {classes:,}. "
                    "Check which column is the label."
                )
            most_features = min(_MOST_FEATURES, _MOST_WEIGHTS // classes)
            common = np.flatnonzero(holding >= 2 + (len(self.counts) >= _MANY_ROWS))
            # The commonest first, where they stay in the processor's cache.
            self.features = common[np.argsort(-holding[common], kind="stable")[:most_features]].astype(
                np.int32
            )
            places, bounds = (
                places_of(self.features),
                bounds_of(self.counts + 32),
            )  # a row has arrays of its own too
            edges = np.unique(
                [*np.searchsorted(bounds, range(0, bounds[-1], _BLOCK_FEATURES)), len(self.counts)]
            )
            self.stretches = [slice(*edge) for edge in pairwise(edges.tolist())]
            self.squares = np.zeros(len(self.features) + 1, np.float32)  # of each column, summed
            spool.seek(0)
            for number, own in enumerate(self.stretches):
                self._write(
                    number, self.counts[own], places[np.fromfile(spool, np.int32, self.counts[own].sum())]
                )
        (scratch / "features").unlink()

    def _write(self, number: int, counts: Ints, places: Ints) -> None:
        starts = bounds_of(counts)[:-1]
        values = np.insert(np.repeat(row_scales(counts), counts) * (places > 0), starts, 1)
        block = csr_array((values, np.insert(places, starts, 0), bounds_of(counts + 1).astype(np.int32)))
        block.eliminate_zeros()
        self.squares += np.bincount(block.indices, block.data**2, len(self.squares))
        for part in ("data", "indices", "indptr"):
            np.save(self.scratch / f"{number}-{part}", getattr(block, part))

    def blocks(self) -> Iterator[tuple[slice, Any]]:
        for number, own in enumerate(self.stretches):
            parts = [
                np.load(self.scratch / f"{number}-{part}.npy", "r") for part in ("data", "indices", "indptr")
            ]
            yield own, csr_array(tuple(parts), (own.stop - own.start, len(self.features) + 1))

    def zeros(self, name: str, columns: int) -> Floats:
        return np.memmap(self.scratch / name, np.float32, "w+", shape=(len(self.classes), columns))


class _Regressions:
    """Independent regressions, one a column: for each fold left out and then none, each of some classes."""

    def __init__(self, rows: _Rows, classes: Ints, goal: TrainingObjective) -> None:
        self.rows, self.class_weights = rows, goal.class_weights.astype(np.float32)
        self.classes = np.tile(classes, FOLDS + 1)
        self.left_out = np.repeat(np.arange(FOLDS + 1), len(classes))
        self.scores, self.curvatures, self.moves = (
            rows.zeros(name, len(self.classes)) for name in ("scores", "curvatures", "moves")
        )
        self.scales = self._naive_bayes_scales()
        # Common features curve the loss far more than rare ones, which would slow conjugate gradients.
        self.damping = 1 / (1 / _C + _USUAL_CURVATURE * rows.squares[:, None] * self.scales**2)

    def _targets(self, own: slice, by_class: bool = True) -> tuple[Floats, Floats]:
        """For each row and regression: whether the row is of its class, and what it weighs."""
        classes, weights = self.rows.classes[own], self.rows.weights[own]
        weights = weights * self.class_weights[classes] if by_class else weights
        inside = (classes[:, None] == self.classes).astype(np.float32)
        return inside, (self.rows.folds[own, None] != self.left_out) * weights[:, None]

    def _naive_bayes_scales(self) -> Floats:
        inner, outer = np.zeros((2, len(self.rows.features) + 1, len(self.classes)), np.float32)
        for own, block in self.rows.blocks():
            inside, weights = self._targets(own, by_class=False)
            block.data = np.ones_like(block.data)
            inner += block.T @ (weights * inside)
            outer += block.T @ (weights * (1 - inside))
        # Smoothing in proportion to each side's size keeps a rare feature neutral when a class is small.
        share = (_sums(inner) + 1) / (_sums(inner) + _sums(outer) + 2)
        smoothing = np.sqrt(2 / np.minimum(share, 1 - share))
        scales = (
            np.abs(np.log((inner / share + smoothing) / (outer / (1 - share) + smoothing))) + _LEAST_SCALE
        )
        scales[0] = 1
        return scales

    def solve(self, advance: Callable[[int], None]) -> Floats:
        """The weights, by place and regression."""
        weights, gained = np.zeros_like(self.scales), np.zeros(len(self.classes))
        for done in range(_NEWTON_STEPS):
            direction = self._newton_direction(self._gradient(weights))
            lengths, gains = self._move(weights, direction)
            weights += direction * lengths
            gained += gains
            if (gains <= _LEAST_PROGRESS * gained).all():
                advance(_NEWTON_STEPS - done)
                break
            advance(1)
        return weights * self.scales

    def _gradient(self, weights: Floats) -> Floats:
        total = np.zeros_like(weights)
        for own, block in self.rows.blocks():
            inside, row_weights = self._targets(own)
            probabilities = expit(self.scores[own])
            self.curvatures[own] = row_weights * probabilities * (1 - probabilities)
            total += block.T @ (row_weights * (probabilities - inside))
        return total * self.scales + weights / _C

    def _newton_direction(self, gradient: Floats) -> Floats:
        """By conjugate gradients. `moves` is left holding what the direction adds to each score."""
        direction, residual = np.zeros_like(gradient), -gradient
        search = residual * self.damping
        size = _dots(residual, search)
        enough = size * _INNER_TOLERANCE
        for _ in range(_INNER_STEPS):
            scaled, curved = search * self.scales, np.zeros_like(search)
            for own, block in self.rows.blocks():
                curved += block.T @ (self.curvatures[own] * (block @ scaled))
            curved *= self.scales
            curved += search / _C
            step = _ratio(size, _dots(search, curved))
            direction += step * search
            residual -= step * curved
            damped = residual * self.damping
            size, before = _dots(residual, damped), size
            if (size <= enough).all():
                break
            search *= _ratio(size, before)
            search += damped
        scaled = direction * self.scales
        for own, block in self.rows.blocks():
            self.moves[own] = block @ scaled
        return direction

    def _move(self, weights: Floats, direction: Floats) -> tuple[Floats, Floats]:
        """Move the scores by the best of a few lengths of step. Gives the lengths and the falls in loss."""
        lengths = np.array([0, 1 / 16, 1 / 4, 1 / 2, 1, 1.5], np.float32)[:, None]
        losses = (lengths * _dots(weights, direction) + lengths**2 / 2 * _dots(direction, direction)) / _C
        losses = losses.astype(np.float64)
        for own in self.rows.stretches:
            inside, row_weights = self._targets(own)
            for number, length in enumerate(lengths):
                wrongness = (self.scores[own] + length * self.moves[own]) * (1 - 2 * inside)
                losses[number] += (row_weights * np.logaddexp(0, wrongness)).sum(axis=0, dtype=np.float64)
        best = lengths[losses.argmin(axis=0), 0]
        for own in self.rows.stretches:
            self.scores[own] += best * self.moves[own]
        return best, losses[0] - losses.min(axis=0)


def _sums(columns: Floats) -> Floats:
    return columns.sum(axis=0, dtype=np.float64).astype(np.float32)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
