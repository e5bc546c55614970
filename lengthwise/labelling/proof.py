"""Asking the teacher until it is proved that few enough of a frozen student's labels disagree with it.

The student has some fixed number of errors among the units that are open when it is frozen. For each value
that this number could have, a gambler bets that random draws show fewer errors than that value implies. If
the value is true, each bet is fair, and by Ville's inequality his wealth reaches 1 / risk with a chance of at
most that risk, however long he plays. So a value whose gambler gets that rich is ruled out, with all above
it. (Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting", 2024.)

Every error that the teacher finds is mended, and is subtracted. So units may be handed over between draws,
and the job may stop whenever it likes, and the bound still holds.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints
from lengthwise.labelling.answers import NOT_ASKED, Answers
from lengthwise.labelling.label_set import NO_LABEL
from lengthwise.labelling.planning import OpenUnits, Plan, drawing_weights
from lengthwise.labelling.risk import Risk

_MIN_BATCH = 16
_HANDED_AT_ONCE, _DRAWN_AT_ONCE = 0.2, 0.3  # of what is planned, since each batch improves the plan
_RANDOM_SHARE = 0.2  # added to the risky rows, which alone can't show how safe the others are
_LOOSER = 1.05


def allowed_errors(agreement: float, rows: float) -> int:
    return math.floor((1 - agreement) * rows + 1e-6)


def refusal_rate(answers: Answers) -> float:
    return float((answers.given == NO_LABEL).sum() / max(answers.asked, 1))


@dataclass
class Bets:
    """The draws so far. At each, a bet against `errors` grew by a factor 1 + size * (errors - estimate)."""

    risk: float
    sizes: Floats = field(default_factory=lambda: np.zeros(0))
    estimates: Floats = field(default_factory=lambda: np.zeros(0))  # each is an unbiased one of the errors

    def add(self, size: float, estimates: Floats) -> None:
        self.sizes = np.append(self.sizes, np.full(len(estimates), size))
        self.estimates = np.append(self.estimates, estimates)

    def missing_evidence(self, errors: Floats) -> Floats:
        return -np.log(self.risk) - np.log1p(self.sizes * (errors[:, None] - self.estimates)).sum(axis=1)

    def upper_bound(self, fewest: int, most: int) -> int:
        """Return the highest number of errors, in this range, that is not ruled out."""

        def is_ruled_out(errors: int) -> bool:
            log_wealth = np.log1p(self.sizes * (errors - self.estimates)).cumsum()
            return bool(log_wealth.max(initial=0) >= -np.log(self.risk))

        return fewest + max(bisect_left(range(fewest, most + 1), True, key=is_ruled_out) - 1, 0)


class Proof:
    """`classes` and `sureness` are the frozen student's, by unit."""

    def __init__(
        self,
        answers: Answers,
        classes: Ints,
        sureness: Floats,
        risk: Risk,
        agreement: float,
        confidence: float,
        random: np.random.Generator,
    ) -> None:
        self.answers, self.classes, self.sureness, self.risk, self.random = (
            answers,
            classes,
            sureness,
            risk,
            random,
        )
        self.rows = int(answers.copies.sum())
        self.allowed = allowed_errors(agreement, self.rows)
        self.bets = Bets(1 - confidence)
        self.found = 0  # the student's errors that the teacher has mended, in rows
        self.drawn: dict[int, float] = {}  # by unit, how many rows its draws stand for
        self.calls_needed: float = 0  # in all, by the last plan for the target
        units = np.flatnonzero(answers.is_open)
        self.open = units[np.lexsort((sureness[units], -risk(sureness[units]) * answers.copies[units]))]

    @property
    def max_errors_left(self) -> int:
        open_rows = int(self.answers.copies[self.open].sum())
        return self.bets.upper_bound(self.found, self.found + open_rows) - self.found

    @property
    def agreement(self) -> float:
        """The share of the rows that is proved to have the teacher's label."""
        return 1 - (self.max_errors_left + self.answers.rows_without_label) / self.rows

    @property
    def is_met(self) -> bool:
        return self.max_errors_left + self.answers.rows_without_label <= self.allowed

    def run(self) -> None:
        answers = self.answers
        while len(self.open) and not self.is_met:
            risks = self.risk(self.sureness[self.open])
            units, room = (
                OpenUnits.of(risks, answers.copies[self.open]),
                float(self.allowed - answers.rows_without_label),
            )
            plan = self._plan(units, room, refusal_rate(answers))
            self.calls_needed = answers.asked + plan.calls
            if not answers.calls_left:
                return
            if math.isinf(plan.calls):  # refusals alone use up the room, so allow as much beside them
                room = self.allowed + refusal_rate(answers) * units.rows.sum()
                if self.max_errors_left <= room:
                    return
                plan = self._plan(units, room, refusal_rate(answers))
            while plan.calls > answers.calls_left:  # prove as much as the calls allow
                plan = self._plan(units, room := max(room * _LOOSER, room + 1), refusal_rate(answers))
            if plan.handed_over >= _MIN_BATCH or not plan.stake:
                risky = self.open[: max(math.ceil(_HANDED_AT_ONCE * plan.handed_over), _MIN_BATCH)]
                others = self.random.choice(self.open, int(_RANDOM_SHARE * len(risky)))
                self._ask(np.concatenate([risky, others]), "Asking about the least sure rows")
            else:
                self._draw(plan, risks)
        self.calls_needed = answers.asked if self.is_met else np.inf

    def _plan(self, units: OpenUnits, room: float, refusals: float) -> Plan:
        return units.cheapest_plan(
            room, refusals, lambda errors: self.bets.missing_evidence(self.found + errors)
        )

    def _draw(self, plan: Plan, risks: Floats) -> None:
        """Draw rows with replacement, and bet on them. The bet is fixed before their answers are known."""
        weights = drawing_weights(risks, plan.floor)
        cumulative = np.cumsum(weights * self.answers.copies[self.open])
        count = min(max(math.ceil(_DRAWN_AT_ONCE * plan.draws), _MIN_BATCH), self.answers.calls_left)
        positions = cumulative.searchsorted(self.random.random(count) * cumulative[-1], "right")
        units, stands_for, found = self.open[positions], cumulative[-1] / weights[positions], self.found
        self._ask(units, "Checking random rows")
        is_wrong = self.answers.given[units] != self.classes[units]  # so is one that the calls ran out on
        self.bets.add(plan.stake * weights.min() / cumulative[-1], found + is_wrong * stands_for)
        for unit, rows in zip(units.tolist(), stands_for.tolist(), strict=True):
            self.drawn[unit] = self.drawn.get(unit, 0) + rows

    def _ask(self, units: Ints, purpose: str) -> None:
        answers = self.answers
        answers.ask(units, purpose)
        units = np.unique(units[answers.given[units] != NOT_ASKED])
        is_wrong = answers.given[units] != self.classes[units]
        self.found += int(answers.copies[units[is_wrong]].sum())
        self.risk = self.risk.after(self.sureness[units], is_wrong)
        self.open = self.open[answers.given[self.open] == NOT_ASKED]
