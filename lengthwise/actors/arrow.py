"""Converting texts, tokens and results between Arrow tables and NumPy arrays."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.core.columns import Columns
from lengthwise.core.labels import label_name
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.tokens import Tokens, interleave
from lengthwise.text.utf8 import Utf8Texts

# Columns that pass between steps, and never reach an output.
INTERNAL = "__lengthwise_"
ROW_NUMBER = INTERNAL + "row"
_FIRST_LENGTH = INTERNAL + "first_length"
_TOKEN_COLUMNS = [INTERNAL + name for name in ("ids", "starts", "ends")]


def read_texts(table: pa.Table, columns: Columns) -> tuple[list[str | None], list[str | None] | None]:
    return table[columns.text].to_pylist(), None if columns.pair is None else table[columns.pair].to_pylist()


def utf8_texts(column: pa.ChunkedArray | pa.Array) -> Utf8Texts:
    """Return the column's own bytes, which are copied only if it has several chunks or a missing text."""
    column = pc.fill_null(column.cast(pa.large_string()), "")
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, bounds, data = column.buffers()
    return Utf8Texts(
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(bounds, np.int64, len(column) + 1, column.offset * 8),
    )


def read_utf8(table: pa.Table, columns: Columns) -> tuple[Utf8Texts, Utf8Texts | None]:
    return utf8_texts(table[columns.text]), None if columns.pair is None else utf8_texts(table[columns.pair])


def label_names(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Return each label's name, or null where it is missing.

    Only the different labels become Python objects.
    """
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if is_list(column.type):
        bounds = pa.array(bounds_of(pc.list_value_length(column).fill_null(0).to_numpy()), pa.int32())
        return pa.ListArray.from_arrays(bounds, label_names(column.flatten()), mask=column.is_null())
    is_json = column.type == pa.json_()  # numbers mixed with strings, from JSON Lines
    encoded = (column.storage if is_json else column).dictionary_encode()
    values = [value and json.loads(value) if is_json else value for value in encoded.dictionary.to_pylist()]
    return pa.array(map(label_name, values), pa.string()).take(encoded.indices)


def is_list(column_type: pa.DataType) -> bool:
    return hasattr(column_type, "value_field")


def read_labels(table: pa.Table, column: str) -> list[str | None]:
    return label_names(table[column]).to_pylist()


def tokenize(table: pa.Table, columns: Columns, tokenizer: Tokenizer) -> Tokens:
    return tokenizer.tokenize(*read_texts(table, columns))


def lists(bounds: Ints, values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), pa.array(np.ascontiguousarray(values)))


def flat(column: pa.ChunkedArray) -> np.ndarray:
    return pc.list_flatten(column).to_numpy().copy()


def rows_of(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.reshape(-1), matrix.shape[1])


def matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Convert a column of fixed-size lists to a matrix. This is the inverse of `rows_of`."""
    return flat(column).reshape(-1, column.type.list_size)


def list_lengths(column: pa.ChunkedArray) -> Ints:
    return pc.list_value_length(column).to_numpy()


def with_tokens(table: pa.Table, tokens: Tokens) -> pa.Table:
    for name, values in zip(_TOKEN_COLUMNS, (tokens.ids, tokens.starts, tokens.ends), strict=True):
        table = table.append_column(name, lists(tokens.row_bounds, values))
    return table.append_column(_FIRST_LENGTH, pa.array(np.diff(tokens.bounds)[:: tokens.texts_per_row]))


def stored_tokens(table: pa.Table, columns: Columns) -> Tokens:
    """Read the tokens that `with_tokens` put in the table."""
    lengths = list_lengths(table[_TOKEN_COLUMNS[0]])
    if columns.pair is not None:
        first = table[_FIRST_LENGTH].to_numpy()
        lengths = np.stack([first, lengths - first], axis=1).reshape(-1)
    sources = interleave(*read_texts(table, columns))
    return Tokens(
        sources, len(columns.text_inputs), bounds_of(lengths), *(flat(table[c]) for c in _TOKEN_COLUMNS)
    )


def with_row_numbers(table: pa.Table, first: int) -> pa.Table:
    return table.append_column(ROW_NUMBER, pa.array(first + np.arange(len(table))))


def without_internal(table: pa.Table) -> pa.Table:
    return table.drop_columns([name for name in table.column_names if name.startswith(INTERNAL)])


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values) if isinstance(values, np.ndarray) else values)
    return table


def with_fields(table: pa.Table, fields: Sequence[pa.Field], values: Sequence[Sequence[object]]) -> pa.Table:
    for field, column in zip(fields, values, strict=True):
        table = table.append_column(field, pa.array(column, field.type))
    return table


def tallied(table: pa.Table) -> pa.Table:
    """Return each distinct row once, with its count in the column `rows`."""
    names = table.column_names
    counts = table.group_by(names, use_threads=False).aggregate([([], "count_all")])
    return counts.select([*names, "count_all"]).rename_columns([*names, "rows"])
