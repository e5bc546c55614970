"""Random samples of the corpus, each small enough for the student to read it in every round."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.labelling.student import MAX_LOGITS, School
from lengthwise.labelling.texts import NO_UNIT

MAX_POOL_ROWS = 100_000

_POOL_BYTES = 2**27  # or fewer rows, if they are long
_EMBEDDED_BYTES, _BYTES_EMBEDDED_A_ROW = 2**23, 1200  # about two minutes on a core
_MIN_POOL_ROWS = 2000


@dataclass(frozen=True)
class Pool:
    """The units that the student may learn from: those of all rows, or of a random sample."""

    units: Ints
    copies: Ints  # within that sample
    shuffled: Ints  # the unit of each of its rows, in a random order

    @classmethod
    def of(cls, shuffled: Ints) -> Self:
        return cls(*np.unique(shuffled, return_counts=True), shuffled)


def drawn_pools(
    school: School, random: np.random.Generator, among: Mask, is_embedded: bool = False
) -> Iterator[Pool]:
    """Shuffle the rows of these units, and yield them in pools. The first is yielded even if it is empty."""
    units = school.texts.unit_of_row[school.texts.unit_of_row != NO_UNIT]
    left = random.permutation(units[among[units]])
    most = min(MAX_POOL_ROWS, MAX_LOGITS // max(len(school.labels), 1))
    while True:
        # A corpus of many copies is taken whole, since only its distinct texts cost anything.
        rows = _affordable_rows(school, left[:most] if among.sum() > most else left, is_embedded)
        yield Pool.of(left[:rows])
        if not len(left := left[rows:]):
            return


def _affordable_rows(school: School, shuffled: Ints, is_embedded: bool) -> int:
    is_first = np.zeros(len(shuffled), bool)
    is_first[np.unique(shuffled, return_index=True)[1]] = True
    sizes, budget = school.texts.sizes(shuffled) * is_first, _POOL_BYTES
    if is_embedded or "embeddings" in school.plan.choices.stage_names:
        sizes, budget = np.minimum(sizes, _BYTES_EMBEDDED_A_ROW), _EMBEDDED_BYTES
    return min(max(int(np.cumsum(sizes).searchsorted(budget)), _MIN_POOL_ROWS), len(shuffled))
