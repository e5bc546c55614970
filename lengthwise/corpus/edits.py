"""What the reader does to stored rows: it computes columns from others, and leaves rows out."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import check_columns
from lengthwise.core.errors import UsageError
from lengthwise.corpus.arrow_types import MIXED, common_type, json_array, json_values, type_of_values
from lengthwise.corpus.table_file import overlong

SAMPLE_ROWS = 1000


class Edit(Protocol):
    """A change to rows that reads the columns `sources`, and adds or replaces those in `fields`."""

    @property
    def sources(self) -> Sequence[str]: ...
    @property
    def fields(self) -> Sequence[pa.Field]: ...
    def applied(self, table: pa.Table) -> pa.Table: ...


class Source(Protocol):
    """Rows that can be edited before they are read: files, a table in memory or a Ray dataset."""

    @property
    def schema(self) -> pa.Schema: ...
    @property
    def format(self) -> str: ...
    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]: ...
    def cell_counts(self, column: str) -> Iterable[tuple[Any, int]]: ...
    def edited(self, edit: Edit) -> Self: ...


AnySource = TypeVar("AnySource", bound=Source)


def cells(source: Source, column: str) -> Iterator[Any]:
    return (cell for table in source.tables([column]) for cell in json_values(table[column]))


def first_cells(source: Source, column: str) -> list[Any]:
    return list(islice(cells(source, column), SAMPLE_ROWS))


def decoded(cell: Any) -> Any:
    """Parse a cell that holds a list or an object as JSON text, as in CSV files.

    Return any other cell unchanged.
    """
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def edited_schema(schema: pa.Schema, edit: Edit) -> pa.Schema:
    for field in edit.fields:
        index = schema.get_field_index(field.name)
        schema = schema.append(field) if index < 0 else schema.set(index, field)
    return schema


def with_column(table: pa.Table, field: pa.Field, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    index = table.schema.get_field_index(field.name)
    return table.append_column(field, values) if index < 0 else table.set_column(index, field, values)


def needed_for(columns: Iterable[str], edits: Sequence[Edit]) -> tuple[set[str], list[Edit]]:
    """Return the columns and the edits that these columns depend on."""
    names, needed = set(columns), []
    for edit in reversed(edits):
        if isinstance(edit, WithoutRows) or any(field.name in names for field in edit.fields):
            names.update(edit.sources)
            needed.append(edit)
    return names, needed[::-1]


@dataclass(frozen=True)
class Computed:
    """Columns that `function` makes of each row. It takes the cells of `sources`, and gives cells by name."""

    sources: Sequence[str]
    function: Callable[..., Mapping[str, Any]]
    fields: Sequence[pa.Field] = ()

    @classmethod
    def of(
        cls, source: Source, sources: Sequence[str], function: Callable[..., Mapping[str, Any]]
    ) -> "Computed":
        """Go through all rows, to find which columns the function gives and what their types are."""
        types: dict[str, pa.DataType] = {}
        kinds: dict[str, set[type]] = {}
        for rows in map(cls(sources, function)._rows, source.tables(sources)):
            for name in dict.fromkeys(name for row in rows for name in row):
                values = [row.get(name) for row in rows]
                types[name] = common_type(types.get(name, pa.null()), type_of_values(values))
                kinds.setdefault(name, set()).update(map(type, values))
            check_columns(len(types), "The input")
        for name, kind in types.items():
            if kind == MIXED and str in kinds[name] and kinds[name].isdisjoint((list, dict)):
                types[name] = pa.string()  # a stray number among texts is a text
        return cls(sources, function, list(pa.schema(types)))

    def applied(self, table: pa.Table) -> pa.Table:
        rows = self._rows(table)
        for field in self.fields:
            values = [row.get(field.name) for row in rows]
            table = with_column(table, field, json_array(values, field.type))
        return table

    def _rows(self, table: pa.Table) -> list[Mapping[str, Any]]:
        rows = list(map(self.function, *(json_values(table[name]) for name in self.sources)))
        if problem := overlong(value for row in rows for value in row.values()):
            raise UsageError(f"In column {self.sources[0]!r}, {problem}")
        return rows


@dataclass(frozen=True)
class WithoutRows:
    """Leaves out the rows in which `column` is one of `values`. Without values, those in which it is null."""

    column: str
    values: Sequence[str] = ()
    fields: Sequence[pa.Field] = ()

    @property
    def sources(self) -> list[str]:
        return [self.column]

    def applied(self, table: pa.Table) -> pa.Table:
        column = table[self.column]
        if not self.values:
            return table.filter(column.is_valid())
        return table.filter(pc.invert(pc.is_in(column.cast(pa.string()), pa.array(self.values))))
