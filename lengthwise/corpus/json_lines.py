"""JSON Lines. Values keep their type: "007" stays a string, and a date stays as written."""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from datetime import date, time
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.reading_settings import MOST_CHARACTERS
from lengthwise.corpus.pieces import overlong
from lengthwise.corpus.text_source import LineFile, TextFile, TextSource

# For values that no one Arrow type holds, such as numbers mixed with strings. They travel as JSON text.
MIXED = pa.json_()

_DECODER = json.JSONDecoder(strict=False)  # people leave tabs in strings
_SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), type(None): pa.null()}


class JsonFile(TextFile):
    """Its columns' types are learnt from all of its objects."""

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.types: dict[str, pa.DataType] = {}

    def learn(self, records: list[dict[str, Any]]) -> None:
        for name in dict.fromkeys(chain.from_iterable(records)):
            values = [record.get(name) for record in records]
            if set(map(type, values)) <= _SCALARS.keys():  # one of each kind tells all
                values = list({type(value): value for value in values}.values())
            self.types[name] = reduce(common_type, map(_type_of, values), self.types.get(name, pa.null()))
        self.schema = pa.schema(self.types)

    def table(self, records: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
        columns = []
        for field in schema:
            values = [record.get(field.name) for record in records]
            if field.type == MIXED:
                values = [
                    None if value is None else json.dumps(value, ensure_ascii=False) for value in values
                ]
            columns.append(pa.array(values, field.type))
        return pa.table(columns, schema=schema)


class JsonLinesFile(JsonFile, LineFile):
    format = "jsonl"

    def parse(self, line: str) -> dict[str, Any] | str:
        try:
            return as_record(_DECODER.decode(line), line)
        except (ValueError, RecursionError) as error:
            return (
                f"not valid JSON ({getattr(error, 'msg', 'too large')}). Each line must be one JSON object."
            )


def as_record(value: object, written: str) -> dict[str, Any] | str:
    """The row, or what is wrong with it."""
    if not isinstance(value, dict):
        return 'each row must be one JSON object, such as {"text": "..."}.'
    if "\\ud" in written or "\\uD" in written:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return "a string holds half of a surrogate pair. Remove that \\u escape."
    return (len(written) > MOST_CHARACTERS and overlong(value.values())) or value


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


def json_lines(table: pa.Table) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_json).encode
    names = table.column_names
    for values in zip(*map(json_values, table.columns), strict=True):
        record = dict(zip(names, values, strict=True))
        try:
            line = encode(record)
        except ValueError:  # JSON has no NaN
            line = encode(_finite(record))
        yield line + "\n"


def write_json_lines(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            file.writelines(json_lines(table))
