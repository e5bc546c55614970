"""Counting the values of every column that could be a label, so that no second pass is needed for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from lengthwise.core.labels import MOST_CLASSES

_MOST_COLUMNS, _LONGEST_VALUE = 100, 200  # they bound the memory. Any other column is counted by reading it.


class ValueCounts:
    def __init__(self) -> None:
        # Each value with its type, since 1, 1.0 and true are equal. None for a column that was given up.
        self.by_column: dict[str, Counter[tuple[type, Any]] | None] = {}

    def add(self, columns: Mapping[str, Sequence[Any]]) -> None:
        for name, values in columns.items():
            counts = None
            if len(columns) <= _MOST_COLUMNS and self.by_column.get(name, ()) is not None:
                with suppress(TypeError):  # a list or an object
                    counts = Counter(zip(map(type, values), values, strict=True))
            is_long = any(kind is str and len(value) > _LONGEST_VALUE for kind, value in counts or ())
            self._add(name, None if is_long else counts)

    def update(self, other: Self) -> None:
        for name, counts in other.by_column.items():
            self._add(name, counts)

    def _add(self, name: str, counts: Counter[tuple[type, Any]] | None) -> None:
        if (own := self.by_column.setdefault(name, Counter())) is not None:
            own.update(counts)
            if counts is None or len(own) > MOST_CLASSES:
                self.by_column[name] = None
