"""What a remedy is given and gives back. A row's random choices follow from the seed and its number alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.hashing import stable_hash
from lengthwise.methods.tokens import Ints

if TYPE_CHECKING:
    from lengthwise.methods.remedies.plan import Plan

UNEDITED = "none"

Sides = tuple[str | None, ...]


@dataclass(frozen=True)
class Batch:
    texts: list[str | None]
    pairs: list[str | None] | None
    classes: Ints
    numbers: Ints  # in the whole input

    @cached_property
    def rows(self) -> list[Sides]:
        return list(zip(self.texts, *[self.pairs] if self.pairs is not None else [], strict=True))


@dataclass(frozen=True)
class NewRow:
    source: int  # in the batch
    sides: Sides
    edit: str = UNEDITED
    weight: float = 1


class Remedy:
    """This one leaves the rows as they are. One source's new rows must lie together."""

    def __init__(self, plan: "Plan", device: str | None) -> None:
        self.plan, self.seed, self.device = plan, plan.settings.seed, device

    def __call__(self, batch: Batch) -> list[NewRow]:
        return [NewRow(at, sides) for at, sides in enumerate(batch.rows)]


def uniform(seed: int, rows: Ints, purpose: str) -> NDArray[np.float64]:
    """One number from 0 up to 1 for each row."""
    return np.array([stable_hash(seed, row, purpose) >> 10 for row in rows.tolist()], np.int64) / 2**53


def generator(seed: int, row: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(stable_hash(seed, row, purpose))
