"""What every cutter shares: budgets in, kept text out."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.shortening.results import Span
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.characters import UNSPACED, flags_of
from lengthwise.text.tokens import Scores

_DECIMALS = 4
_PATIENT_ATTEMPTS = 6


@dataclass
class Cut:
    """One entry for each text of the batch, so two for a pair."""

    texts: list[str]
    spans: list[list[Span]]
    token_counts: Ints
    token_ids: list[list[int]] | None = None


def budgets(settings: ShortenSettings, row_tokens: Ints) -> Ints:
    if settings.keep is None:
        return np.full(len(row_tokens), settings.max_tokens)
    # Rounded first, since 0.1 * 30 is a hair over 3 in floating point.
    return np.ceil(np.round(settings.keep * row_tokens, 9)).astype(np.int64)


def hastened(excess: int, attempt: int) -> int:
    """The tokens to give back. Each attempt counts the whole text, so when they keep failing, more go."""
    return excess << max(0, attempt - _PATIENT_ATTEMPTS)


def ranked(scores: Scores, row_bounds: Ints, lowest: bool) -> Ints:
    """Each row's items from best to worst. Rounding hides a GPU's noise; ties go to the earlier item."""
    costs = np.round(scores if lowest else -scores, _DECIMALS)
    edges = row_bounds.tolist()
    orders = [costs[start:end].argsort(kind="stable") + start for start, end in pairwise(edges)]
    return np.concatenate(orders)


def joined(source: str, spans: list[Span]) -> str:
    """The spans' text, with a space wherever the source has anything between them."""
    pieces, reached = [], None
    for start, end in spans:
        if reached is not None and start > reached:
            pieces.append(" ")
        pieces.append(source[max(start, reached or 0) : end])
        reached = end
    return "".join(pieces)


def joined_as_written(source: str, spans: list[Span]) -> str:
    """Like `joined`, for sentences and clauses: a script without spaces gains none."""
    pieces = []
    for number, (start, end) in enumerate(spans):
        unspaced = start and not source[start - 1].isspace() and flags_of(source[start]) & UNSPACED
        if number and not unspaced and start > spans[number - 1][1]:
            pieces.append(" ")
        pieces.append(source[start:end])
    return "".join(pieces)
