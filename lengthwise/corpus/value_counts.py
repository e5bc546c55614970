"""Counting the values of every column that could be a label, so that no second pass is needed for it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.labels import MAX_CLASSES

# These bound the memory. Any other column is counted by reading it.
_MAX_COLUMNS = 100
_LONGEST_VALUE = 200

Counts = Counter[tuple[type, Any]]  # each value with its type, since 1, 1.0 and true are equal


class ValueCounts:
    def __init__(self) -> None:
        self.by_column: dict[str, Counts | None] = {}  # None for a column that was given up

    def add(self, columns: Mapping[str, Any]) -> None:
        for name, values in columns.items():
            self._add(name, _counted(values) if len(columns) <= _MAX_COLUMNS else None)

    def update(self, other: Self) -> None:
        for name, counts in other.by_column.items():
            self._add(name, counts)

    def _add(self, name: str, counts: Counts | None) -> None:
        if (so_far := self.by_column.setdefault(name, Counter())) is not None:
            so_far.update(counts)
            if counts is None or len(so_far) > MAX_CLASSES:
                self.by_column[name] = None


def _counted(values: Any) -> Counts | None:
    """Count the values of an Arrow string column or a Python list.

    Return None if they are too long, too many or nested.
    """
    if isinstance(values, pa.ChunkedArray):
        if has_longer(values, _LONGEST_VALUE) or len(found := pc.value_counts(values)) > MAX_CLASSES:
            return None
        cells, rows = (column.to_pylist() for column in found.flatten())
        return Counter({(str, cell): count for cell, count in zip(cells, rows, strict=True)})
    if any(type(value) is str and len(value) > _LONGEST_VALUE for value in values):
        return None
    try:
        return Counter(zip(map(type, values), values, strict=True))
    except TypeError:
        return None


def has_longer(texts: pa.ChunkedArray, characters: int) -> bool:
    """Return whether any text has more than this many characters.

    Byte lengths are checked first, which is faster.
    """
    max_bytes = pc.max(pc.binary_length(texts)).as_py() or 0
    if max_bytes <= characters or max_bytes > 4 * characters:
        return max_bytes > characters
    return pc.max(pc.utf8_length(texts)).as_py() > characters
