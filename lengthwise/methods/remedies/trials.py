"""Measuring what a length bias costs, and which remedy does best, by cross-validating the linear model.

Each class's gap rows are a group, and its reverse rows another. A model that leans on length has a poor
reverse group, and a remedy that destroys too much has poor groups all round.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lengthwise.core.progress import Progress
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.lengths.histogram import FEWEST_ROWS
from lengthwise.methods.linear.fitting import FeatureRows, fit_linear
from lengthwise.methods.linear.model import LinearModel, text_folds
from lengthwise.methods.linear.tuning import LinearSettings, choose_settings
from lengthwise.methods.remedies.cutting import cuttable_rows
from lengthwise.methods.remedies.plan import Plan
from lengthwise.methods.remedies.remedy import Batch, NewRow, load_remedy
from lengthwise.methods.tokens import Ints, Mask
from lengthwise.methods.utf8 import Utf8Texts

_WORST_SHARE = 1 / 4  # of the groups: one of two classes' four, and more than one hard class among many
_LEAST_GAIN = 0.02  # in the worst group, for which it is worth changing the rows
_BATCH_ROWS = 256


@dataclass(frozen=True)
class Trial:
    method: str
    accuracy: float  # on the rows as they are, with all classes counting alike
    gap_accuracy: float
    reverse_accuracy: float | None
    worst_group_accuracy: float
    standard_error: float  # of the worst group's accuracy
    with_linear_weights: bool = False


def try_remedies(plan: Plan, sample: Batch, methods: Sequence[str], progress: Progress) -> list[Trial]:
    """The plan's histogram is that of the sample, whose texts all differ. Each method must leave rows."""
    progress.step("Trying remedies on held-out rows", len(methods), "remedies")
    sides = _utf8([NewRow(at, row) for at, row in enumerate(sample.rows)])
    folds, classes = text_folds(*sides), len(plan.histogram.labels)
    weights = np.ones(len(folds), np.float32)
    settings = choose_settings(*sides, sample.classes, classes, folds, weights, len(folds))
    held_out, trials = _HeldOut.of(plan, sample, folds), []

    def tried(method: str, with_linear_weights: bool) -> Trial:
        remedy = load_remedy(replace(plan, remedy=method, adds_linear_weights=with_linear_weights), None)
        rows = sample.in_parts(_BATCH_ROWS, remedy)
        trial = held_out.judge(method, _fold_models(rows, sample.classes, folds, classes, settings))
        return replace(trial, with_linear_weights=with_linear_weights)

    for method in methods:
        if method != "ends":
            trials.append(tried(method, with_linear_weights=False))
        elif held_out.is_whole.all():
            trials.append(
                best_of([tried(method, with_linear_weights) for with_linear_weights in (False, True)])
            )
        else:  # rows that were cut keep a long text's wording, so they can't show what the weights are for
            trials.append(tried(method, with_linear_weights=True))
        progress.advance(1)
    return trials


def best_of(trials: Sequence[Trial]) -> Trial:
    """Choose by the worst group. The first trial is the plainest, and another must clearly beat it.

    A worst group is often small. Where chance could explain one trial's lead in it, accuracy decides.
    """

    def surely_gets(trial: Trial) -> float:
        return trial.worst_group_accuracy - trial.standard_error

    plainest, surest = trials[0], max(trials, key=surely_gets)
    if not _leads(surest, plainest, _LEAST_GAIN):
        return plainest
    as_good = [
        trial for trial in trials if _leads(trial, plainest, _LEAST_GAIN) and not _leads(surest, trial)
    ]
    return max(as_good, key=lambda trial: (trial.accuracy, surely_gets(trial)))


def _leads(trial: Trial, other: Trial, least: float = 0) -> bool:
    noise = math.hypot(trial.standard_error, other.standard_error)
    return trial.worst_group_accuracy - other.worst_group_accuracy > max(noise, least)


def _utf8(rows: Sequence[NewRow]) -> tuple[Utf8Texts, Utf8Texts | None]:
    texts, *pairs = map(Utf8Texts.of, zip(*(row.sides for row in rows), strict=True))
    return texts, pairs[0] if pairs else None


def _fold_models(
    rows: Sequence[NewRow], truths: Ints, folds: Ints, classes: int, settings: LinearSettings
) -> LinearModel:
    """The classes weigh alike, so that a rare class's groups aren't the worst for being rare."""
    sources, weights = [row.source for row in rows], np.array([row.weight for row in rows], np.float32)
    features = FeatureRows(
        *settings.featuriser.features(*_utf8(rows)), truths[sources], folds[sources], weights
    )
    class_weights = 1 / np.bincount(truths[sources], weights, classes).clip(FEWEST_ROWS)
    fitted = fit_linear([features], classes, settings, class_weights=class_weights, with_fold_models=True)
    assert fitted.fold_models is not None
    return fitted.fold_models


@dataclass(frozen=True)
class _HeldOut:
    """The sample's rows, and after them any that were cut to fill a reverse group."""

    sides: tuple[Utf8Texts, Utf8Texts | None]
    truths: Ints
    folds: Ints
    is_gap: Mask
    is_whole: Mask

    @classmethod
    def of(cls, plan: Plan, sample: Batch, folds: Ints) -> Self:
        """A long class without enough short rows gets some: the starts of its long ones."""
        assert sample.lengths is not None
        histogram, by_length = plan.histogram, LengthClassifier.fit(plan.histogram)
        is_gap = by_length.is_right([histogram.labels[number] for number in sample.classes], sample.lengths)
        lacks_reverse = np.bincount(sample.classes, ~is_gap) < FEWEST_ROWS
        lacks_reverse[histogram.shortest_first[0]] = False

        def starts(batch: Batch) -> list[NewRow]:
            rows = cuttable_rows(plan, batch, plan.tokenizer.tokenize(batch.texts, batch.pairs))
            return [
                batch.rewritten(at, row.side, row.between(0, row.edge_after(0, row.room)), "start")
                for at, row in enumerate(rows)
                if lacks_reverse[batch.classes[at]]
            ]

        cut = sample.in_parts(_BATCH_ROWS, starts) if lacks_reverse.any() else []
        rows = [*(NewRow(at, row) for at, row in enumerate(sample.rows)), *cut]
        sources, is_whole = [row.source for row in rows], np.arange(len(rows)) < len(folds)
        return cls(_utf8(rows), sample.classes[sources], folds[sources], is_gap[sources] & is_whole, is_whole)

    def judge(self, method: str, fold_models: LinearModel) -> Trial:
        is_right = fold_models.logits(*self.sides, self.folds).argmax(axis=1) == self.truths
        by_class, _ = _accuracies(self.truths[self.is_whole], is_right[self.is_whole])
        by_group, sizes = _accuracies(2 * self.truths + self.is_gap, is_right)
        worst = by_group.argsort(kind="stable")[: math.ceil(_WORST_SHARE * len(by_group))]
        variances = by_group[worst] * (1 - by_group[worst]) / sizes[worst]
        return Trial(
            method=method,
            accuracy=float(by_class.mean()),
            gap_accuracy=float(is_right[self.is_gap].mean()),
            reverse_accuracy=None if self.is_gap.all() else float(is_right[~self.is_gap].mean()),
            worst_group_accuracy=float(by_group[worst].mean()),
            standard_error=float(np.sqrt(variances.sum()) / len(worst)),
        )


def _accuracies(groups: Ints, is_right: Mask) -> tuple[Any, Ints]:
    """Give the accuracy and the size of each group that has enough rows, or else of the largest."""
    sizes = np.bincount(groups)
    judged = sizes >= min(FEWEST_ROWS, sizes.max())
    return np.bincount(groups, is_right)[judged] / sizes[judged], sizes[judged]
