"""Rows as a classifier reads them, and their grouping into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from lengthwise.methods.model_inputs import Sequences, frame, truncated_lengths
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.results import Shortened
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, bounds_of, interleave

# Rows are shuffled within windows of this many, rounded to whole batches.
_WINDOW_ROWS = 65536
_GROUP_BATCHES = 50


@dataclass(frozen=True)
class Examples:
    sequences: Sequences
    classes: Ints

    def __len__(self) -> int:
        return len(self.classes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Sequences.join([part.sequences for part in parts]), np.concatenate([p.classes for p in parts])
        )

    def take(self, rows: Ints) -> "Examples":
        return Examples(self.sequences.take(rows), self.classes[rows])


@dataclass(frozen=True)
class Encoder:
    """Frames texts for one classifier, cut to its length."""

    tokenizer: Tokenizer
    max_length: int

    def texts(self, texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> Sequences:
        return self._framed(*self.tokenizer.encode(interleave(texts, pairs)), sides=1 if pairs is None else 2)

    def shortened(self, results: Sequence[Shortened], recipe: Recipe, sides: int) -> Sequences:
        """The paper feeds the kept pieces themselves, which a classifier of the same vocabulary can read."""
        if not (recipe.settings.paper and recipe.tokenizer.vocabulary_hash == self.tokenizer.vocabulary_hash):
            return self.texts(
                [row.text for row in results], [row.pair for row in results] if sides == 2 else None
            )
        kept = [ids or [] for row in results for ids in (row.token_ids, row.pair_token_ids)[:sides]]
        return self._framed(bounds_of(list(map(len, kept))), np.fromiter(chain(*kept), np.int32), sides)

    def _framed(self, bounds: Ints, ids: Ints, sides: int) -> Sequences:
        template = self.tokenizer.template(sides)
        room = min(self.max_length, self.tokenizer.limit) - template.size
        return frame(ids, bounds[:-1].reshape(-1, sides), truncated_lengths(bounds, sides, room), template)[0]


def window_rows(batch_size: int) -> int:
    return -(-_WINDOW_ROWS // batch_size) * batch_size


def length_grouped(lengths: Ints, batch_size: int, random: np.random.Generator) -> list[Ints]:
    """Every row once, in random batches of like lengths, so that little is spent on padding."""
    shuffled = random.permutation(len(lengths))
    batches = []
    for start in range(0, len(shuffled), batch_size * _GROUP_BATCHES):
        group = shuffled[start : start + batch_size * _GROUP_BATCHES]
        group = group[np.argsort(-lengths[group], kind="stable")]
        batches += [group[at : at + batch_size] for at in range(0, len(group), batch_size)]
    return [batches[number] for number in random.permutation(len(batches))]
