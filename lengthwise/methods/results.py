"""What shortening and scoring give back."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Shortened:
    """One shortened text or pair. Spans are (start, end) character positions in the source."""

    text: str | None
    spans: list[Span]
    tokens_in: int
    tokens_out: int
    pair: str | None = None
    pair_spans: list[Span] | None = None
    token_ids: list[int] | None = None
    pair_token_ids: list[int] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class TokenScores:
    """One score for each token of a text or pair, special tokens left out."""

    offsets: list[Span]
    scores: NDArray[np.float32] = field(repr=False)
    pair_offsets: list[Span] | None = None
    pair_scores: NDArray[np.float32] | None = field(default=None, repr=False)
