"""Choosing the linear model's settings by held-out log loss.

The features are chosen on a sample, since extracting them is costly. The optimiser's settings are chosen on
all rows, since what suits a sample often doesn't suit ten times as many rows.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.core.scratch import scratch_folder
from lengthwise.linear.constants import Floats
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.folds import FOLDS
from lengthwise.linear.learner import LinearLearner, LinearSettings
from lengthwise.linear.model import class_logits
from lengthwise.linear.rows import TextRows, TrainingRows
from lengthwise.linear.spool import Spool

__all__ = [
    "LinearSettings",
    "choose_features",
    "choose_optimiser",
    "needs_search",
    "sample_share",
    "search",
    "tune",
]

_WORD_NGRAMS, _CHARACTER_NGRAMS = Featuriser(3, letters=False), Featuriser(2, letters=True)
_MIN_ROWS = 100  # with fewer rows, held-out scores are noise
_MIN_GAIN = 0.01  # a change must lower the loss by this share
_TEMPERATURES = 1.25 ** np.arange(-6, 5, dtype=np.float32)

# The sample on which the features are chosen.
_SAMPLE_ROWS = 20_000
_MIN_BYTES, _MAX_BYTES, _DEFAULT_SHARE = 1_500_000, 6_000_000, 1 / 20
# Character n-grams cost four times as much, and help less as rows grow. So on a sample they must lower the
# loss by this share times the square of log2(corpus / sample), up to a limit.
_CHARACTER_HANDICAP, _MAX_HANDICAP = 0.01, 0.25

# A trial holds out one fold after another, until it reaches either limit: rows, or feature values read.
_HELD_OUT_ROWS, _TRIAL_VALUES = 1500, 4_000_000
_SMALL_CORPUS_VALUES = 8_000_000  # a search of a corpus with no more feature values takes a second or two
_UNDERFIT_TEMPERATURE = 0.55  # logits that are best at nearly twice their size have not converged
_MAX_UNDERFIT_ROWS = 100_000  # more rows give the optimiser enough steps
_ONE_PASS_ROWS = 1_000_000
_MAX_RATE_CHANGES = 2


def sample_share(rows: int, text_bytes: int) -> float:
    """Return the share of a corpus's rows that `choose_features` needs, with a margin for chance."""
    return min(_SAMPLE_ROWS / rows, 2 * max(_MAX_BYTES / max(text_bytes, 1), _MIN_ROWS / rows))


def tune(rows: TrainingRows) -> LinearSettings:
    """Choose settings without fitting a model, for several fits that must share them."""
    settings = choose_features(rows)
    with scratch_folder() as scratch:
        spool = Spool(rows.features(settings.featuriser), rows.classes, scratch)
        return choose_optimiser(spool, settings)


def choose_features(rows: TrainingRows) -> LinearSettings:
    """Choose between word and character n-grams, and whether to use IDF. The other settings are defaults."""
    sample = _smaller(rows.sample(), rows.count)
    words, characters = _defaults(sample.targets, rows.classes)
    if not _can_cross_validate(rows.count, sample.folds):
        return replace(characters, passes=2 * characters.passes)

    def search_from(settings: LinearSettings, folder: Path) -> _Search:
        folder.mkdir()
        return _Search(Spool(sample.features(settings.featuriser), rows.classes, folder), settings, folds)

    # Both are evaluated on the same rows. Character n-grams have about 1.5 feature values a byte.
    folds = _trial_folds(sample.folds, 1.5 * _text_bytes(sample).sum())
    handicap = min(_CHARACTER_HANDICAP * math.log2(sample.count / rows.count) ** 2, _MAX_HANDICAP)
    with scratch_folder() as scratch:
        best, other = search_from(words, scratch / "words"), search_from(characters, scratch / "characters")
        if other.score.loss < best.score.loss * (1 - handicap):
            best = other
        best.consider(use_idf=not best.settings.use_idf)
        return best.settings


def choose_optimiser(spool: Spool, settings: LinearSettings) -> LinearSettings:
    """Return the optimiser's settings: by a search on a small corpus, and by rule on a large one.

    A large corpus needs fewer passes, and a lower learning rate if the loss is softmax.
    """
    if _is_small(spool):
        return search(spool, settings)
    has_softmax = spool.classes > 2 and not spool.multi_label
    passes = 1 if len(spool.folds) >= _ONE_PASS_ROWS else 2
    return replace(settings, rate=settings.rate / 2 if has_softmax else settings.rate, passes=passes)


def needs_search(spool: Spool, held_out_logits: Floats) -> bool:
    """Return whether the defaults underfit a large corpus so much that a search is worth its time."""
    if _is_small(spool) or len(spool.folds) > _MAX_UNDERFIT_ROWS:
        return False
    return _score(held_out_logits, spool, np.arange(len(spool.folds))).temperature < _UNDERFIT_TEMPERATURE


def search(spool: Spool, settings: LinearSettings) -> LinearSettings:
    """Change one setting after another, and keep each change that lowers the held-out loss."""
    if not _can_cross_validate(len(spool.folds), spool.folds):
        return settings
    best = _Search(spool, settings, _trial_folds(spool.folds, spool.sizes.sum()))
    if settings.ratio_power == 1:  # long texts whose class shows in a few telling phrases gain much by this
        best.consider(ratio_power=2, initial_accumulator=settings.initial_accumulator / 10)
    best.consider(use_idf=not settings.use_idf)
    factor = 2 if best.score.temperature < 1 else 1 / 2  # an underconfident model needs larger steps
    for _ in range(_MAX_RATE_CHANGES):
        if not best.consider(rate=factor * best.settings.rate):
            break
    best.consider(passes=2 * settings.passes)
    return best.settings


def _defaults(targets: np.ndarray, classes: int) -> tuple[LinearSettings, LinearSettings]:
    """Return the settings that are tried first, for word n-grams and for character n-grams."""
    if targets.dtype.kind == "f":  # regression
        words = LinearSettings(
            _WORD_NGRAMS, use_idf=True, ratio_power=0.5, rate=0.5, initial_accumulator=0.3, passes=3
        )
        return words, replace(words, featuriser=_CHARACTER_NGRAMS, rate=0.15, initial_accumulator=0.15)
    if targets.ndim == 2:
        words = LinearSettings(
            _WORD_NGRAMS, use_idf=False, ratio_power=0, rate=3, initial_accumulator=0.3, passes=3
        )
        return words, replace(words, featuriser=_CHARACTER_NGRAMS, rate=1, initial_accumulator=0.1)
    if classes == 2:
        words = LinearSettings(
            _WORD_NGRAMS, use_idf=True, ratio_power=2, rate=1, initial_accumulator=0.01, passes=3
        )
        return words, replace(words, featuriser=_CHARACTER_NGRAMS, initial_accumulator=0.1)
    words = LinearSettings(
        _WORD_NGRAMS, use_idf=True, ratio_power=1, rate=1, initial_accumulator=0.1, passes=3
    )
    return words, replace(words, featuriser=_CHARACTER_NGRAMS, rate=0.4, initial_accumulator=0.03)


def _is_small(spool: Spool) -> bool:
    return bool(spool.sizes.sum() <= _SMALL_CORPUS_VALUES)


def _can_cross_validate(count: int, folds: Ints) -> bool:
    return count >= _MIN_ROWS and len(np.unique(folds)) > 1


def _trial_folds(folds: Ints, feature_values: float) -> list[int]:
    wanted = min(FOLDS * _HELD_OUT_ROWS / len(folds), _TRIAL_VALUES / max(feature_values, 1))
    return np.unique(folds)[: max(round(wanted), 1)].tolist()


def _text_bytes(rows: TextRows) -> Ints:
    return np.diff(rows.texts.bounds) + (0 if rows.pairs is None else np.diff(rows.pairs.bounds))


def _smaller(sample: TextRows, total_rows: int) -> TextRows:
    """Return a random subsample, up to a number of bytes that grows with the corpus."""
    sizes = _text_bytes(sample)
    corpus_bytes = sizes.sum() * total_rows / max(sample.count, 1)
    max_bytes = np.clip(corpus_bytes * _DEFAULT_SHARE, _MIN_BYTES, _MAX_BYTES)
    if sample.targets.dtype.kind == "f":  # most of a squared error is noise, so differences need more rows
        max_bytes = _MAX_BYTES
    order = np.random.default_rng(0).permutation(sample.count)[:_SAMPLE_ROWS]
    return sample.take(order[: max(int(np.searchsorted(np.cumsum(sizes[order]), max_bytes)), _MIN_ROWS)])


class _Score(NamedTuple):
    """The log loss at the best temperature, since logits are calibrated later."""

    loss: float
    temperature: float


class _Search:
    """The best settings so far for one featuriser, and their score on the held-out folds."""

    def __init__(self, spool: Spool, settings: LinearSettings, folds: list[int]) -> None:
        self._learner, self._folds = LinearLearner(spool), folds
        self.settings, self.score = settings, self._evaluate(settings)

    def consider(self, **changes: float) -> bool:
        """Keep the changes if they help, and say whether they did."""
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        score = self._evaluate(settings)
        if score.loss >= self.score.loss * (1 - _MIN_GAIN):
            return False
        self.settings, self.score = settings, score
        return True

    def _evaluate(self, settings: LinearSettings) -> _Score:
        spool = self._learner.spool
        scores = np.zeros((len(spool.folds), self._learner.score_count), np.float32)
        for fold in self._folds:
            self._learner.fit(settings, fold, scores)
        rows = np.flatnonzero(np.isin(spool.folds, self._folds))
        return _score(class_logits(scores, spool.has_independent_scores), spool, rows)


def _score(logits: Floats, spool: Spool, rows: Ints) -> _Score:
    rows = rows[:: math.ceil(len(rows) / _SAMPLE_ROWS)]
    logits, targets, weights = logits[rows], spool.targets[rows], spool.weights[rows]
    return min(
        _Score(float(weights @ _log_losses(logits / scale, targets)), float(scale)) for scale in _TEMPERATURES
    )


def _log_losses(logits: Floats, targets: np.ndarray) -> Floats:
    if targets.dtype.kind == "f":  # the squared error is the log loss under Gaussian noise
        return np.square(logits[:, 0] - targets)
    if targets.ndim == 2:
        return np.logaddexp(0, np.where(targets, -logits, logits)).sum(axis=1)
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), targets]
