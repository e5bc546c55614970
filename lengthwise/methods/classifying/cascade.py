"""The cascade's choices: which rows the transformer reads, how much of each, and how far it is believed.

One transformer is trained on the hard rows, read in several ways. Validation rows then choose one way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.methods.classifying.calibration import (
    Calibration,
    Logits,
    TrainingObjective,
    calibrate,
    least_loss,
)
from lengthwise.methods.classifying.encoder import Encoded, Encoder
from lengthwise.methods.classifying.metrics import confusion, metric_of, softmax
from lengthwise.methods.cutting.cutter import cut_rows
from lengthwise.methods.linear.clauses import evidence_scores
from lengthwise.methods.linear.model import LinearModel
from lengthwise.methods.results import Shortened
from lengthwise.methods.tokens import Ints, Mask

ReadingMethod = Literal["evidence", "head-tail", "head"]

_METHODS: tuple[ReadingMethod, ...] = ("evidence", "head-tail", "head")
_ERRORS_COVERED = 0.85  # of the linear model's, by the rows that the shortest reading can afford
_FEWEST_TOKENS, _LENGTH_STEPS = 32, (1, 1.6, 2.56)
_FEWEST_TRAINING_ROWS = 4000
_EVERY_ROW = 1e9  # a threshold past any margin
_SAFETY = 1.645  # standard errors of the share read, so that new rows seldom exceed the budget
_LEAST_GAIN = 3.0  # in log-likelihood; chance gives a useless transformer more in about 1 trial of 100


@dataclass(frozen=True)
class Reading:
    method: ReadingMethod
    tokens: int  # at most, special ones included

    def encoder(self, plain: Encoder) -> Encoder:
        return replace(plain, max_length=self.tokens, keeps_tail=self.method == "head-tail")

    def encode(
        self,
        plain: Encoder,
        linear: LinearModel,
        texts: Sequence[str | None],
        pairs: Sequence[str | None] | None,
        folds: Ints | None = None,
    ) -> tuple[Encoded, Sequence[Shortened | None]]:
        """The transformer's inputs and, for `evidence`, what was kept of each row."""
        encoder = self.encoder(plain)
        if self.method != "evidence" or not texts:
            return encoder.texts(texts, pairs), [None] * len(texts)
        tokens = encoder.tokenizer.tokenize(texts, pairs)
        settings = ShortenSettings(method="evidence", max_tokens=encoder.room(tokens.sides))
        kept = cut_rows(tokens, evidence_scores(linear, tokens, folds), settings, encoder.tokenizer)
        return encoder.texts([row.text for row in kept], pairs and [row.pair for row in kept]), kept


def margins(logits: Logits) -> Logits:
    """How sure the linear model is of each row: its best class's lead."""
    return np.diff(np.partition(logits, -2, axis=1)[:, -2:].astype(np.float64))[:, 0]


@dataclass(frozen=True)
class Cascade:
    reading: Reading
    threshold: float  # the transformer reads a row whose margin is below it
    mix: Calibration  # of the linear model's logits and the transformer's

    def routes(self, linear: Logits) -> Mask:
        return margins(linear) < self.threshold

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(Reading(**stored["reading"]), stored["threshold"], Calibration(**stored["mix"]))


def affordable_threshold(linear: Logits, lengths: Ints, most_tokens: int, budget: float) -> float:
    """The highest under which the transformer reads at most `budget` of the tokens of rows like these."""
    sureness = margins(linear)
    order = np.argsort(sureness, kind="stable")
    whole = lengths[order].astype(np.float64)
    read = np.minimum(whole, most_tokens)
    shares = np.cumsum(read) / whole.sum()
    squares = np.cumsum(read**2) - 2 * shares * np.cumsum(read * whole) + shares**2 * np.square(whole).sum()
    noise = np.sqrt(squares.clip(0)) / whole.sum()
    affordable = np.flatnonzero(np.minimum(shares + _SAFETY * noise, 1) <= budget)
    return float(np.append(sureness[order], _EVERY_ROW)[affordable[-1] + 1]) if len(affordable) else 0.0


@dataclass(frozen=True)
class Curriculum:
    """What the transformer trains on: each hard row in one of the readings that could afford it."""

    readings: tuple[Reading, ...]  # the shortest first
    thresholds: tuple[float, ...]

    @classmethod
    def plan(cls, linear: Logits, lengths: Ints, rows: int, budget: float, max_length: int) -> Self:
        """From a sample of the `rows` training rows, with cross-fitted logits and whole lengths."""
        sureness = margins(linear)
        order = np.argsort(sureness, kind="stable")
        errors = np.cumsum(1 - softmax(linear.astype(np.float64)).max(axis=1)[order])
        hard = lengths[order[: np.searchsorted(errors, _ERRORS_COVERED * errors[-1]) + 1]]
        fitting = [n for n in range(8, max_length, 8) if np.minimum(hard, n).sum() <= budget * lengths.sum()]
        shortest = max(_FEWEST_TOKENS, *fitting, 0)
        longest = max_length if budget == 1 else min(max_length, max(int(lengths.max()), _FEWEST_TOKENS))
        sizes = sorted({min(round(shortest * step / 8) * 8, longest) for step in _LENGTH_STEPS})
        sizes = [longest] if budget == 1 else sizes
        thresholds = [affordable_threshold(linear, lengths, size, budget) for size in sizes]
        # Too few hard rows teach the transformer little, so easier ones make up the number.
        enough = min(len(order), _FEWEST_TRAINING_ROWS * len(order) // rows)
        thresholds[0] = max(thresholds[0], float(np.append(sureness[order], _EVERY_ROW)[enough]), 1e-9)
        found = {
            Reading(method, size): threshold
            for size, threshold in zip(sizes, thresholds, strict=True)
            for method in (_METHODS if size < lengths.max() else _METHODS[1:2])
        }
        return cls(tuple(found), tuple(found.values()))

    def assign(self, linear: Logits, keys: Ints) -> Ints:
        """Each row's reading, drawn by its key. An easy row has -1."""
        open_to = (margins(linear)[:, None] < np.array(self.thresholds)).sum(axis=1)
        return np.where(open_to > 0, keys % np.maximum(open_to, 1), -1)


def choose_cascade(
    linear: Logits, truths: Ints, trials: Mapping[Reading, tuple[float, Logits]], goal: TrainingObjective
) -> Cascade | None:
    """None if the transformer adds nothing to the linear model on these validation rows.

    A trial is a reading's affordable threshold, and the transformer's logits for the rows below it.
    """
    classes, sureness, answers = linear.shape[1], margins(linear), linear.argmax(axis=1)
    alone = metric_of(confusion(truths, answers, classes), goal.metric)
    best: tuple[float, Cascade | None] = (0, None)
    for reading, (affordable, logits) in trials.items():
        tried = sureness < affordable
        for threshold in [affordable, *np.quantile(sureness[tried], [0.7, 0.4])] if tried.any() else []:
            if not (routed := sureness < threshold).any():
                continue
            both, own = [linear[routed], logits[routed[tried]]], truths[routed]
            others = confusion(truths[~routed], answers[~routed], classes)
            mix = calibrate(both, own, goal, others=others)
            gain = metric_of(others + confusion(own, mix(both).argmax(axis=1), classes), goal.metric) - alone
            # The likelihood tells a real gain from luck with far fewer rows than the metric needs.
            learnt = least_loss(both[:1], own, goal) - least_loss(both, own, goal)
            if gain > 0 and learnt > _LEAST_GAIN and (merit := gain * len(truths) + learnt) > best[0]:
                best = merit, Cascade(reading, float(threshold), mix)
    return best[1]
