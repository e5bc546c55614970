"""Counting, for `guided`, which tokens each class's rows hold."""

import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.methods.scoring.guide import count_rows
from lengthwise.methods.tokenizer import Tokenizer

COUNTS = pa.schema({"label": pa.string()} | dict.fromkeys(["rows", "cells", "counts"], pa.list_(pa.int64())))


class CountTokens:
    """Maps rows to one row of sparse counts for each of their labels."""

    def __init__(self, tokenizer: Tokenizer, columns: Columns) -> None:
        self.tokenizer, self.columns = tokenizer, columns

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.columns.label is not None
        labels = arrow.read_labels(table, self.columns.label)
        if None in labels:
            raise UsageError(f"Some rows have no label in {self.columns.label!r}. Label or remove them.")
        tokens = arrow.tokenize(table, self.columns, self.tokenizer)
        entries = count_rows(tokens, list(map(str, labels)), self.tokenizer.size)
        return pa.Table.from_pylist(
            [dict(zip(COUNTS.names, entry, strict=True)) for entry in entries], COUNTS
        )
