"""JSON Lines and JSON arrays. Values keep their type: "007" stays a string, and a date stays as written."""

import io
import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any, Self, TextIO

import pyarrow as pa
from pydantic_core import from_json

from lengthwise.core.columns import check_columns, find_column, find_texts, is_usual_name, names_label
from lengthwise.core.errors import UsageError
from lengthwise.core.prefetch import in_background
from lengthwise.core.reading_settings import MAX_CHARACTERS
from lengthwise.corpus.arrow_types import MIXED, common_type, json_array, json_lines, type_of_values
from lengthwise.corpus.table_file import BadRow, ScannedBatch, overlong
from lengthwise.corpus.text_files import LONGEST_RECORD, LineFile, Lines, TextFile, TextSource

_MAX_LEVELS = 32  # Arrow and Parquet have limits of their own
_LONGEST_TABLE = 8 * LONGEST_RECORD  # one that is a single object can't stream
_TOO_DEEP = f"a value is nested more than {_MAX_LEVELS} levels deep. Flatten or remove it."
# People leave tabs in strings, and pandas has NaN for whatever is missing.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda name: None if name == "NaN" else float(name))
_NUMBERED_ROWS = re.compile(r'\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:')
_BETWEEN = re.compile(r"[\s,\ufeff]*")
# {"data": [{...}, ...]}, perhaps after fields that hold no array
_WRAPPED = re.compile(r'\{[^\[]*?"(?:data|rows|records|items|results|examples|reviews)"\s*:\s*\[(?=\s*\{)')


class JsonFile(TextFile):
    """A JSON or JSON Lines file, whose column types are inferred from all of its objects."""

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.types: dict[str, pa.DataType] = {}
        self.strings: Counter[str] = Counter()  # how many more of a column's values are strings than not

    def columns(self, records: list[dict[str, Any]]) -> dict[str, list[Any]]:
        columns = defaultdict(list)
        for name, value in chain.from_iterable(map(dict.items, records)):
            columns[name].append(value)
        return columns

    def learn(self, columns: Mapping[str, Sequence[Any]]) -> None:
        types = {}
        for name, values in columns.items():
            kinds = Counter(map(type, values))
            self.strings[name] += 2 * kinds[str] - len(values) + kinds[type(None)]
            types[name] = type_of_values(values)
        self._widen(types)

    def absorb(self, other: Self) -> None:
        super().absorb(other)
        self.strings.update(other.strings)
        self._widen(other.types)

    def _widen(self, types: dict[str, pa.DataType]) -> None:
        self.types |= {name: common_type(self.types.get(name, kind), kind) for name, kind in types.items()}
        check_columns(len(self.types), self.path)
        self.schema = pa.schema(self.types)

    def table(self, records: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
        columns = [json_array([record.get(field.name) for record in records], field.type) for field in schema]
        return pa.table(columns, schema=schema)


class JsonLinesFile(JsonFile, LineFile):
    format = "jsonl"

    def whole_batch(self, lines: Lines, stop: int, max_rows: int) -> ScannedBatch | None:
        return self._parsed_block(_strict_batch, lines, stop, max_rows)

    def parse(self, line: str) -> dict[str, Any] | str:
        try:
            return as_record(_DECODER.decode(line), line)
        except RecursionError:
            return _TOO_DEEP
        except ValueError as error:
            return (
                f"not valid JSON ({getattr(error, 'msg', 'too large')}). Each line must be one JSON object."
            )


def _strict_batch(block: bytes, start: int, stop: int, max_rows: int) -> ScannedBatch | None:
    """Parse lines with pydantic's faster parser. Return None unless each is a valid row in strict JSON."""
    lines = io.BytesIO(block).readlines(stop - start)[:max_rows]
    if not lines or not lines[-1].endswith(b"\n") or max(map(len, lines)) > MAX_CHARACTERS:
        return None
    try:
        records = [from_json(line, allow_inf_nan=False, cache_strings="keys") for line in lines]
    except ValueError:
        return None
    if set(map(type, records)) != {dict} or _is_deeper(records, _MAX_LEVELS + 2):
        return None
    return ScannedBatch(records, array("q", accumulate(map(len, lines), initial=start))[1:])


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
            first = not in_array
            while (mark := self._next_mark(file)) and not (in_array and mark == "]"):
                line = self.line
                value, written = self._value(file, _LONGEST_TABLE if first else LONGEST_RECORD)
                if first and (rows := _table_rows(value)) is not None and not self._next_mark(file):
                    self.offset = 0
                    for row in rows:
                        self.offset += len(written := json.dumps(row))
                        yield row, written, line
                    return
                first = False
                yield value, written, line
            if in_array and not mark:
                raise self._error("the array is not closed. Is the file complete?")
            if self._buffer[self._at + 1 :].lstrip().startswith("["):
                raise self._error("a second array begins. Put all rows in one, or one object on each line.")

    def _next_mark(self, file: TextIO) -> str:
        while True:
            self._pass(_BETWEEN.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more(file):
                return self._buffer[self._at : self._at + 1]

    def _value(self, file: TextIO, longest: int) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
                return value, self._pass(end)
            except json.JSONDecodeError as error:
                cut_off = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if cut_off and len(self._buffer) - self._at >= longest:
                    raise self._error(
                        f"one value is past the limit of {longest:,} characters. Save a row on each line, "
                        'as pandas does with to_json(orient="records", lines=True).'
                    ) from None
                if not (cut_off and self._read_more(file, longest)):
                    self._pass(error.pos)
                    raise self._error(f"not valid JSON ({error.msg}). Fix the file there.") from None
            except RecursionError:
                raise self._error(_TOO_DEEP) from None
            except ValueError:
                raise self._error("a number has thousands of digits. Put it in quotes.") from None

    def _read_more(self, file: TextIO, longest: int = LONGEST_RECORD) -> bool:
        waiting = len(self._buffer) - self._at
        if more := file.read(max(2**16, min(waiting, longest - waiting))):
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
        header: list[str] = []
        for number, (value, written, line) in enumerate(values):
            if isinstance(value, list):
                if not number and any(is_usual_name(str(cell)) for cell in value):
                    header = list(map(str, value))
                    continue
                names = header + [f"column_{at + 1}" for at in range(len(header), len(value))]
                value = dict(zip(names, value, strict=False))
            record = as_record({"text": value} if isinstance(value, str) else value, written)
            yield BadRow(str(self.path), line, record, written) if isinstance(record, str) else record


def open_json(source: TextSource, named_lines: bool) -> JsonFile:
    """Open a file as JSON or JSON Lines according to its content, since the extension is often wrong."""
    start = source.start()
    first, _, rest = start.partition("\n")
    if first.strip() in ("{", "[") or re.match(r'\[\s*[][{"]', start):
        return JsonArrayFile(source)
    try:
        value = json.loads(first)
    except (ValueError, RecursionError):  # broken, or cut off by the end of `start`
        has_lines = named_lines and (rest.strip() or not _NUMBERED_ROWS.match(first))
    else:
        is_table = _table_rows(value) is not None or (not named_lines and _WRAPPED.match(first))
        has_lines = rest.strip() or not is_table
    return (JsonLinesFile if has_lines else JsonArrayFile)(source)


def _table_rows(table: object) -> Iterable[Any] | None:
    """Return the rows if this object is a whole table in one of pandas' orientations, or else None."""
    if not isinstance(table, dict) or not table:
        return None
    parts = list(table.values())
    if all(isinstance(part, dict) for part in parts):
        inner = dict.fromkeys(chain.from_iterable(parts))
        if _like_columns(inner) > _like_columns(table):
            return parts
        return ({name: column.get(row) for name, column in table.items()} for row in inner)
    if table.keys() == {"schema", "data"} or (len(parts) == 1 and isinstance(parts[0], list)):
        rows = table.get("data", parts[0])
        if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return rows
    if not all(isinstance(part, list) for part in parts):
        return None
    if table.keys() - {"index"} == {"columns", "data"}:
        names, rows = list(map(str, table["columns"])), table["data"]
        if all(isinstance(row, list) and len(row) == len(set(names)) == len(names) for row in rows):
            return (dict(zip(names, row, strict=True)) for row in rows)
    elif len(set(map(len, parts))) == 1:
        return (dict(zip(table, row, strict=True)) for row in zip(*parts, strict=True))
    return None


def _like_columns(keys: Collection[str]) -> tuple[bool, bool, int]:
    return any(map(is_usual_name, keys)), not all(map(str.isdecimal, keys)), -len(keys) * (len(keys) > 100)


def as_record(value: object, written: str) -> dict[str, Any] | str:
    """Return the value if it is a valid row, or else a message that says what is wrong."""
    if not isinstance(value, dict):
        return 'each row must be one JSON object, such as {"text": "..."}.'
    if written.count("{") + written.count("[") > _MAX_LEVELS + 1 and _is_deeper(value, _MAX_LEVELS + 1):
        return _TOO_DEEP
    if "\\ud" in written or "\\uD" in written:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return "a string holds half of a surrogate pair. Remove that \\u escape."
    return (len(written) > MAX_CHARACTERS and overlong(value.values())) or value


def _is_deeper(value: object, levels: int) -> bool:
    """Return whether there is a list or an object this many levels inside the value."""
    level: Iterable[Any] = [value]
    for _ in range(levels + 1):
        if not (nested := [each for each in level if type(each) is dict or type(each) is list]):
            return False
        level = chain.from_iterable(each.values() if type(each) is dict else each for each in nested)
    return True


def common_json_schema(files: Sequence[JsonFile], text_column: str | None) -> pa.Schema:
    """Merge the schemas of JSON files. A few numbers or lists in a text column are read as text."""
    types: dict[str, pa.DataType] = {}
    strings: Counter[str] = Counter()
    for file in files:
        types |= {name: common_type(types.get(name, kind), kind) for name, kind in file.types.items()}
        strings.update(file.strings)
    texts = [name for name, kind in types.items() if kind in (MIXED, pa.string()) and strings[name] >= 0]
    if text_column:
        texts = [name for name in texts if name == find_column(list(types), text_column)]
    with suppress(UsageError):  # while it is unclear, any of them may be the text
        texts = find_texts(list(types), texts, text_column, None).text_inputs
    return pa.schema(types | {name: pa.string() for name in texts if not names_label(name)})


def write_json_lines(file: TextIO, tables: Iterable[pa.Table]) -> None:
    for lines in in_background("".join(json_lines(table)) for table in tables):  # while this one compresses
        file.write(lines)


def write_json_array(file: TextIO, tables: Iterable[pa.Table]) -> None:
    file.write("[")
    for number, line in enumerate(line for table in tables for line in json_lines(table)):
        file.write(f"{',' if number else ''}\n{line.rstrip()}")
    file.write("\n]\n")
