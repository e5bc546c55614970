"""Teaching the student: ask about the rows that it is least sure of, fit it again, and repeat.

A hard row would have to go to the teacher anyway, so learning from its answer is free.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol, TypeVar

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.labelling.answers import NOT_ASKED, Answers
from lengthwise.labelling.class_search import ClassSearch
from lengthwise.labelling.planning import OpenUnits
from lengthwise.labelling.pools import Pool
from lengthwise.labelling.proof import Bets, allowed_errors, refusal_rate
from lengthwise.labelling.risk import Risk, sureness_of
from lengthwise.labelling.student import MAX_LEARNT_UNITS

_FIRST_ROWS, _FIRST_ROWS_A_CLASS = 200, 3
_GROWTH = 0.15  # a round asks about at most this share of what is known
_WORTH_A_ROUND = 0.04  # and at least this
_ASKED_AT_ONCE = 0.3  # of the rows that would have to be handed over, since learning saves some
_RANDOM_SHARE = 0.05  # of a round. Only random rows show how often the student is sure and wrong.
_REMEMBERED = 0.6  # the weight that earlier students' mistakes keep in each round
_LEFT_AFTER_LEARNING = 0.6  # of the tested students' mistakes, the share that the newest is expected to make
_KEPT_FOR_PROOF = 0.15  # of --max-calls


class Student(Protocol):
    def probabilities(self, units: Ints) -> Floats:
        """Return a row for each unit, with a column for each class."""

    def held_out(self) -> tuple[Ints, Floats]:
        """Return the units that it was fitted on, and their held-out probabilities."""


AnyStudent = TypeVar("AnyStudent", bound=Student)


def teach(
    fit: Callable[[], AnyStudent],
    answers: Answers,
    pools: Iterator[Pool],
    classes: int,
    name_scores: Callable[[Ints], Floats],
    agreement: float,
    confidence: float,
) -> tuple[AnyStudent, Risk, Mask]:
    """Return the last student, its risk, and a mask of the units that were drawn at random.

    A pool is used up when few of its rows would still have to be handed over. The next pool then takes its
    place, and the rounds end when even a new pool has so few. Each round's answers test the student that
    chose them, before the next one learns from them.
    """
    is_random = np.zeros(len(answers.given), bool)
    for_proof = math.ceil(_KEPT_FOR_PROOF * (answers.max_calls or 0))
    first = next(pools)
    current = _PoolInUse(first, ClassSearch(classes, cache(partial(name_scores, first.units))))
    random_rows = max(min(max(_FIRST_ROWS, _FIRST_ROWS_A_CLASS * classes), answers.calls_left // 3), 1)
    chosen: Ints = np.zeros(0, np.int64)
    probabilities, tested = None, Risk.unknown()
    for number in range(1, 2**31):
        units, was_open = current.random_units(random_rows), answers.is_open[current.pool.units]
        answers.ask(
            np.concatenate([units, chosen])[: max(answers.calls_left - for_proof, 1)],
            f"Round {number}: asking the teacher",
        )
        is_random[units] = answers.given[units] != NOT_ASKED
        student, given = fit(), answers.given[current.pool.units]
        if probabilities is None:  # all rows so far are random, so cross-validation can tell
            learnt, held_out = student.held_out()
            risk = tested = _after(tested, held_out, answers.given[learnt])
        else:
            is_new = was_open & (given >= 0)
            tested = _after(tested.weighted(_REMEMBERED, _REMEMBERED), probabilities[is_new], given[is_new])
            risk = tested.weighted(_LEFT_AFTER_LEARNING, 1)
        if answers.calls_left <= for_proof or answers.asked >= MAX_LEARNT_UNITS:
            break
        next_round = current.next_round(student, risk, answers, agreement, confidence)
        if next_round is None and (following := next(pools, None)):
            current = _PoolInUse(following)
            next_round = current.next_round(student, risk, answers, agreement, confidence)
        if next_round is None:
            break
        chosen, random_rows, probabilities = next_round
    return student, risk, is_random


@dataclass
class _PoolInUse:
    pool: Pool
    search: ClassSearch | None = None  # in the first pool only, or an absent class would be sought in all
    drawn: int = 0  # how many of its shuffled rows were taken as random ones

    def random_units(self, rows: int) -> Ints:
        self.drawn += rows
        return self.pool.shuffled[self.drawn - rows : self.drawn]

    def next_round(
        self, student: Student, risk: Risk, answers: Answers, agreement: float, confidence: float
    ) -> tuple[Ints, int, Floats] | None:
        """Return the units to ask about, how many random rows to add, and the pool's probabilities.

        Return None if no round is worth fitting the student again.
        """
        pool = self.pool
        if not (is_open := answers.is_open[pool.units]).any():
            return None
        probabilities = student.probabilities(pool.units)
        risks = risk(sureness_of(probabilities[is_open]))
        wanted = _rows_to_hand_over(
            risks, pool.copies[is_open], len(pool.shuffled), answers, agreement, confidence
        )
        size = min(math.ceil(_GROWTH * answers.asked), int(_ASKED_AT_ONCE * wanted))
        sought: Ints = np.zeros(0, np.int64)
        if self.search:
            sought = self.search.positions(answers.given[pool.units], is_open, probabilities)
        if size < _WORTH_A_ROUND * answers.asked:
            if not len(sought):
                return None
            size = 0
        hard = np.flatnonzero(is_open)[least_sure(probabilities[is_open], pool.copies[is_open])[:size]]
        return pool.units[np.concatenate([sought, hard])], math.ceil(_RANDOM_SHARE * size), probabilities


def _after(risk: Risk, probabilities: Floats, given: Ints) -> Risk:
    return risk.after(sureness_of(probabilities), probabilities.argmax(axis=1) != given)


def least_sure(probabilities: Floats, copies: Ints) -> Ints:
    """Order the rows by how close their two likeliest classes are. A text with many copies comes sooner."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.argsort(-copies * (second + 1e-9) / first, kind="stable")


def _rows_to_hand_over(
    risks: Floats, copies: Ints, rows: int, answers: Answers, agreement: float, confidence: float
) -> int:
    order = np.argsort(-risks * copies, kind="stable")
    units = OpenUnits.of(risks[order], copies[order])
    # These risks leave out refusals, which take their share of the room. If that is all, aim beside them.
    room = allowed_errors(agreement, rows)
    left = room - refusal_rate(answers) * rows
    return units.cheapest_plan(
        left if left > 0 else room, 0, Bets(1 - confidence).missing_evidence
    ).handed_over
