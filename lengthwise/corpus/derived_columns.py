"""Columns that an option names but the input doesn't store.

They are a nested field (`meta.topic`), joined texts (`title,body`), and the labels that one 0/1 column for
each label stands for (`billing,delivery`). Each is added under the name that was given.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import find_column, listed, require
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name
from lengthwise.corpus.arrow_types import json_values
from lengthwise.corpus.edits import AnySource, Computed, Source, decoded, first_cells, with_column
from lengthwise.corpus.typed_tables import overlong_rows

_MARKS = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_NOT_SCORED = "-1"  # as in Jigsaw's test labels


def parts_of(names: Sequence[str], column: str) -> list[str]:
    """Split a joined name such as `title,body` into its columns. Any other name is returned alone."""
    parts = [find_column(names, part) for part in column.split(",")]
    return [column] if None in parts else list(map(str, parts))


def with_nested(source: AnySource, name: str | None) -> AnySource:
    """Add the nested field that a dotted name refers to as a column.

    Any other name leaves the source unchanged.
    """
    if name is None or find_column(source.schema.names, name):
        return source
    steps = name.strip().split(".")
    for end in reversed(range(1, len(steps))):  # a column's own name may have dots too
        if column := find_column(source.schema.names, ".".join(steps[:end])):
            return source.edited(_nested(source, name.strip(), column, steps[end:]))
    return source


def with_text(source: AnySource, name: str | None) -> AnySource:
    if name is None or "," not in name or find_column(source.schema.names, name):
        return with_nested(source, name)
    source, parts = _with_parts(source, name, "--text-column")
    return source.edited(Joined(parts, name))


def with_label(source: AnySource, name: str | None) -> AnySource:
    if name is None or "," not in name or find_column(source.schema.names, name):
        return with_nested(source, name)
    source, parts = _with_parts(source, name, "--label-column")
    fields = [pa.field(name, pa.list_(pa.string()))]
    return source.edited(Computed(parts, partial(_marked_labels, name, parts), fields))


def indicator_columns(source: Source, names: Iterable[str]) -> list[str]:
    """Return the columns among `names` whose first rows hold only 0 and 1."""
    return [name for name in names if {*map(label_name, first_cells(source, name))} - {None} == {"0", "1"}]


def _with_parts(source: AnySource, name: str, option: str) -> tuple[AnySource, list[str]]:
    for part in name.split(","):
        source = with_nested(source, part)
    return source, [require(source.schema.names, part, option) for part in name.split(",")]


@dataclass(frozen=True)
class Joined:
    sources: Sequence[str]
    name: str

    @property
    def fields(self) -> list[pa.Field]:
        return [pa.field(self.name, pa.string())]

    def applied(self, table: pa.Table) -> pa.Table:
        rows = zip(*(json_values(table[part]) for part in self.sources), strict=True)
        texts = ["\n".join(str(part) for part in row if part not in (None, "")) for row in rows]
        return with_column(table, self.fields[0], pa.array(texts, pa.string()))


@dataclass(frozen=True)
class _StructField:
    sources: Sequence[str]
    steps: list[str]
    fields: Sequence[pa.Field]

    def applied(self, table: pa.Table) -> pa.Table:
        values = pc.struct_field(table[self.sources[0]], self.steps)
        for bad in overlong_rows(pa.table([values], [""]), "", 0):
            raise UsageError(f"In column {self.fields[0].name!r}, {bad.problem}")
        return with_column(table, self.fields[0], values)


def _nested(source: Source, name: str, column: str, steps: list[str]) -> _StructField | Computed:
    kind = source.schema.field(column).type
    for step in steps:
        kind = (
            kind[step].type if kind is not None and pa.types.is_struct(kind) and step in kind.names else None
        )
    if kind is not None:
        return _StructField([column], steps, [pa.field(name, kind)])
    computed = Computed.of(source, [column], partial(_field_of, name, steps))
    if computed.fields and computed.fields[0].type == pa.null():
        objects = (cell for cell in map(decoded, first_cells(source, column)) if isinstance(cell, dict))
        fields = dict.fromkeys(f"{column}.{key}" for cell in objects for key in cell)
        raise UsageError(f"No row has the field {name!r}. The fields of {column!r} are: {listed(fields)}.")
    return computed


def _field_of(name: str, steps: list[str], cell: Any) -> dict[str, Any]:
    return {name: _within(decoded(cell), steps)}


def _within(value: Any, steps: list[str]) -> Any:
    """Follow a path into a nested value.

    In a list, a number selects that item, from 0, and a name selects that field of every item.
    """
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)  # Arrow gives a map as a list of pairs
    if isinstance(value, dict):
        return _within(value.get(step), rest)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        return _within(value[int(step)], rest) if int(step) < len(value) else None
    return [_within(item, steps) for item in value]


def _marked_labels(name: str, labels: Sequence[str], *cells: Any) -> dict[str, list[str] | None]:
    """Convert a row's indicator cells to a list of labels, or to None if all of them are empty."""
    marks = list(map(_is_marked, labels, cells))
    marked = [label for label, mark in zip(labels, marks, strict=True) if mark]
    return {name: None if marks.count(None) == len(marks) else marked}


def _is_marked(column: str, cell: Any) -> bool | None:
    if (mark := label_name(cell)) in (None, _NOT_SCORED):
        return None
    if (known := _MARKS.get(str(mark).lower())) is not None:
        return known
    try:
        if 0 <= (share := float(str(mark).replace(",", "."))) <= 1:  # the share of annotators who agree
            return share >= 0.5
    except ValueError:
        pass
    raise UsageError(
        f"With several --label-column, each is one label and holds 0 or 1, but {column!r} holds "
        f"{str(cell)[:80]!r}. Fix that cell, or name only the one column that holds the labels."
    )
