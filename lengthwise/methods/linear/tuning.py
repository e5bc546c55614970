"""Choosing the linear model's settings by held-out scores on a sample, one choice after another."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lengthwise.core.scratch import scratch_folder
from lengthwise.methods.linear.featuriser import Featuriser, Floats
from lengthwise.methods.linear.folds import FOLDS
from lengthwise.methods.linear.learner import Learner, LinearSettings
from lengthwise.methods.linear.model import class_logits
from lengthwise.methods.linear.rows import TrainingRows
from lengthwise.methods.linear.spool import FeatureRows, Spool
from lengthwise.methods.tokens import Ints
from lengthwise.methods.utf8 import Utf8Texts

__all__ = ["SAMPLE_ROWS", "LinearSettings", "choose_settings", "sample_share", "tune"]

SAMPLE_ROWS = 20_000

_WORDS, _LETTERS = Featuriser(3, letters=False), Featuriser(2, letters=True)
_FEWEST_ROWS = 100  # held-out scores of fewer are noise
_LEAST_BYTES, _MOST_BYTES, _USUAL_SHARE = 1_500_000, 6_000_000, 1 / 20  # of the sample
_JUDGED_ROWS, _JUDGED_BYTES = 1500, 600_000  # folds are tried until about so much has been held out
_SMALL_SHARE = 1 / 4  # a smaller sample says little about the best rate and passes
_LEAST_GAIN = 0.01  # a change must lower the loss by this share
# Letters cost four times as much, and help less as rows grow. So on a sample they must lower the loss by
# this share times the square of the corpus's halvings, up to a limit.
_LETTERS_HANDICAP, _MOST_HANDICAP = 0.01, 0.25
_MANY_ROWS = 1_000_000  # for these one pass is enough
_TEMPERATURES = 1.25 ** np.arange(-5, 5, dtype=np.float32)


def sample_share(rows: int, text_bytes: int) -> float:
    """Say what share of a corpus's rows to hand to `choose_settings`. It leaves some to spare for chance."""
    return min(SAMPLE_ROWS / rows, 2 * max(_MOST_BYTES / max(text_bytes, 1), _FEWEST_ROWS / rows))


def tune(rows: TrainingRows) -> LinearSettings:
    sample = rows.sample()
    sample = sample.take(np.sort(np.random.default_rng(0).permutation(sample.count)[:SAMPLE_ROWS]))
    return choose_settings(
        sample.texts, sample.pairs, sample.targets, rows.classes, sample.folds, sample.weights, rows.count
    )


def choose_settings(
    texts: Utf8Texts,
    pairs: Utf8Texts | None,
    targets: np.ndarray,
    classes: int,
    folds: Ints,
    weights: Floats,
    total_rows: int,
) -> LinearSettings:
    """The rows are a random sample of `total_rows`, in any order."""
    with_words, with_letters = _starting_points(targets.ndim == 2, classes)
    if total_rows < _FEWEST_ROWS or len(np.unique(folds)) < 2:
        return replace(with_letters, passes=2 * with_letters.passes)
    rows = _sample(texts, pairs, total_rows)
    share = min(len(rows) / total_rows, 1)
    sample = _Sample(texts.take(rows), pairs and pairs.take(rows), targets[rows], folds[rows], weights[rows])
    wanted = min(_JUDGED_ROWS / len(rows), _JUDGED_BYTES / max(len(sample.texts.data), 1))
    tried = np.unique(sample.folds)[: max(round(wanted * FOLDS), 1)].tolist()

    with scratch_folder() as scratch:
        best = _Trials(sample, classes, with_words, tried, scratch / "words")
        letters = _Trials(sample, classes, with_letters, tried, scratch / "letters")
        handicap = min(_LETTERS_HANDICAP * math.log2(share) ** 2, _MOST_HANDICAP)
        if letters.loss < best.loss * (1 - handicap):
            best = letters
        best.consider(by_rarity=not best.settings.by_rarity)
        if share < _SMALL_SHARE:
            return _for_more_rows(best.settings, targets.ndim == 1 and classes > 2, total_rows)
        if not best.consider(passes=3 * best.settings.passes):
            best.consider(rate=best.settings.rate / 2)
        return best.settings


def _starting_points(several_labels: bool, classes: int) -> tuple[LinearSettings, LinearSettings]:
    """Give the settings that are tried first, for words and for letters."""
    if several_labels:
        usual = LinearSettings(
            _WORDS, by_rarity=False, ratio_power=0, rate=3, initial_accumulator=0.3, passes=3
        )
        return usual, replace(usual, featuriser=_LETTERS, rate=1, initial_accumulator=0.1)
    if classes == 2:
        usual = LinearSettings(
            _WORDS, by_rarity=True, ratio_power=2, rate=1, initial_accumulator=0.01, passes=3
        )
        return usual, replace(usual, featuriser=_LETTERS, initial_accumulator=0.1)
    usual = LinearSettings(_WORDS, by_rarity=True, ratio_power=1, rate=1, initial_accumulator=0.1, passes=3)
    return usual, replace(usual, featuriser=_LETTERS, rate=0.4, initial_accumulator=0.03)


def _for_more_rows(settings: LinearSettings, has_many_classes: bool, total_rows: int) -> LinearSettings:
    """A corpus that is much larger than its sample needs fewer passes, and under softmax smaller steps."""
    rate = settings.rate / 2 if has_many_classes else settings.rate
    return replace(settings, rate=rate, passes=1 if total_rows >= _MANY_ROWS else 2)


def _sample(texts: Utf8Texts, pairs: Utf8Texts | None, total_rows: int) -> Ints:
    """Random rows, up to a number of bytes that grows with the corpus."""
    sizes = np.diff(texts.bounds) + (0 if pairs is None else np.diff(pairs.bounds))
    room = np.clip(sizes.mean() * total_rows * _USUAL_SHARE, _LEAST_BYTES, _MOST_BYTES)
    order = np.random.default_rng(0).permutation(len(sizes))
    return order[: max(int(np.searchsorted(np.cumsum(sizes[order]), room)), _FEWEST_ROWS)]


@dataclass(frozen=True)
class _Sample:
    texts: Utf8Texts
    pairs: Utf8Texts | None
    targets: np.ndarray
    folds: Ints
    weights: Floats


class _Trials:
    """It holds the best settings so far for one featuriser, and their loss."""

    def __init__(
        self, sample: _Sample, classes: int, settings: LinearSettings, folds: list[int], folder: Path
    ) -> None:
        folder.mkdir()
        features = settings.featuriser.features(sample.texts, sample.pairs)
        rows = FeatureRows(*features, sample.targets, sample.folds, sample.weights)
        self._learner, self._folds = Learner(Spool([rows], classes, folder)), folds
        self.settings, self.loss = settings, self._loss_of(settings)

    def consider(self, **changes: float) -> bool:
        """Keep the changes if they help, and say whether they did."""
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        loss = self._loss_of(settings)
        if loss >= self.loss * (1 - _LEAST_GAIN):
            return False
        self.settings, self.loss = settings, loss
        return True

    def _loss_of(self, settings: LinearSettings) -> float:
        """Give the held-out rows' log loss at their best temperature, since logits are calibrated later."""
        spool = self._learner.spool
        scores = np.zeros((len(spool.folds), self._learner.score_count), np.float32)
        for fold in self._folds:
            self._learner.fit(settings, fold, scores)
        judged = np.isin(spool.folds, self._folds)
        logits, targets = class_logits(scores[judged], spool.several_labels), spool.targets[judged]
        return min(float(spool.weights[judged] @ _losses(logits / by, targets)) for by in _TEMPERATURES)


def _losses(logits: Floats, targets: np.ndarray) -> Floats:
    if targets.ndim == 2:
        return np.logaddexp(0, np.where(targets, -logits, logits)).sum(axis=1)
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), targets]
