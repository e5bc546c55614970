"""A text file's characters, through any compression and encoding."""

import io
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self, TextIO

import pyarrow as pa

from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.reading_settings import MOST_CHARACTERS, too_long
from lengthwise.corpus.encodings import UTF8, encoding_of, wide_or_marked
from lengthwise.corpus.pieces import BadRow, RecordFile, Survey, Surveyed

LONGEST_RECORD = 32 * MOST_CHARACTERS

_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{b"BZh%d1AY" % n: "bz2" for n in range(10)},
}
_HEAD_BYTES, _EVIDENCE_LINES, _SAMPLE_LINES = 2**20, 2000, 1000


class NotUtf8(Exception):
    """The head of the file was ASCII, and a later line is not UTF-8."""


@dataclass(frozen=True)
class TextSource:
    path: Path
    compression: str | None
    encoding: str = UTF8
    assumed: bool = False

    @classmethod
    def open(cls, path: Path, encoding: str | None) -> Self:
        with path.open("rb") as file:
            start = file.read(8)
        source = cls(
            path, next((name for mark, name in _COMPRESSIONS.items() if start.startswith(mark)), None)
        )
        with source.binary() as file:
            head = file.read(_HEAD_BYTES)
        if known := encoding or wide_or_marked(head):
            return replace(source, encoding=known)
        if head.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")) or head[:1024].count(0) > 32:
            raise UsageError(f"{path} is not a text file. Unpack it, or say what it is with --format.")
        whole = head if len(head) < _HEAD_BYTES else head.rstrip(bytes(range(128, 256)))
        evidence = [line for line in whole.splitlines() if not line.isascii()]
        return source._judged(evidence) if evidence else replace(source, assumed=True)

    def judged_whole(self) -> Self:
        with self.binary() as file:
            return self._judged(list(islice((line for line in file if not line.isascii()), _EVIDENCE_LINES)))

    def _judged(self, evidence: list[bytes]) -> Self:
        if (encoding := encoding_of(evidence[:_EVIDENCE_LINES])) is None:
            raise UsageError(
                f"{self.path} is not UTF-8, and too little of it shows what it is. "
                "Say it with --encoding, such as --encoding cp1252."
            )
        return replace(self, encoding=encoding, assumed=False)

    @property
    def is_wide(self) -> bool:
        return self.encoding.startswith(("utf-16", "utf-32"))

    @contextmanager
    def binary(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") as file:
            if self.compression is None:
                yield file
                return
            try:
                yield io.BufferedReader(pa.CompressedInputStream(pa.PythonFile(file, "r"), self.compression))
            except (OSError, pa.ArrowInvalid) as error:
                raise UsageError(f"{self.path} is damaged: {first_line(error)}. Copy it again.") from None

    @contextmanager
    def text(self, encoding: str, offset: int = 0) -> Iterator[TextIO]:
        with self.binary() as file:
            if offset:
                file.seek(offset)
            try:
                yield io.TextIOWrapper(file, encoding, newline="")
            except UnicodeError:
                if self.assumed:
                    raise NotUtf8 from None
                raise UsageError(f"{self.path} is not {self.encoding} throughout. Give --encoding.") from None

    def sample(self) -> list[str]:
        lines, found = Lines(replace(self, assumed=False)), []
        for line in islice(lines, _SAMPLE_LINES):
            found.append(line)
            if lines.offset > _HEAD_BYTES and len(found) > 1:
                break
        return found

    def start(self) -> str:
        """Its first characters, even of a file that is one huge line."""
        with self.binary() as file:
            return file.read(2**16).decode(self.encoding, "replace").lstrip("\ufeff \t\r\n")


class Lines:
    """Lines from an offset on. It knows where it stands, for chunk edges and messages."""

    def __init__(self, source: TextSource, offset: int = 0) -> None:
        self.source, self.offset, self.number = source, offset, 0
        self.held: list[str] = []  # the lines of the record that is being parsed, not yet decoded
        self.undecodable = False
        self._again: deque[str] = deque()
        self._unread = self._raw_lines()

    def __iter__(self) -> Iterator[str]:
        again, unread = self._again, self._unread
        while raw := again.popleft() if again else next(unread, ""):
            self.offset += len(raw)
            self.number += 1
            if len(raw) == LONGEST_RECORD:
                raise UsageError(f"{self.source.path}, line {self.number}: {too_long(len(raw))}")
            self.held.append(raw)
            yield raw if raw.isascii() else self._decoded(raw)

    def _raw_lines(self) -> Iterator[str]:
        source = self.source
        # Latin-1 maps bytes to characters one to one, so lengths are offsets and any line ending is found.
        with source.text(source.encoding if source.is_wide else "latin-1", self.offset) as file:
            yield from iter(partial(file.readline, LONGEST_RECORD), "")

    def _decoded(self, raw: str) -> str:
        source = self.source
        if not source.is_wide:
            try:
                raw = raw.encode("latin-1").decode(source.encoding)
            except UnicodeDecodeError:
                if source.assumed:
                    raise NotUtf8 from None
                # Windows itself reads the five bytes that cp1252 lacks as control characters.
                self.undecodable |= source.encoding != "cp1252"
                raw = "".join(_lenient(byte, source.encoding) for byte in raw)
        return raw.removeprefix("\ufeff")  # files that were joined have a mark at each seam

    def begin_record(self) -> None:
        self.held, self.undecodable = [], False

    def bad(self, problem: str) -> BadRow:
        content = "".join(map(self._decoded, self.held))
        return BadRow(str(self.source.path), self.number - len(self.held) + 1, problem, content)

    def encoding_problem(self) -> str:
        return (
            f"this is not {self.source.encoding}, unlike the rest of the file. Mend it, or give --encoding."
        )

    def keep_first_line(self) -> None:
        """The record's other lines will be read again."""
        for raw in reversed(self.held[1:]):
            self._again.appendleft(raw)
            self.offset -= len(raw)
            self.number -= 1
        del self.held[1:]


def _lenient(byte: str, encoding: str) -> str:
    return byte.encode("latin-1").decode(encoding, "ignore") or byte


class TextFile(RecordFile):
    def __init__(self, source: TextSource) -> None:
        super().__init__(source.path)
        self.source = source

    @property
    def seekable(self) -> bool:
        return self.source.compression is None and not self.source.is_wide

    def cursor(self, start: int) -> Any:
        return Lines(self.source, start)

    def decisions(self) -> dict[str, Any]:
        return super().decisions() | {
            "compression": self.source.compression,
            "encoding": self.source.encoding,
        }

    def survey(self, survey: Survey) -> Surveyed:
        try:
            return super().survey(survey)
        except NotUtf8:
            self.source = self.source.judged_whole()
            return super().survey(survey)


class LineFile(TextFile):
    """A record on each line that is not blank."""

    @abstractmethod
    def parse(self, line: str) -> Any:
        """The record, or a string that says what is wrong."""

    def records(self, lines: Lines) -> Iterator[Any]:
        for line in lines:
            if line.strip(" \t\r\n\x1a"):
                record = lines.encoding_problem() if lines.undecodable else self.parse(line)
                yield lines.bad(record) if type(record) is str else record
            lines.begin_record()
