"""Measuring what a length bias costs, and which remedy does best, by cross-validating the linear model.

A remedy's score is the geometric mean (G-mean) of the recalls of every class in every band of lengths, in
which a class weighs as much as its share of the rows. It is near the accuracy on unbiased rows, and lower as
far as the mistakes gather in some of those groups.

A transformer sees a text's length, and so leans on it more than the linear model does. To stand in for one,
the linear model is also given what length says of the class in the rows that it was trained on. And since a
transformer learns meaning only from the rows that length doesn't explain, the words count for less if there
are few such rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.progress import Progress
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Shares, bin_ends
from lengthwise.length_bias.lengths.matching import ENOUGH_ROWS
from lengthwise.length_bias.remedies.plan import RemedyPlan
from lengthwise.length_bias.remedies.probes import ProbedRows
from lengthwise.length_bias.remedies.remedy import LabelledBatch, TextInputs, load_remedy
from lengthwise.linear.fitting import train_linear
from lengthwise.linear.folds import text_folds
from lengthwise.linear.rows import TextRows
from lengthwise.linear.tuning import LinearSettings, tune
from lengthwise.networks.tokenizer import row_lengths
from lengthwise.text.utf8 import Utf8Texts

Estimate = tuple[float, float]  # a figure and its standard error

_PROBE_ERROR = 0.02  # in a gain that rests on probes, which only resemble real rows
_BATCH_ROWS = 256
_LENGTH_BINS = 8  # that the stand-in for a transformer tells apart
_SMOOTHING = 0.01  # of a bin's mean share, added to each class's
_LOGIT_SCALES = np.geomspace(1 / 4, 8, 31).tolist()


@dataclass(frozen=True)
class Trial:
    method: str
    score: float  # of the linear model that also sees length; the other figures are without that
    standard_error: float  # of the score
    accuracy: float  # on the rows as they are, with all classes counting alike
    gap_accuracy: float  # this and the next include the probes
    reverse_accuracy: float | None
    with_linear_weights: bool = False
    probes: int = 0  # among the rows that it was tested on


def try_remedies(
    plan: RemedyPlan, sample: LabelledBatch, methods: Sequence[str], class_sizes: Ints, progress: Progress
) -> list[Trial]:
    """The plan's histogram is that of the sample, whose texts all differ. Each method must leave rows.

    `class_sizes` are those of the whole input.
    """
    progress.step("Trying remedies on held-out rows", len(methods), "remedies")
    validation, trials = _CrossValidation.of(plan, sample, class_sizes), []
    for method in methods:
        trials.append(validation.trial_of_ends() if method == "ends" else validation.trial(method)[0])
        progress.advance(1)
    return trials


def best_of(trials: Sequence[Trial]) -> Trial:
    """Keep the first trial, which is no fix, if it scores best, or is only a little behind on probes.

    The remedies follow in order of preference. Give the first that is as good as the best, within chance.
    """
    best = max(trials, key=lambda trial: trial.score)
    leads = [_sure_lead((best.score, best.standard_error), (t.score, t.standard_error)) for t in trials]
    if best is trials[0] or (best.probes and leads[0] <= _PROBE_ERROR):
        return trials[0]
    return next(trial for trial, lead in zip(trials[1:], leads[1:], strict=True) if lead <= 0)


def _sure_lead(first: Estimate, second: Estimate) -> float:
    """Give the difference, less its standard error."""
    return first[0] - second[0] - math.hypot(first[1], second[1])


@dataclass(frozen=True)
class _CrossValidation:
    plan: RemedyPlan
    sample: LabelledBatch
    class_sizes: Ints
    folds: Ints
    settings: LinearSettings
    probed: ProbedRows  # the arrays below go by these rows
    y_true: Ints
    is_gap: Mask

    @classmethod
    def of(cls, plan: RemedyPlan, sample: LabelledBatch, class_sizes: Ints) -> Self:
        sides, labels = _utf8(sample.rows), plan.histogram.labels
        folds = text_folds(*sides)
        settings = tune(TextRows(*sides, sample.classes, len(labels), folds, np.ones(len(folds), np.float32)))
        probed = ProbedRows.of(sample, plan.histogram, folds)
        y_true = sample.classes[probed.sources]
        is_gap = LengthClassifier.fit(plan.histogram).is_right([labels[at] for at in y_true], probed.lengths)
        return cls(plan, sample, class_sizes, folds, settings, probed, y_true, is_gap)

    def trial_of_ends(self) -> Trial:
        """Its weights are for a long text's wording, which a probe keeps when it is cut.

        So only real rows can show what the weights do. They are left out if there are enough such rows,
        and if they don't clearly help the worst group.
        """
        weighted, worst_if_weighted = self.trial("ends", with_linear_weights=True)
        reverse_rows = np.bincount(self.sample.classes, ~self.is_gap[: len(self.folds)])
        if (reverse_rows[self.plan.histogram.shortest_first[1:]] < MIN_ROWS).any():
            return weighted
        unweighted, worst = self.trial("ends")
        return weighted if _sure_lead(worst_if_weighted, worst) > 0 else unweighted

    def trial(self, method: str, with_linear_weights: bool = False) -> tuple[Trial, Estimate]:
        """Also give the accuracy of the worst group, which is one class's real gap rows or reverse rows."""
        plan, sample = replace(self.plan, remedy=method, adds_linear_weights=with_linear_weights), self.sample
        assert sample.lengths is not None
        made = sample.in_parts(_BATCH_ROWS, load_remedy(plan, None))
        rows, sources = [row.text_inputs for row in made], np.array([row.source for row in made])
        weights = np.array([row.weight for row in made], np.float32)
        logits = self._held_out_logits(rows, sources, weights)

        lengths = _lengths(plan, rows) if plan.kind.rewrites else sample.lengths[sources]
        y, ones, real = sample.classes[sources], np.ones(len(made)), slice(len(self.folds))
        by_length = self._length_logits(lengths, y, weights if plan.kind.adds_weights else ones)
        scale = _calibrating_scale(logits[real], sample.classes) * self._meaning_learnt(lengths, y)
        with_length = scale * logits + by_length

        is_right, is_gap = logits.argmax(axis=1) == self.y_true, self.is_gap
        is_sizeable = plan.histogram.rows >= MIN_ROWS
        is_right_with_length = with_length.argmax(axis=1) == self.y_true
        recalls = np.bincount(sample.classes, is_right[real]) / plan.histogram.rows
        trial = Trial(
            method,
            *_g_mean(self.y_true, self.probed.bands, is_right_with_length, self.class_sizes * is_sizeable),
            accuracy=float(recalls[is_sizeable].mean()),
            gap_accuracy=float(is_right[is_gap].mean()),
            reverse_accuracy=None if is_gap.all() else float(is_right[~is_gap].mean()),
            with_linear_weights=with_linear_weights,
            probes=len(self.y_true) - len(self.folds),
        )
        return trial, _worst_recall(2 * sample.classes + is_gap[real], is_right[real])

    def _held_out_logits(self, rows: Sequence[TextInputs], sources: Ints, weights: np.ndarray) -> np.ndarray:
        """Train on a remedy's rows, and score the probed ones. Classes weigh alike, as in the measure."""
        y, classes = self.sample.classes[sources], len(self.plan.histogram.labels)
        fitted = train_linear(
            TextRows(*_utf8(rows), y, classes, self.folds[sources], weights),
            self.settings,
            class_weights=1 / np.bincount(y, weights, classes).clip(MIN_ROWS),
            with_fold_models=True,
        )
        assert fitted.fold_models is not None
        return fitted.fold_models.logits(*_utf8(self.probed.rows), self.folds[self.probed.sources])

    def _length_logits(self, lengths: Ints, y: Ints, weights: np.ndarray) -> Shares:
        """Give the log-likelihood of each probed row's length in each class of these training rows."""
        edges, shares = self._shares_by_length(lengths, y, weights)
        smoothed = shares + _SMOOTHING * shares.mean(axis=1, keepdims=True)
        return np.log(smoothed)[edges.searchsorted(self.probed.lengths)]

    def _meaning_learnt(self, lengths: Ints, y: Ints) -> float:
        """Give the rows in which the classes' lengths overlap, as a share of those that fine-tuning needs."""
        shares = self._shares_by_length(lengths, y, np.ones(len(y)))[1]
        classes = shares.any(axis=0).sum()
        overlap = (classes - shares.max(axis=1).sum()) / max(classes - 1, 1)
        rows = self.class_sizes.sum() * len(y) / len(self.folds)
        return min(1.0, float(overlap * rows / min(rows, ENOUGH_ROWS)))

    def _shares_by_length(self, lengths: Ints, y: Ints, weights: np.ndarray) -> tuple[Ints, Shares]:
        """Give bins' edges, and each class's share in each. Lengths past the model's limit are alike."""
        weights = weights / np.bincount(y, weights)[y]
        distinct, indices = np.unique(np.minimum(lengths, self.plan.tokenizer.limit), return_inverse=True)
        edges = distinct[bin_ends(np.bincount(indices, weights), _LENGTH_BINS)][:-1]
        shares = np.zeros((len(edges) + 1, len(self.class_sizes)))
        np.add.at(shares, (edges.searchsorted(lengths), y), weights)
        return edges, shares


def _calibrating_scale(logits: np.ndarray, y_true: Ints) -> float:
    """Find the factor that makes logits into log-probabilities, so that other evidence can be added."""
    logits = logits - logits.max(axis=1, keepdims=True)
    of_truth, weights = logits[np.arange(len(y_true)), y_true], 1 / np.bincount(y_true)[y_true]

    def log_loss(scale: float) -> float:
        return float(weights @ (np.log(np.exp(scale * logits).sum(axis=1)) - scale * of_truth))

    return min(_LOGIT_SCALES, key=log_loss)


def _g_mean(y_true: Ints, bands: Ints, is_right: Mask, class_weights: Ints) -> Estimate:
    """Each group gets half a right and half a wrong answer more, so that one small group can't make it 0."""
    groups, indices, sizes = np.unique([y_true, bands], axis=1, return_inverse=True, return_counts=True)
    recalls = (np.bincount(indices.ravel(), is_right) + 0.5) / (sizes + 1)
    weights = class_weights[groups[0]] / class_weights[groups[0]].sum()
    mean = float(np.exp(weights @ np.log(recalls)))
    return mean, mean * float(np.sqrt(weights**2 @ ((1 - recalls) / (recalls * sizes))))


def _worst_recall(groups: Ints, is_right: Mask) -> Estimate:
    sizes = np.bincount(groups)
    judged = sizes >= min(MIN_ROWS, sizes.max())
    recalls = np.bincount(groups, is_right)[judged] / sizes[judged]
    return min(zip(recalls.tolist(), np.sqrt(recalls * (1 - recalls) / sizes[judged]).tolist(), strict=True))


def _lengths(plan: RemedyPlan, rows: Sequence[TextInputs]) -> Ints:
    texts, *pairs = zip(*rows, strict=True)
    return row_lengths(plan.tokenizer, texts, pairs[0] if pairs else None)


def _utf8(rows: Sequence[TextInputs]) -> tuple[Utf8Texts, Utf8Texts | None]:
    texts, *pairs = map(Utf8Texts.of, zip(*rows, strict=True))
    return texts, pairs[0] if pairs else None
