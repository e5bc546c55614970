"""What shortening and scoring give back."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Shortened:
    """One shortened text or pair.

    Attributes:
        text, pair: The shortened text, and its pair. None for a missing text.
        spans, pair_spans: The (start, end) character positions of the kept parts, in the source.
        tokens_in, tokens_out: The token counts before and after, of text and pair together.
        token_ids, pair_token_ids: The kept word pieces, with `paper`.

    Example:
        >>> [source[start:end] for start, end in shortener.shorten([source])[0].spans]
    """

    __module__ = "lengthwise"  # the name that pickles store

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
    """One score for each token of a text or pair, special tokens left out.

    Attributes:
        offsets, pair_offsets: Each token's (start, end) character positions.
        scores, pair_scores: Each token's score. Higher scores are kept first.

    Example:
        >>> scored = shortener.score([source])[0]
        >>> scored.offsets[scored.scores.argmax()]
    """

    __module__ = "lengthwise"  # the name that pickles store

    offsets: list[Span]
    scores: NDArray[np.float32] = field(repr=False)
    pair_offsets: list[Span] | None = None
    pair_scores: NDArray[np.float32] | None = field(default=None, repr=False)
