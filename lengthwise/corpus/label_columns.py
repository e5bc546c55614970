"""What a column of labels or predictions holds: one label a row or several.

Python sees each different cell once, and Arrow spreads the result over the rows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MAX_CLASSES, is_missing, label_name, spelling_key
from lengthwise.core.progress import Progress
from lengthwise.corpus.arrow_types import MIXED, holds_text, json_values
from lengthwise.corpus.edits import Source, with_column
from lengthwise.corpus.label_cells import bare_list, labels_in_object, written_list, written_object


@dataclass(frozen=True)
class KnownLabels:
    """The labels of a model or of the training rows, which resolve ambiguities in another input's labels."""

    names: Set[str]
    has_several: bool = False
    is_indicator: bool = False


@dataclass(frozen=True)
class LabelColumn:
    """How a column's cells become labels."""

    name: str
    type: pa.DataType
    separator: str | None = None
    has_written_lists: bool = True
    has_bare_lists: bool = False  # as in [a, b]
    is_indicator: bool = False  # each list has a 0 or a 1 for every label
    empty: str | None = None  # the user's --empty-labels
    spellings: dict[str, str] = field(default_factory=dict)

    @property
    def has_several(self) -> bool:
        return pa.types.is_list(self.type)

    @property
    def sources(self) -> list[str]:
        return [self.name]

    @property
    def fields(self) -> list[pa.Field]:
        return [pa.field(self.name, self.type)]

    def parsed(self, cell: Any) -> Any:
        """Parse a cell into one label, a tuple of labels, or None for an unlabelled row."""
        labels = self._parsed_cell(cell)
        if self.empty and labels in (None, ()):
            return None if self.empty == "skip" else ()
        return labels

    def _parsed_cell(self, cell: Any) -> Any:
        if isinstance(cell, str):
            cell = self._parsed_text(cell)
        if isinstance(cell, dict):
            cell = labels_in_object(cell)
        if not isinstance(cell, list | dict):
            return None if is_missing(cell) else cell
        if isinstance(cell, dict) or any(isinstance(item, list | tuple | dict) for item in cell):
            raise UsageError(
                f"Column {self.name!r} holds {str(cell)[:80]}, which is neither a label nor a list of "
                f"labels. Name another with --label-column, or one of its fields as {self.name}.FIELD."
            )
        if self.is_indicator:
            return tuple(index for index, item in enumerate(cell) if item)
        return tuple(item for item in cell if label_name(item) is not None)

    def _parsed_text(self, cell: str) -> Any:
        if not (text := cell.strip()):
            return None
        if self.has_written_lists and (items := written_list(text)) is not None:
            return items
        if (fields := written_object(text)) is not None:
            return fields
        if self.has_bare_lists and (items := bare_list(text, self.separator or ",")) is not None:
            return items
        return [part.strip() for part in text.split(self.separator)] if self.separator else cell

    def spelled(self, labels: Any) -> list[Any]:
        """Return the distinct labels of a parsed row, each in its canonical spelling."""
        items = labels if isinstance(labels, tuple) else [labels]
        return list(dict.fromkeys(self.spellings.get(item, item) for item in items))

    def applied(self, table: pa.Table) -> pa.Table:
        cells, indices = _distinct(table[self.name])
        labels = pa.array([self._value(self.parsed(cell)) for cell in cells], self.type)
        return with_column(table, self.fields[0], labels.take(indices))

    def _value(self, labels: Any) -> Any:
        if labels is None:
            return None
        items, kind = self.spelled(labels), self.type.value_type if self.has_several else self.type
        if kind == pa.string():
            items = list(dict.fromkeys(item if isinstance(item, str) else label_name(item) for item in items))
        return items if self.has_several else next(iter(items), None)


@dataclass(frozen=True)
class FoundLabels:
    """A label column's parsing rules and label counts, as found from its cells."""

    column: LabelColumn
    counts: Counter[Any]  # of rows, by what `LabelColumn.parsed` makes of them
    stored_type: pa.DataType

    @classmethod
    def of(
        cls,
        source: Source,
        name: str,
        separator: str | None = None,
        known: KnownLabels | None = None,
        empty: str | None = None,
    ) -> Self:
        stored = source.schema.field(name).type
        column = LabelColumn(name, stored, separator)
        counts = _counts(column, source)
        lists = [labels for labels in counts if isinstance(labels, tuple)]
        if any(isinstance(label, str) and label.lstrip()[0] in "([{" for label in _labels_in(counts)):
            bare = replace(column, has_bare_lists=True)
            if _are_bare_lists(_counts(bare, source), known):
                column = bare
            elif lists and not any(isinstance(label, str) for label in _labels_in(lists)):
                column = replace(column, has_written_lists=False)  # they are ranges, such as [0,5] and (5,10]
        elif _are_indicators(lists, known):
            column = replace(column, is_indicator=True)
        # A row of zeros is an answer, and so is never skipped.
        column = replace(column, empty=None if column.is_indicator and empty == "skip" else empty)
        return cls(
            column,
            counts if column == LabelColumn(name, stored, separator) else _counts(column, source),
            stored,
        )

    def as_known(self) -> KnownLabels:
        names = {str(label_name(label)) for label in self.rows_by_label()}
        return KnownLabels(names, bool(self.without_one_label()), self.column.is_indicator)

    @property
    def has_lists(self) -> bool:
        return any(isinstance(labels, tuple) for labels in self.counts)

    @property
    def changes_nothing(self) -> bool:
        column = self.column
        is_plain = column.type == self.stored_type and not (self.has_lists or column.empty)
        return is_plain and column.spellings.keys().isdisjoint(self.counts)

    def rows_by_label(self) -> Counter[Any]:
        rows: Counter[Any] = Counter()
        for labels, count in self.counts.items():
            if labels is not None:
                rows.update(dict.fromkeys(self.column.spelled(labels), count))
        return rows

    def without_one_label(self) -> list[tuple[list[Any], int]]:
        """Return each label list that has several labels or none, with its row count.

        Empty lists come last.
        """
        lists = [(self.column.spelled(labels), count) for labels, count in self.counts.items()]
        return sorted((entry for entry in lists if len(entry[0]) != 1), key=lambda entry: not entry[0])

    def typed(self, spellings: dict[str, str], as_lists: bool = False) -> Self:
        """Return a copy with the spellings and an Arrow type set.

        The type is a list unless every labelled row has exactly one label.
        """
        found = replace(self, column=replace(self.column, spellings=spellings))
        kind = self.stored_type
        if hasattr(kind, "value_field") and not self.column.is_indicator:
            kind = kind.value_type
            kind = pa.string() if holds_text(kind) or pa.types.is_null(kind) else kind
        elif self.has_lists or kind == MIXED or pa.types.is_nested(kind):
            kind = _type_of(list(found.rows_by_label()), kind)
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
        if as_lists or found.without_one_label():
            kind = pa.list_(kind)
        return replace(found, column=replace(found.column, type=kind))


def spelled_alike(columns: Sequence[FoundLabels], progress: Progress) -> list[FoundLabels]:
    """Return each label one spelling across the label columns of several inputs.

    A number or a boolean decides the spelling, since its column can't change. Otherwise, the first input's
    most common form does.
    """
    forms: dict[str, list[Any]] = {}
    for found in columns:
        if found.column.is_indicator:
            progress.notice(f"The lists of 0 and 1 in {found.column.name!r} mark labels by position.")
        for label, _ in found.rows_by_label().most_common():
            known = forms.setdefault(spelling_key(shown_name(label)), [])
            if label not in known:
                known.append(label)
    spellings: dict[str, str] = {}
    for labels in forms.values():
        name = shown_name(min(labels, key=lambda label: isinstance(label, str)))
        others = {label: name for label in labels if isinstance(label, str) and label != name}
        spellings |= others
        if others and len(labels) > 1:
            progress.warn(f"The labels {listed(labels)} are read as one: {name!r}.")
    return [found.typed(spellings) for found in columns]


def shown_name(label: object) -> str:
    """Return a label for display. A string is only stripped of surrounding spaces."""
    return label.strip() if isinstance(label, str) else str(label_name(label))


def cell_counts(tables: Iterable[pa.Table], column: str) -> Iterator[tuple[Any, int]]:
    for table in tables:
        cells, indices = _distinct(table[column])
        for entry in pc.value_counts(indices).to_pylist():
            yield cells[entry["values"]], entry["counts"]


def _counts(column: LabelColumn, source: Source) -> Counter[Any]:
    """Count the rows by parsed label. Counting stops early past `MAX_CLASSES` distinct labels."""
    counts: Counter[Any] = Counter()
    different_labels: set[Any] = set()
    for cell, rows in source.cell_counts(column.name):
        labels = column.parsed(cell)
        counts[labels] += rows
        different_labels.update(labels if isinstance(labels, tuple) else [labels])
        different_labels.discard(None)
        if len(different_labels) > MAX_CLASSES:
            break
    return counts


def _distinct(column: pa.ChunkedArray) -> tuple[list[Any], pa.Array]:
    """Return the distinct cells, and each row's index into them."""
    keys = cells = column.combine_chunks()
    if cells.type == MIXED:
        keys = cells.storage
    elif pa.types.is_dictionary(cells.type):
        keys = cells.dictionary_decode()
    elif isinstance(cells, pa.ListArray | pa.LargeListArray) and not cells.values.null_count:
        with suppress(pa.ArrowException):  # its items are nested too
            keys = pc.binary_join(cells.cast(pa.list_(pa.string())), "\x1f")
    if pa.types.is_nested(keys.type) or pa.types.is_null(keys.type):
        return json_values(cells), pa.array(range(len(cells)), pa.int32())
    encoded = keys.dictionary_encode(null_encoding="encode")
    return json_values(cells.take(pc.index_in(encoded.dictionary, keys))), encoded.indices


def _labels_in(rows: Iterable[Any]) -> set[Any]:
    return {label for row in rows for label in (row if isinstance(row, tuple) else [row])} - {None}


def _are_bare_lists(counts: Counter[Any], known: KnownLabels | None) -> bool:
    """Return whether cells such as [a, b] are lists of labels.

    Labels recur in different lists, whereas the bounds of ranges, or a class such as [deleted], don't.
    """
    rows = counts.keys() - {None}
    if not all(isinstance(row, tuple) for row in rows):
        return False
    labels = _labels_in(rows)
    return len(labels) < len(rows) or (known is not None and not known.names.isdisjoint(labels))


def _are_indicators(lists: list[tuple[Any, ...]], known: KnownLabels | None) -> bool:
    """Return whether lists of 0 and 1 are multi-hot vectors rather than label ids.

    Ids don't repeat in a list, so only [0, 1] and [1, 0] are ambiguous.
    """
    if len(set(map(len, lists))) != 1 or len(lists[0]) < 2 or not _labels_in(lists) <= {0, 1}:
        return False
    if known is None or any(len(set(row)) < len(row) for row in lists):
        return True
    return len(known.names) <= 2 and (known.is_indicator or len(lists) == 2)


def _type_of(labels: list[Any], stored: pa.DataType) -> pa.DataType:
    """Choose an Arrow type for labels that were parsed from text, or whose column has mixed types."""
    kinds = set(map(type, labels))
    if labels and all(map(_is_whole_number, labels)):
        return pa.int64()
    if kinds == {bool}:
        return pa.bool_()
    if float in kinds and kinds <= {int, float}:
        return pa.float64()
    return stored if kinds and kinds.isdisjoint((str, int, float, bool)) else pa.string()


def _is_whole_number(label: Any) -> bool:
    return type(label) in (int, float) and abs(label) < 2**53 and label == int(label)
