"""A column of numbers to predict, such as scores, however a file writes them."""

import math
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.errors import UsageError
from lengthwise.core.labels import FEW_CLASSES, MAX_CLASSES, is_missing
from lengthwise.corpus.arrow_types import holds_text, json_values
from lengthwise.corpus.edits import Source, with_column

_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_DECIMAL_POINT = re.compile(r"[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class NumberColumn:
    """Converts a column to floats. An empty cell, or one such as NA, has no number."""

    name: str
    has_decimal_comma: bool = False

    @classmethod
    def of(cls, source: Source, name: str) -> Self:
        if not holds_text(source.schema.field(name).type):
            return cls(name)
        cells = [_cleaned(cell) for cell, _ in islice(source.cell_counts(name), MAX_CLASSES) if cell]
        by_point, by_comma = (
            {cell for cell in cells if form.fullmatch(cell)} for form in (_DECIMAL_POINT, _DECIMAL_COMMA)
        )
        if by_point == by_comma and (
            unclear := next((cell for cell in cells if cell in by_point and "," in cell), None)
        ):
            raise UsageError(
                f"Is the comma of {unclear!r} in column {name!r} a decimal comma, or does it mark thousands? "
                "Save the numbers with a decimal point, and without a mark for thousands."
            )
        return cls(name, len(by_comma) > len(by_point))

    @property
    def sources(self) -> list[str]:
        return [self.name]

    @property
    def fields(self) -> list[pa.Field]:
        return [pa.field(self.name, pa.float64())]

    def applied(self, table: pa.Table) -> pa.Table:
        cells = table[self.name]
        is_numeric = pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)
        if is_numeric and pc.all(pc.is_finite(numbers := cells.cast(pa.float64(), safe=False))).as_py():
            return with_column(table, self.fields[0], numbers)
        return with_column(
            table, self.fields[0], pa.array(map(self._number, json_values(cells)), pa.float64())
        )

    def _number(self, cell: Any) -> float | None:
        if is_missing(cell) or (text := _cleaned(cell)) in _NO_NUMBER:
            return None
        if isinstance(cell, bool):
            return float(cell)
        form, thousands = (_DECIMAL_COMMA, ".") if self.has_decimal_comma else (_DECIMAL_POINT, ",")
        if form.fullmatch(text) and math.isfinite(
            number := float(text.replace(thousands, "").replace(",", "."))
        ):
            return number
        raise UsageError(
            f"Column {self.name!r} holds {str(cell)[:60]!r}, and regression needs a number in each row. "
            "Correct or empty that cell, or check which column is meant."
        )


def has_many_fractions(source: Source, name: str) -> bool:
    """Return whether a column has too many different fractions to be classes, such as half stars."""
    kind = source.schema.field(name).type
    if pa.types.is_integer(kind) or pa.types.is_nested(kind):
        return False
    fractions, others = set[str](), set[str]()
    for cell, _ in islice(source.cell_counts(name), 4 * MAX_CLASSES):
        text = _cleaned(cell)
        if not (_DECIMAL_POINT.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text)):
            others.add(text)
        elif re.search(r"[.,]\d*[1-9]|e-", text):
            fractions.add(text)
        if max(len(fractions), len(others)) > FEW_CLASSES:
            break
    return len(fractions) > FEW_CLASSES


def _cleaned(cell: Any) -> str:
    return str(cell).strip().lower().replace("−", "-")
