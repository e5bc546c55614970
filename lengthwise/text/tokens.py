"""A batch of tokenised rows, held flat so that whole batches are worked on at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, Mask, bounds_of, positions_within
from lengthwise.core.hashing import stable_hash

Scores = NDArray[np.float32]


def interleave(texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> list[str | None]:
    """Return the texts in one list, each followed by its pair if there are pairs."""
    return list(texts) if pairs is None else [text for row in zip(texts, pairs, strict=True) for text in row]


@dataclass(frozen=True)
class Tokens:
    """The tokens of a batch, without special tokens. A row is one text, or two adjacent texts for a pair."""

    sources: list[str | None]
    texts_per_row: int
    bounds: Ints  # text t has the tokens bounds[t]:bounds[t + 1]
    ids: Ints
    starts: Ints  # character positions in the token's own text
    ends: Ints

    @property
    def texts(self) -> list[str]:
        return [source or "" for source in self.sources]

    @property
    def rows(self) -> int:
        return len(self.sources) // self.texts_per_row

    @property
    def row_bounds(self) -> Ints:
        return self.bounds[:: self.texts_per_row]

    def row_hashes(self, *salt: object) -> list[int]:
        """Return a hash of each row's text, which is the same in any batch, order or worker."""
        texts = self.texts
        return [
            stable_hash(*salt, *texts[at : at + self.texts_per_row])
            for at in range(0, len(texts), self.texts_per_row)
        ]

    def of_rows(self, wanted: Mask) -> tuple["Tokens", Mask]:
        """Return the wanted rows, and mark which of this batch's tokens are theirs."""
        texts, lengths = np.repeat(wanted, self.texts_per_row), np.diff(self.bounds)
        kept = np.repeat(texts, lengths)
        sources = [self.sources[text] for text in np.flatnonzero(texts)]
        arrays = bounds_of(lengths[texts]), self.ids[kept], self.starts[kept], self.ends[kept]
        return Tokens(sources, self.texts_per_row, *arrays), kept

    def first(self, lengths: Ints) -> tuple["Tokens", Mask]:
        """Return the first `lengths[t]` tokens of each text, and a mask of them among this batch's tokens."""
        kept = positions_within(self.bounds) < np.repeat(lengths, np.diff(self.bounds))
        cut = replace(
            self,
            bounds=bounds_of(lengths),
            ids=self.ids[kept],
            starts=self.starts[kept],
            ends=self.ends[kept],
        )
        return cut, kept
