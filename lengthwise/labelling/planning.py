"""The cheapest way to a proof: how many risky units go to the teacher, and how to draw from the rest.

Handing over more leaves fewer errors, and so a smaller sample shows that there are few enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints

_GROUPS = 40
_STAKES = np.array(
    [0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85]
)  # the shares of its wealth that a bet may risk
_FLOORS = np.array([0.1, 0.2, 0.35, 1.0])  # under the drawing weights; 1 draws all rows alike


def drawing_weights(risks: Floats, floor: float | Floats) -> Floats:
    """Risky rows are drawn more often, since that is where the errors are."""
    return np.maximum(np.sqrt(risks), floor)


@dataclass(frozen=True)
class Plan:
    handed_over: int
    draws: float  # infinite if no plan can succeed
    floor: float = 1
    stake: float = 0

    @property
    def calls(self) -> float:
        return self.handed_over + self.draws


@dataclass(frozen=True)
class OpenUnits:
    """The units that are not asked about yet, the most worth asking first, summed in groups that grow."""

    starts: Ints
    rows: Floats
    errors: Floats  # that are expected
    count: int

    @classmethod
    def of(cls, risks: Floats, copies: Ints) -> Self:
        count = len(risks)
        starts = np.unique((count * np.linspace(0, 1, _GROUPS, endpoint=False) ** 2.5).astype(np.int64))
        return cls(
            starts,
            np.add.reduceat(copies, starts).astype(float),
            np.add.reduceat(risks * copies, starts),
            count,
        )

    def cheapest_plan(
        self, room: float, refusal_rate: float, missing_evidence: Callable[[Floats], Floats]
    ) -> Plan:
        """Plan to show that at most `room` errors are left.

        Each refusal uses up room. `missing_evidence` gives the log-wealth that a test still needs, to rule
        out that many errors among these units.
        """
        handed_rows, handed_errors = (np.cumsum(values) - values for values in (self.rows, self.errors))
        too_many = np.maximum(room - refusal_rate * handed_rows + 1, 0)  # by the first group that is left
        is_left = np.triu(np.ones((len(self.rows),) * 2, bool))
        risks = self.errors / self.rows
        # The axes are floor, stake, first group that is left, and group.
        weights = drawing_weights(risks, _FLOORS[:, None, None, None])
        totals = (is_left * self.rows * weights).sum(axis=3, keepdims=True)
        lowest = np.where(is_left, weights, np.inf).min(axis=3, keepdims=True)
        stakes = _STAKES[:, None, None]
        won = stakes * lowest / totals * too_many[:, None]
        growths = (1 - risks) * np.log1p(won) + risks * np.log1p(
            won - stakes * np.minimum(lowest / weights, 1)
        )
        growth = (is_left * self.rows * weights / totals * growths).sum(axis=3)
        needed = np.maximum(missing_evidence(handed_errors + too_many), 0)
        calls = self.starts + np.where(growth > 0, needed / np.maximum(growth, 1e-12), np.inf)
        floor, stake, cut = np.unravel_index(calls.argmin(), calls.shape)
        if calls.min() >= self.count:  # then all are handed over, and nothing is left to prove
            return Plan(self.count, 0 if room >= refusal_rate * self.rows.sum() else np.inf)
        return Plan(int(self.starts[cut]), calls.min() - self.starts[cut], _FLOORS[floor], _STAKES[stake])
