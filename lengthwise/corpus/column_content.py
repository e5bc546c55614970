"""Telling from a column's first cells whether it holds texts or classes."""

from collections.abc import Sequence
from statistics import mean
from typing import Any


def looks_like_classes(cells: Sequence[Any]) -> bool:
    """Return whether nearly every cell holds one of a few short values."""
    given = [str(cell) for cell in cells if cell not in (None, "")]
    few = len(set(given)) <= min(max(2, len(cells) / 2), len(given) - 1)
    return few and len(given) > 0.9 * len(cells) and max(map(len, given)) <= 40


def has_sentences(cells: Sequence[Any]) -> bool:
    """Return whether most cells are filled, with more than two words on average."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    if len(texts) <= len(cells) / 2:
        return False
    return mean(max(len(text.split()), 0 if text.isascii() else len(text) / 6) for text in texts) > 2


def is_prose(cells: Sequence[Any]) -> bool:
    return has_sentences(cells) and not looks_like_classes(cells)
