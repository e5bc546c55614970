"""The base class of the remedies, and the types of their input and output.

A row's random choices depend only on the seed and its row number, and never on the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.core.hashing import stable_hash
from lengthwise.length_bias.remedies.plan import RemedyPlan
from lengthwise.networks.tokenizer import row_lengths

UNEDITED = "none"
WEIGHTED = "weighted"  # the `edit` value of `reweight`, which tells its weights from the user's own

TextInputs = tuple[str | None, ...]


@dataclass(frozen=True)
class NewRow:
    source: int  # the index of the source row in the batch
    text_inputs: TextInputs
    edit: str = UNEDITED
    weight: float = 1


@dataclass(frozen=True)
class LabelledBatch:
    texts: list[str | None]
    pairs: list[str | None] | None
    classes: Ints
    numbers: Ints  # the row numbers in the whole input
    lengths: Ints | None = None  # if they are known already

    @cached_property
    def rows(self) -> list[TextInputs]:
        if self.pairs is None:
            return [(text,) for text in self.texts]
        return list(zip(self.texts, self.pairs, strict=True))

    def rewritten(self, index: int, side: int, text: str, edit: str, weight: float = 1) -> NewRow:
        """Return a row with its text (`side` 0) or its pair (1) replaced. A missing text stays missing."""
        source = self.rows[index]
        text_inputs = tuple(text if old and number == side else old for number, old in enumerate(source))
        return NewRow(index, text_inputs, UNEDITED if text_inputs == source else edit, weight)

    def in_parts(self, size: int, remedy: "Callable[[LabelledBatch], list[NewRow]]") -> list[NewRow]:
        """Apply a remedy to `size` rows at a time, which bounds its memory."""
        new_rows: list[NewRow] = []
        for start in range(0, len(self.texts), size):
            fields = self.texts, self.pairs, self.classes, self.numbers, self.lengths
            part = LabelledBatch(
                *(None if field is None else field[start : start + size] for field in fields)  # type: ignore[arg-type]
            )
            new_rows += [replace(row, source=start + row.source) for row in remedy(part)]
        return new_rows


class Remedy:
    """The base class, which leaves the rows unchanged.

    A subclass must return the new rows of each source row consecutively.
    """

    def __init__(self, plan: RemedyPlan, device: str | None) -> None:
        self.plan, self.seed, self.device = plan, plan.settings.seed, device

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        return [NewRow(index, text_inputs) for index, text_inputs in enumerate(batch.rows)]

    def cells(self, batch: LabelledBatch) -> tuple[Ints, Ints]:
        """Return each row's class index and length index in the plan's histogram."""
        lengths = batch.lengths
        if lengths is None:
            lengths = row_lengths(self.plan.tokenizer, batch.texts, batch.pairs)
        return batch.classes, self.plan.histogram.lengths.searchsorted(lengths)


def load_remedy(plan: RemedyPlan, device: str | None) -> Remedy:
    return resolve_name(f"lengthwise.length_bias.remedies.{plan.kind.remedy}")(plan, device)


def uniform(seed: int, rows: Ints, purpose: str) -> NDArray[np.float64]:
    """Draw one number from 0 up to 1 for each row."""
    return np.array([stable_hash(seed, row, purpose) >> 10 for row in rows.tolist()], np.int64) / 2**53


def generator(seed: int, row: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(stable_hash(seed, row, purpose))
