"""JSON Lines. Values keep their type: "007" stays a string, and a date stays as written."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.corpus.pieces import ChunkSize, Lines, Piece, pieces_of_lines

# For values that no one Arrow type holds, such as numbers mixed with strings. They travel as JSON text.
MIXED = pa.json_()

_SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), type(None): pa.null()}


class JsonLinesFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pa.schema([])

    def survey(self, size: ChunkSize, limit: int | None) -> list[Piece]:
        lines = Lines(self.path)
        types: dict[str, pa.DataType] = {}

        def typed() -> Iterator[None]:
            for record in _records(lines):
                for name, value in record.items():
                    types[name] = common_type(types.get(name, pa.null()), _type_of(value))
                yield

        pieces = pieces_of_lines(lines, typed(), size, limit)
        self.schema = pa.schema(types)
        return pieces

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        records = list(islice(_records(Lines(self.path, piece.start)), sum(piece.chunk_rows)))
        columns = []
        for field in schema:
            values = [record.get(field.name) for record in records]
            if field.type == MIXED:
                values = [
                    None if value is None else json.dumps(value, ensure_ascii=False) for value in values
                ]
            columns.append(pa.array(values, field.type))
        yield pa.table(columns, schema=schema)


def _records(lines: Lines) -> Iterator[dict[str, Any]]:
    for line in lines:
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if "\\ud" in line or "\\uD" in line:
                json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise lines.error("a string holds half of a surrogate pair. Remove that \\u escape.") from None
        except json.JSONDecodeError as error:
            raise lines.error(f"not valid JSON ({error.msg}). Each line must be one JSON object.") from None
        if not isinstance(record, dict):
            raise lines.error('each line must be one JSON object, such as {"text": "..."}.')
        yield record


def _type_of(value: object) -> pa.DataType:
    if isinstance(value, list):
        item = pa.null()
        for member in value:
            item = common_type(item, _type_of(member))
        return MIXED if item == MIXED else pa.list_(item)
    if isinstance(value, dict):
        fields = {name: _type_of(member) for name, member in value.items()}
        return pa.struct(fields) if fields and MIXED not in fields.values() else MIXED
    if type(value) is int:
        return pa.int64() if -(2**63) <= value < 2**63 else MIXED
    return _SCALARS[type(value)]


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """The type that holds both kinds of JSON value unchanged."""
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_list(a) and pa.types.is_list(b):
        item = common_type(a.value_type, b.value_type)
        return MIXED if item == MIXED else pa.list_(item)
    if pa.types.is_struct(a) and pa.types.is_struct(b) and set(a.names) == set(b.names):
        fields = {name: common_type(a[name].type, b[name].type) for name in a.names}
        return MIXED if MIXED in fields.values() else pa.struct(fields)
    return MIXED


def json_values(column: pa.ChunkedArray) -> list[Any]:
    values = column.to_pylist()
    return [value and json.loads(value) for value in values] if column.type == MIXED else values


def to_json(value: object) -> str:
    """Text for the values of a Parquet file that JSON has no type for."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _finite(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_finite(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json_lines(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_json).encode
    with path.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            for values in zip(*map(json_values, table.columns), strict=True):
                record = dict(zip(schema.names, values, strict=True))
                try:
                    line = encode(record)
                except ValueError:  # JSON has no NaN
                    line = encode(_finite(record))
                file.write(line + "\n")
