"""JSON Lines and JSON arrays. Values keep their type: "007" stays a string, and a date stays as written."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, time
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import MOST_CHARACTERS
from lengthwise.corpus.table_file import BadRow, overlong
from lengthwise.corpus.text_files import LONGEST_RECORD, LineFile, TextFile, TextSource

# For values that no one Arrow type holds, such as numbers mixed with strings. They travel as JSON text.
MIXED = pa.json_()

_DECODER = json.JSONDecoder(strict=False)  # people leave tabs in strings
_SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), type(None): pa.null()}
_BETWEEN = re.compile(r"[\s,\ufeff]*")
# {"data": [{...}, ...]}, perhaps after fields that hold no array
_WRAPPED = re.compile(r'\{[^\[]*?"(?:data|rows|records|items|results|examples|reviews)"\s*:\s*\[(?=\s*\{)')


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


class JsonValues:
    """The values of the file, one at a time, with the line that each begins on."""

    def __init__(self, source: TextSource) -> None:
        self.source, self.offset, self.line = source, 0, 1
        self._buffer, self._at = "", 0

    def __iter__(self) -> Iterator[tuple[Any, str, int]]:
        with self.source.text(self.source.settle()) as file:
            in_array = self._next_mark(file) == "["
            if in_array:
                self._pass(self._at + 1)
            elif wrapper := _WRAPPED.match(self._buffer, self._at):
                in_array = True
                self._pass(wrapper.end())
            while (mark := self._next_mark(file)) and not (in_array and mark == "]"):
                line = self.line
                yield *self._value(file), line
            if in_array and not mark:
                raise self._error("the array is not closed. Is the file complete?")
            if self._buffer[self._at + 1 :].lstrip().startswith("["):
                raise self._error("a second array begins. Put all rows in one, or one object on each line.")

    def _next_mark(self, file: TextIO) -> str:
        while True:
            self._pass(_BETWEEN.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more(file):
                return self._buffer[self._at : self._at + 1]

    def _value(self, file: TextIO) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                return value, self._pass(end)
            except json.JSONDecodeError as error:
                if len(self._buffer) - self._at > LONGEST_RECORD or not self._read_more(file):
                    self._pass(error.pos)
                    raise self._error(f"not valid JSON ({error.msg}). Mend the file there.") from None
            except (ValueError, RecursionError):
                raise self._error("a value is too large or too deeply nested. Remove it.") from None

    def _read_more(self, file: TextIO) -> bool:
        if more := file.read(max(2**16, len(self._buffer) - self._at)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _pass(self, end: int) -> str:
        passed, self._at = self._buffer[self._at : end], end
        self.offset += len(passed)
        self.line += passed.count("\n")
        return passed

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self.source.path}, line {self.line}: {problem}")


class JsonArrayFile(JsonFile):
    """An array of rows, or objects that follow each other. It streams too."""

    format = "json"

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.seekable = False

    def cursor(self, start: int) -> JsonValues:
        return JsonValues(self.source)

    def records(self, values: JsonValues) -> Iterator[dict[str, Any] | BadRow]:
        for value, written, line in values:
            record = as_record({"text": value} if isinstance(value, str) else value, written)
            yield BadRow(str(self.path), line, record, written) if isinstance(record, str) else record


def open_json(source: TextSource, named_lines: bool) -> JsonFile:
    """By what it holds, since either kind is saved under either name."""
    start = source.start()
    first, _, rest = start.partition("\n")
    if first.strip() in ("{", "[") or (start.startswith("[") and start[1:].lstrip()[:1] in ("{", '"', "]")):
        return JsonArrayFile(source)
    with suppress(ValueError, RecursionError):
        if not named_lines:
            json.loads(first)
        if named_lines or rest.strip() or not _WRAPPED.match(first):
            return JsonLinesFile(source)
    return JsonArrayFile(source)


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


def json_lines(table: pa.Table) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_json).encode
    names = table.column_names
    for values in zip(*map(json_values, table.columns), strict=True):
        record = dict(zip(names, values, strict=True))
        try:
            line = encode(record)
        except ValueError:  # JSON has no NaN
            line = encode(json.loads(json.dumps(record, default=to_json), parse_constant=lambda _: None))
        yield line + "\n"


def write_json_lines(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            file.writelines(json_lines(table))
