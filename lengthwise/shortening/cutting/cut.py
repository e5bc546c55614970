"""What all cutters share: token budgets, ranking by score, and joining the kept spans into text."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.shortening.results import Span
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.characters import UNSPACED, flags_of
from lengthwise.text.tokens import Scores

_DECIMALS = 4
_ATTEMPTS_BEFORE_DOUBLING = 6


@dataclass
class Cut:
    """The kept text and spans of a batch. Each field has one entry for each text, so two for a pair."""

    texts: list[str]
    spans: list[list[Span]]
    token_counts: Ints
    token_ids: list[list[int]] | None = None


def budgets(settings: ShortenSettings, row_tokens: Ints) -> Ints:
    """Return the number of tokens that each row may keep."""
    if settings.keep is None:
        return np.full(len(row_tokens), settings.max_tokens)
    # Rounded first, since 0.1 * 30 is slightly over 3 in floating point.
    return np.ceil(np.round(settings.keep * row_tokens, 9)).astype(np.int64)


def tokens_to_drop(excess: int, attempt: int) -> int:
    """Return how many tokens to drop from a text that is `excess` tokens over its budget.

    Each attempt tokenises the whole text again, so after several failures the number doubles each time.
    """
    return excess << max(0, attempt - _ATTEMPTS_BEFORE_DOUBLING)


def ranked(scores: Scores, row_bounds: Ints, lowest: bool) -> Ints:
    """Return the indices of each row's items, from best to worst. Ties go to the earlier item.

    Scores are rounded first, so that a GPU's numerical noise doesn't change the order.
    """
    costs = np.round(scores if lowest else -scores, _DECIMALS)
    edges = row_bounds.tolist()
    orders = [costs[start:end].argsort(kind="stable") + start for start, end in pairwise(edges)]
    return np.concatenate(orders)


def joined(source: str, spans: list[Span]) -> str:
    """Join the spans' text, with a space wherever the source has anything between them."""
    pieces, reached = [], None
    for start, end in spans:
        if reached is not None and start > reached:
            pieces.append(" ")
        pieces.append(source[max(start, reached or 0) : end])
        reached = end
    return "".join(pieces)


def joined_as_written(source: str, spans: list[Span]) -> str:
    """Join sentences or clauses as `joined` does, but add no space in a script without spaces."""
    pieces = []
    for number, (start, end) in enumerate(spans):
        unspaced = start and not source[start - 1].isspace() and flags_of(source[start]) & UNSPACED
        if number and not unspaced and start > spans[number - 1][1]:
            pieces.append(" ")
        pieces.append(source[start:end])
    return "".join(pieces)
