"""Rows as a classifier reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lengthwise.methods.model_inputs import Sequences, frame, truncated_lengths
from lengthwise.methods.results import Shortened
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, Mask, bounds_of, interleave, positions_within


@dataclass(frozen=True)
class Encoded(Sequences):
    cut: Mask  # the rows that were too long to be read in full


@dataclass(frozen=True)
class Encoder:
    """Frames texts for one classifier, cut to its length."""

    tokenizer: Tokenizer
    max_length: int
    keeps_tail: bool = False  # of a text that is too long, a quarter from its start and the rest from its end

    def room(self, sides: int) -> int:
        """For a row's own tokens."""
        return min(self.max_length, self.tokenizer.limit) - self.tokenizer.template(sides).size

    def texts(self, texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> Encoded:
        return self._framed(*self.tokenizer.encode(interleave(texts, pairs)), sides=1 if pairs is None else 2)

    def shortened(self, results: Sequence[Shortened], recipe: ShortenerSpec, sides: int) -> Encoded:
        """The paper feeds the kept pieces themselves, which a classifier of the same vocabulary can read."""
        if not (recipe.settings.paper and recipe.tokenizer.vocabulary_hash == self.tokenizer.vocabulary_hash):
            return self.texts(
                [row.text for row in results], [row.pair for row in results] if sides == 2 else None
            )
        kept = [ids or [] for row in results for ids in (row.token_ids, row.pair_token_ids)[:sides]]
        return self._framed(bounds_of(list(map(len, kept))), np.fromiter(chain(*kept), np.int32), sides)

    def heads_and_tails(self, bounds: Ints, sides: int) -> tuple[Ints, Ints]:
        """How many tokens are read from each text's start, and how many from its end."""
        lengths = truncated_lengths(bounds, sides, self.room(sides)).reshape(-1)
        heads = np.where(self.keeps_tail & (lengths < np.diff(bounds)), lengths // 4, lengths)
        return heads, lengths - heads

    def _framed(self, bounds: Ints, ids: Ints, sides: int) -> Encoded:
        heads, tails = self.heads_and_tails(bounds, sides)
        lengths, starts = heads + tails, bounds[:-1]
        if tails.any():
            places = positions_within(kept := bounds_of(lengths))
            skipped = (places >= np.repeat(heads, lengths)) * np.repeat(np.diff(bounds) - lengths, lengths)
            ids, starts = ids[np.repeat(starts, lengths) + places + skipped], kept[:-1]
        template = self.tokenizer.template(sides)
        framed = frame(ids, starts.reshape(-1, sides), lengths.reshape(-1, sides), template)[0]
        cut = np.diff(bounds[::sides]) > self.room(sides)
        return Encoded(framed.bounds, framed.ids, framed.types, cut)
