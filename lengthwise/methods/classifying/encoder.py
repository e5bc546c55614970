"""Rows as a classifier reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lengthwise.methods.model_inputs import Sequences, frame, truncated_lengths
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.results import Shortened
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, bounds_of, interleave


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
