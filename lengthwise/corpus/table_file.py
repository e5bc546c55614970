"""What a file format tells the reader: its columns, and the pieces that can be read on their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import stamp
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import MOST_CHARACTERS, too_long
from lengthwise.corpus.counting import ValueCounts

MOST_CHUNK_ROWS = 8192

Spread = Callable[[Callable[..., Any], Iterable[tuple]], Iterator[Any]]  # `starmap`, on workers


@dataclass(frozen=True)
class Piece:
    """Consecutive chunks that one task reads. Its repr is part of an input's fingerprint."""

    start: Any  # a byte offset, a row group, a row, or the names of files
    chunk_rows: tuple[int, ...]


@dataclass(frozen=True)
class BadRow:
    file: str
    line: int | None
    problem: str
    content: str
    unit: str = "line"

    def error(self) -> UsageError:
        place = self.file if self.line is None else f"{self.file}, {self.unit} {self.line}"
        return UsageError(f"{place}: {self.problem} To leave such rows out, add --on-bad-row skip.")


@dataclass(frozen=True)
class Survey:
    """How to look over a file. A chunk ends at whichever of its two sizes it reaches first."""

    chunk_bytes: int
    chunk_rows: int
    limit: int | None
    skips_bad_rows: bool
    progress: Progress = SILENT
    spread: Spread | None = None

    def even_chunks(self, rows: int, row_bytes: float) -> tuple[int, ...]:
        step = max(1, min(self.chunk_rows, int(self.chunk_bytes / max(1, row_bytes))))
        return tuple(min(step, rows - at) for at in range(0, rows, step))


@dataclass
class Surveyed:
    """Unless bad rows are skipped, a survey ends at the first."""

    pieces: list[Piece] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    values: ValueCounts = field(default_factory=ValueCounts)

    @property
    def rows(self) -> int:
        return sum(sum(piece.chunk_rows) for piece in self.pieces)


class TableFile(ABC):
    """A file of rows. It holds none of them, and travels to the read tasks after one streaming survey."""

    format: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pa.schema([])
        self.notices: list[str] = []

    def decisions(self) -> dict[str, Any]:
        return {"format": self.format}

    def stamp(self) -> tuple[int, object]:
        return stamp(self.path)

    def is_visible(self) -> bool:
        return self.path.exists()

    def require_visible(self) -> None:
        if not self.is_visible():
            raise UsageError(f"A worker can't see {self.path}. Put it on a disk that every node shares.")

    @abstractmethod
    def survey(self, survey: Survey) -> Surveyed: ...

    @abstractmethod
    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        """A table for each chunk, with the columns of `schema`."""


@dataclass
class Cursor:
    offset: int = 0  # how far the records reach that were given so far


class RecordFile(TableFile):
    """A file that is parsed record by record. One that can't be entered in the middle is one piece."""

    seekable = False
    names: Sequence[str]

    def cursor(self, start: Any) -> Any:
        return Cursor()

    def piece(self, start: int, records: list[Any]) -> Piece:
        return Piece(start, (len(records),))

    @abstractmethod
    def records(self, cursor: Any) -> Iterator[Any]:
        """Each record, or a `BadRow` in its place."""

    def table(self, records: list[Any], schema: pa.Schema) -> pa.Table:
        """From records that are sequences of strings, in the order of `names`."""
        places = {name: place for place, name in enumerate(self.names)}
        columns = [[record[place] for record in records] for place in map(places.get, schema.names)]
        return pa.table(columns, schema=schema)

    def columns(self, records: list[Any]) -> Mapping[str, Sequence[Any]]:
        return dict(zip(self.names, zip(*records, strict=True), strict=False))

    def array(self, values: list[Any], kind: pa.DataType) -> pa.Array:
        return pa.array(values, kind)

    def learn(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """The survey shows each chunk's values here."""

    def absorb(self, other: Self) -> None:
        """Learn what a copy has learnt of a later stretch."""

    def take_in(self, records: list[Any], found: Surveyed) -> None:
        if records:
            self.learn(columns := self.columns(records))
            found.values.add(columns)

    def survey(self, survey: Survey) -> Surveyed:
        found, cursor = Surveyed(), self.cursor(0)
        start = total = 0
        chunk: list[Any] = []

        def end_chunk() -> None:
            self.take_in(chunk, found)
            found.pieces.append(self.piece(start, chunk))
            survey.progress.advance(len(chunk))

        for record in self.records(cursor):
            if type(record) is BadRow:
                found.bad_rows.append(record)
                if survey.skips_bad_rows:
                    continue
                break
            chunk.append(record)
            if (total := total + 1) == survey.limit:
                break
            if len(chunk) == survey.chunk_rows or cursor.offset - start >= survey.chunk_bytes:
                end_chunk()
                start, chunk = cursor.offset, []
        if chunk:
            end_chunk()
        if found.pieces and not self.seekable:
            found.pieces = [Piece(0, tuple(piece.chunk_rows[0] for piece in found.pieces))]
        return found

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        good = (record for record in self.records(self.cursor(piece.start)) if type(record) is not BadRow)
        for rows in piece.chunk_rows:
            yield self.table(list(islice(good, rows)), schema)


def overlong(values: Iterable[object]) -> str | None:
    """What is wrong, if a text is past the limit."""
    longest = max((len(value) for value in values if isinstance(value, str)), default=0)
    return too_long(longest) if longest > MOST_CHARACTERS else None
