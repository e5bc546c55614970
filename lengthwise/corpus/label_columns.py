"""What a label column holds: one label a row or several, in the forms that people and labelling tools write.

Python sees each different cell once, and Arrow spreads the result over the rows.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MOST_CLASSES, is_missing, label_name
from lengthwise.core.progress import Progress
from lengthwise.corpus.arrow_types import MIXED, holds_text, json_values

ANSWER = "answer"  # the column in which Prodigy says whether a row's label was accepted
_NOT_ACCEPTED = ["reject", "ignore"]

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"-?\d+(?:\.\d*)?"
_WRITTEN_LIST = re.compile(rf"[\[({{](?:(?:{_QUOTED})[,\s]*)+[\])}}]|\[\s*(?:{_NUMBER}(?:[,\s]+|(?=\])))*\]")
_WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0{1,2}")

# Gives each cell of a column with its number of rows. With True, only rows that Prodigy accepted count.
CellCounter = Callable[[str, bool], Iterable[tuple[Any, int]]]


@dataclass(frozen=True)
class LabelColumn:
    """How a column's cells become labels."""

    name: str
    type: pa.DataType
    separator: str | None = None
    accepted_only: bool = False
    has_written_lists: bool = True
    is_indicator: bool = False  # each list has a 0 or a 1 for every label
    spellings: dict[str, str] = field(default_factory=dict)

    @property
    def has_several(self) -> bool:
        return pa.types.is_list(self.type)

    def parsed(self, cell: Any) -> Any:
        """One label, a tuple of labels, or None for an unlabelled row."""
        if isinstance(cell, str):
            cell = self._parsed_text(cell)
        if isinstance(cell, dict):
            cell = _chosen(cell)
        if not isinstance(cell, list | dict):
            return None if is_missing(cell) else cell
        if isinstance(cell, dict) or any(isinstance(item, list | tuple | dict) for item in cell):
            raise UsageError(
                f"Column {self.name!r} holds {str(cell)[:80]}, which is neither a label nor a list of "
                "labels. Name another column with --label-column."
            )
        if self.is_indicator:
            return tuple(place for place, item in enumerate(cell) if item)
        return tuple(item for item in cell if label_name(item) is not None)

    def _parsed_text(self, cell: str) -> Any:
        if not (text := cell.strip()):
            return None
        if self.has_written_lists and _WRITTEN_LIST.fullmatch(text):
            with suppress(ValueError, SyntaxError):
                items = re.findall(f"{_QUOTED}|{_NUMBER}", text)
                return [json.loads(item) if item[0] == '"' else ast.literal_eval(item) for item in items]
        if text.startswith(('{"', "{'")):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return json.loads(text) if text[1] == '"' else dict(ast.literal_eval(text))
        return [part.strip() for part in text.split(self.separator)] if self.separator else cell

    def spelled(self, labels: Any) -> list[Any]:
        """The different labels of a row that has been parsed, each in its one spelling."""
        items = labels if isinstance(labels, tuple) else [labels]
        return list(dict.fromkeys(self.spellings.get(item, item) for item in items))

    def applied(self, table: pa.Table) -> pa.Table:
        if self.accepted_only:
            table = table.filter(is_accepted(table))
        cells, places = _distinct(table[self.name])
        labels = pa.array([self._value(self.parsed(cell)) for cell in cells], self.type)
        return table.set_column(table.column_names.index(self.name), self.name, labels.take(places))

    def _value(self, labels: Any) -> Any:
        if labels is None:
            return None
        items, kind = self.spelled(labels), self.type.value_type if self.has_several else self.type
        if kind == pa.string():
            items = list(dict.fromkeys(item if isinstance(item, str) else label_name(item) for item in items))
        return items if self.has_several else next(iter(items), None)


@dataclass(frozen=True)
class FoundLabels:
    column: LabelColumn
    counts: Counter[Any]  # of rows, by what `LabelColumn.parsed` makes of them
    stored_type: pa.DataType
    rows_not_accepted: int = 0

    @classmethod
    def of(cls, schema: pa.Schema, name: str, counter: CellCounter, separator: str | None = None) -> Self:
        stored = schema.field(name).type
        answers: Counter[Any] = Counter()
        if name != ANSWER and ANSWER in schema.names and holds_text(schema.field(ANSWER).type):
            answers = _counts(LabelColumn(ANSWER, pa.string()), counter)
        is_prodigy = answers.keys() <= {"accept", *_NOT_ACCEPTED, None}
        not_accepted = sum(answers[answer] for answer in _NOT_ACCEPTED) if is_prodigy else 0
        column = LabelColumn(name, stored, separator, accepted_only=not_accepted > 0)
        counts = _counts(column, counter)
        lists = [labels for labels in counts if isinstance(labels, tuple)]
        if lists and any(isinstance(label, str) and label[0] in "([" for label in counts):
            column = replace(column, has_written_lists=False)  # they are ranges, such as [0,5] and (5,10]
            counts = _counts(column, counter)
        elif len(set(map(len, lists))) == 1 and len(lists[0]) > 1 and set().union(*lists) <= {0, 1}:
            column = replace(column, is_indicator=True)
            counts = _counts(column, counter)
        return cls(column, counts, stored, not_accepted)

    @property
    def has_lists(self) -> bool:
        return any(isinstance(labels, tuple) for labels in self.counts)

    @property
    def changes_nothing(self) -> bool:
        column = self.column
        is_plain = column.type == self.stored_type and not (self.has_lists or column.accepted_only)
        return is_plain and column.spellings.keys().isdisjoint(self.counts)

    def rows_by_label(self) -> Counter[Any]:
        rows: Counter[Any] = Counter()
        for labels, count in self.counts.items():
            if labels is not None:
                rows.update(dict.fromkeys(self.column.spelled(labels), count))
        return rows

    def without_one_label(self) -> list[tuple[list[Any], int]]:
        """Each list of several labels or none, with its number of rows. Those of several come first."""
        lists = [(self.column.spelled(labels), count) for labels, count in self.counts.items()]
        return sorted((entry for entry in lists if len(entry[0]) != 1), key=lambda entry: not entry[0])

    def typed(self, spellings: dict[str, str], as_lists: bool = False) -> Self:
        """With the plain type that holds its labels: a list, unless every labelled row has exactly one."""
        found = replace(self, column=replace(self.column, spellings=spellings))
        kind = self.stored_type
        if self.has_lists or kind == MIXED or pa.types.is_nested(kind):
            kind = pa.int64() if all(map(_is_whole_number, found.rows_by_label() or [""])) else pa.string()
        elif pa.types.is_dictionary(kind):
            kind = kind.value_type
        if as_lists or found.without_one_label():
            kind = pa.list_(kind)
        return replace(found, column=replace(found.column, type=kind))


def spelled_alike(columns: Sequence[FoundLabels], progress: Progress) -> list[FoundLabels]:
    """The columns of some inputs, with each label spelled one way in all of them.

    A number or a truth value decides the spelling, since its column can't change. Or else the first input's
    commonest form does.
    """
    forms: dict[str, list[Any]] = {}
    for found in columns:
        if found.rows_not_accepted:
            progress.warn(
                f"{found.rows_not_accepted:,} rows are left out, since their {ANSWER!r} is reject or ignore."
            )
        if found.column.is_indicator:
            progress.notice(f"The lists of 0 and 1 in {found.column.name!r} mark labels by their place.")
        for label, _ in found.rows_by_label().most_common():
            name = " ".join(normalize("NFKC", shown_name(label)).casefold().split())
            known = forms.setdefault(whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(name)) else name, [])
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
    """A string stays as it was given, but for its outer spaces."""
    return label.strip() if isinstance(label, str) else str(label_name(label))


def cell_counts(tables: Iterable[pa.Table], column: str, accepted_only: bool) -> Iterator[tuple[Any, int]]:
    for table in tables:
        if accepted_only:
            table = table.filter(is_accepted(table))
        cells, places = _distinct(table[column])
        for entry in pc.value_counts(places).to_pylist():
            yield cells[entry["values"]], entry["counts"]


def _counts(column: LabelColumn, counter: CellCounter) -> Counter[Any]:
    """It ends early if there are more values than any label column has."""
    counts: Counter[Any] = Counter()
    different_labels: set[Any] = set()
    for cell, rows in counter(column.name, column.accepted_only):
        labels = column.parsed(cell)
        counts[labels] += rows
        different_labels.update(labels if isinstance(labels, tuple) else [labels])
        different_labels.discard(None)
        if len(different_labels) > MOST_CLASSES:
            break
    return counts


def _distinct(column: pa.ChunkedArray) -> tuple[list[Any], pa.Array]:
    """The different cells, and each row's place among them."""
    keys = cells = column.combine_chunks()
    if cells.type == MIXED:
        keys = cells.storage
    elif pa.types.is_dictionary(cells.type):
        keys = cells.dictionary_decode()
    elif isinstance(cells, pa.ListArray | pa.LargeListArray) and not cells.values.null_count:
        with suppress(pa.ArrowException):  # its items are nested too
            keys = pc.binary_join(cells.cast(pa.list_(pa.string())), "\x1f")
    if pa.types.is_nested(keys.type) or pa.types.is_null(keys.type):
        return cells.to_pylist(), pa.array(range(len(cells)), pa.int32())
    encoded = keys.dictionary_encode(null_encoding="encode")
    return json_values(cells.take(pc.index_in(encoded.dictionary, keys))), encoded.indices


def is_accepted(table: pa.Table) -> pa.ChunkedArray:
    return pc.invert(pc.is_in(table[ANSWER].cast(pa.string()), pa.array(_NOT_ACCEPTED)))


def _chosen(cell: dict[str, Any]) -> Any:
    """The labels in Label Studio's choices or in spaCy's cats. Any other object is left as it is."""
    if "choices" in cell:
        return cell["choices"]
    if all(isinstance(score, int | float | None) and 0 <= (score or 0) <= 1 for score in cell.values()):
        is_labelled = any(score is not None for score in cell.values())
        return [label for label, score in cell.items() if (score or 0) >= 0.5] if is_labelled else None
    return cell


def _is_whole_number(label: Any) -> bool:
    return type(label) in (int, float) and abs(label) < 2**53 and label == int(label)
