"""The two things that the reader does to rows: it joins text columns, and spells each label one way."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from unicodedata import normalize

import pyarrow as pa

from lengthwise.core.columns import find_column, listed, require
from lengthwise.core.labels import label_name
from lengthwise.corpus.json_files import MIXED, json_values


@dataclass(frozen=True)
class Edits:
    joined: str | None = None  # the new column
    parts: tuple[str, ...] = ()
    label: str | None = None
    spellings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def joining(cls, schema: pa.Schema, text_column: str | None) -> Self:
        if text_column is None or "," not in text_column or find_column(schema.names, text_column):
            return cls()
        return cls(
            text_column,
            tuple(require(schema.names, part, "--text-column") for part in text_column.split(",")),
        )

    def schema(self, read: pa.Schema) -> pa.Schema:
        return read if self.joined is None else read.append(pa.field(self.joined, pa.string()))

    def applied(self, table: pa.Table) -> pa.Table:
        if self.joined is not None:
            rows = zip(*(json_values(table[part]) for part in self.parts), strict=True)
            texts = ["\n".join(str(part) for part in row if part not in (None, "")) for row in rows]
            table = table.append_column(self.joined, pa.array(texts, pa.string()))
        if self.spellings:
            own = table.schema.field(self.label)
            labels = [
                self.spellings.get(v, v) if isinstance(v, str) else v for v in json_values(table[self.label])
            ]
            if own.type == MIXED:
                labels = [None if label is None else json.dumps(label) for label in labels]
            table = table.set_column(table.column_names.index(self.label), own, pa.array(labels, own.type))
        return table


def one_spelling(counts: Sequence[Counter[Any]]) -> tuple[dict[str, str], list[str]]:
    """For the labels of some files: the strings to replace, and notices of the labels that had several forms.

    A number or a truth value decides, since its column can't change. Or else the first file's commonest does.
    """
    forms: dict[str, list[Any]] = {}
    for value in (value for own in counts for value, _ in own.most_common()):
        if (name := label_name(value)) is not None:
            known = forms.setdefault(" ".join(normalize("NFKC", name).casefold().split()), [])
            known += [value] * (value not in known)
    spellings: dict[str, str] = {}
    notices = []
    for values in forms.values():
        name = str(label_name(min(values, key=lambda value: isinstance(value, str))))
        own = {value: name for value in values if isinstance(value, str) and value != name}
        spellings |= own
        if own and len(values) > 1:
            notices.append(f"The labels {listed(values)} are read as one: {name!r}.")
    return spellings, notices
