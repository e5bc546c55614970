"""JSON that is not one object a line: an array of rows, or objects that follow each other. It streams too."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from lengthwise.core.errors import UsageError
from lengthwise.corpus.json_lines import JsonFile, as_record
from lengthwise.corpus.pieces import BadRow
from lengthwise.corpus.text_source import LONGEST_RECORD, TextSource

_DECODER = json.JSONDecoder(strict=False)
_BLOCK = 2**16
_BETWEEN = re.compile(r"[\s,\ufeff]*")
# {"data": [{...}, ...]}, perhaps after fields that hold no array
WRAPPED = re.compile(r'\{[^\[]*?"(?:data|rows|records|items|results|examples|reviews)"\s*:\s*\[(?=\s*\{)')


class JsonValues:
    """The values of the file, one at a time, with the line that each begins on."""

    def __init__(self, source: TextSource) -> None:
        self.source, self.offset, self.line = source, 0, 1
        self._buffer, self._at = "", 0

    def __iter__(self) -> Iterator[tuple[Any, str, int]]:
        with self.source.text(self.source.encoding) as file:
            in_array = self._next_mark(file) == "["
            if in_array:
                self._pass(self._at + 1)
            elif wrapper := WRAPPED.match(self._buffer, self._at):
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
        if more := file.read(max(_BLOCK, len(self._buffer) - self._at)):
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
    format = "json"

    @property
    def seekable(self) -> bool:
        return False

    def cursor(self, start: int) -> JsonValues:
        return JsonValues(self.source)

    def records(self, values: JsonValues) -> Iterator[dict[str, Any] | BadRow]:
        for value, written, line in values:
            record = as_record({"text": value} if isinstance(value, str) else value, written)
            yield BadRow(str(self.path), line, record, written) if isinstance(record, str) else record
