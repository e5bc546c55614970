"""The two things that the reader does to rows: it joins text columns, and turns cells into labels."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from lengthwise.core.columns import find_column, require
from lengthwise.corpus.arrow_types import json_values
from lengthwise.corpus.label_columns import LabelColumn


@dataclass(frozen=True)
class Edits:
    joined: str | None = None  # the new column
    parts: tuple[str, ...] = ()
    labels: tuple[LabelColumn, ...] = ()

    @classmethod
    def joining(cls, schema: pa.Schema, text_column: str | None) -> Self:
        if text_column is None or "," not in text_column or find_column(schema.names, text_column):
            return cls()
        parts = tuple(require(schema.names, part, "--text-column") for part in text_column.split(","))
        return cls(text_column, parts)

    def schema(self, read: pa.Schema) -> pa.Schema:
        for column in self.labels:
            read = read.set(read.get_field_index(column.name), pa.field(column.name, column.type))
        return read if self.joined is None else read.append(pa.field(self.joined, pa.string()))

    def applied(self, table: pa.Table) -> pa.Table:
        if self.joined is not None:
            rows = zip(*(json_values(table[part]) for part in self.parts), strict=True)
            texts = ["\n".join(str(part) for part in row if part not in (None, "")) for row in rows]
            table = table.append_column(self.joined, pa.array(texts, pa.string()))
        for column in self.labels:
            table = column.applied(table)
        return table
