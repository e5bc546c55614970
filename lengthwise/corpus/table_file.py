"""What a file format tells the reader: its columns, and the pieces that can be read on their own."""

import sys
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import stamp
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import MAX_CHARACTERS, too_long
from lengthwise.corpus.row_sample import RowSample, SampledRow
from lengthwise.corpus.value_counts import ValueCounts

MAX_CHUNK_ROWS = 8192
BATCH_BYTES = 2**20
ALL = sys.maxsize

Spread = Callable[[Callable[..., Any], Iterable[tuple]], Iterator[Any]]  # `starmap`, on workers


@dataclass(frozen=True)
class Piece:
    """Consecutive chunks that one task reads. Its repr is part of an input's fingerprint."""

    start: Any  # a byte offset, a row group, a row, or the names of files
    chunk_rows: tuple[int, ...]
    stop: int = field(default=0, repr=False)  # the offset at which its last row ends
    is_clean: bool = field(default=False, repr=False)  # whether all of it came from `whole_batch`


@dataclass(frozen=True)
class BadRow:
    file: str
    line: int | None
    problem: str
    content: str
    unit: str = "line"

    def error(self) -> UsageError:
        where = self.file if self.line is None else f"{self.file}, {self.unit} {self.line}"
        return UsageError(f"{where}: {self.problem} To leave such rows out, add --on-bad-row skip.")


@dataclass(frozen=True)
class ScanOptions:
    """How to scan a file. A chunk ends at `chunk_bytes` or `chunk_rows`, whichever comes first."""

    chunk_bytes: int
    chunk_rows: int
    limit: int | None
    skips_bad_rows: bool
    progress: Progress = SILENT
    spread: Spread | None = None
    sample_rows: int = 0  # to set aside, if the file can't be entered in the middle

    def even_chunks(self, rows: int, row_bytes: float) -> tuple[int, ...]:
        step = max(1, min(self.chunk_rows, int(self.chunk_bytes / max(1, row_bytes))))
        return tuple(min(step, rows - at) for at in range(0, rows, step))


@dataclass
class ScanResult:
    """What a scan found. Unless bad rows are skipped, the scan stops at the first one."""

    pieces: list[Piece] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    values: ValueCounts = field(default_factory=ValueCounts)
    sample: list[SampledRow] | None = None

    @property
    def rows(self) -> int:
        return sum(sum(piece.chunk_rows) for piece in self.pieces)


class TableFile(ABC):
    """A description of a file of rows.

    It holds no rows, and is sent to the read tasks after one streaming scan.
    """

    format: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pa.schema([])
        self.notices: list[str] = []
        self.warnings: list[str] = []  # about what is not read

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
    def scan(self, scan: ScanOptions) -> ScanResult: ...

    @abstractmethod
    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        """Yield a table for each chunk of the piece, with the columns of `schema`."""


@dataclass
class Cursor:
    offset: int = 0  # how far the records reach that were given so far


@dataclass
class ScannedBatch:
    """Consecutive records of a file."""

    records: Any = field(default_factory=list)  # a list, or an Arrow table with the file's `names`
    ends: array = field(default_factory=lambda: array("q"))  # the offset at which each one ends
    bad_rows: list[BadRow] = field(default_factory=list)
    values: ValueCounts = field(default_factory=ValueCounts)
    is_clean: bool = False


class RecordFile(TableFile):
    """A file that is parsed sequentially. If it is not seekable, all of it is one piece."""

    seekable = False
    names: Sequence[str]

    def cursor(self, start: int) -> Any:
        return Cursor()

    @abstractmethod
    def records(self, cursor: Any) -> Iterator[Any]:
        """Yield each record, or a `BadRow` for a malformed one."""

    def whole_batch(self, cursor: Any, stop: int, max_rows: int) -> ScannedBatch | None:
        """Return the next records as one batch if the format has a fast path for them, or else None."""
        return None

    def columns(self, records: Any) -> Mapping[str, Any]:
        """Transpose records, which are sequences of strings in the order of `names`, into columns."""
        return dict(zip(self.names, zip(*records, strict=True), strict=False))

    def table(self, records: Any, schema: pa.Schema) -> pa.Table:
        columns = self.columns(records)
        return pa.table([columns[name] for name in schema.names], schema=schema)

    def learn(self, columns: Mapping[str, Any]) -> None:
        """Update what is inferred about the file, such as column types, from a scanned batch."""

    def absorb(self, other: Self) -> None:
        """Merge in what a copy of this object inferred from a later part of the file."""

    def batches(self, cursor: Any, stop: int, max_rows: int, skips_bad_rows: bool) -> Iterator[ScannedBatch]:
        """Yield batches from the cursor up to the first record that ends at or after `stop`."""
        records = self.records(cursor)
        while cursor.offset < stop and max_rows:
            batch_stop = min(stop, cursor.offset + BATCH_BYTES)
            batch = self.whole_batch(cursor, batch_stop, max_rows)
            batch = batch or _one_by_one(records, cursor, batch_stop, max_rows, skips_bad_rows)
            if not (batch.ends or batch.bad_rows):
                return
            yield batch
            if batch.bad_rows and not skips_bad_rows:
                return
            max_rows -= len(batch.ends)

    def scanned_batches(self, cursor: Any, stop: int, scan: ScanOptions) -> Iterator[ScannedBatch]:
        for batch in self.batches(cursor, stop, scan.limit or ALL, scan.skips_bad_rows):
            if batch.ends:
                self.learn(columns := self.columns(batch.records))
                batch.values.add(columns)
            yield batch

    def scan(self, scan: ScanOptions) -> ScanResult:
        is_sampled = scan.sample_rows and not self.seekable
        sample = RowSample(scan.sample_rows, stable_hash(self.path.name) % 2**63) if is_sampled else None
        found = in_chunks(self.scanned_batches(self.cursor(0), ALL, scan), scan, sample)
        if found.pieces and not self.seekable:
            sizes = tuple(piece.chunk_rows[0] for piece in found.pieces)
            found.pieces = [Piece(0, sizes, found.pieces[-1].stop)]
        return found

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        batches = self.batches(self.cursor(piece.start), piece.stop, sum(piece.chunk_rows), True)
        tables = (self.table(batch.records, schema) for batch in batches if batch.ends)
        return resized(tables, piece.chunk_rows, schema)


def _one_by_one(
    records: Iterator[Any], cursor: Any, stop: int, max_rows: int, skips_bad_rows: bool
) -> ScannedBatch:
    batch = ScannedBatch()
    for record in records:
        if type(record) is BadRow:
            batch.bad_rows.append(record)
            if not skips_bad_rows:
                break
        else:
            batch.records.append(record)
            batch.ends.append(cursor.offset)
        if cursor.offset >= stop or len(batch.ends) == max_rows:
            break
    return batch


def in_chunks(
    batches: Iterable[ScannedBatch], scan: ScanOptions, sample: RowSample | None = None
) -> ScanResult:
    """Divide a file's rows into chunks by their end offsets alone, so that batching doesn't affect the
    result.
    """
    found = ScanResult(sample=sample.rows if sample else None)
    # These three are of the chunk that is still open. The first one has the header in it.
    start = 0
    ends = array("q")
    is_clean = False
    for batch in batches:
        found.bad_rows += batch.bad_rows
        found.values.update(batch.values)
        if sample:
            sample.add(batch.records)
        ends += batch.ends
        is_clean &= batch.is_clean
        first = 0
        while True:
            last = min(bisect_left(ends, start + scan.chunk_bytes, first), first + scan.chunk_rows - 1)
            if last >= len(ends):
                break
            found.pieces.append(Piece(start, (last + 1 - first,), ends[last], is_clean))
            start = ends[last]
            first = last + 1
            is_clean = batch.is_clean
        del ends[:first]
        scan.progress.advance(len(batch.ends))
    if ends:
        found.pieces.append(Piece(start, (len(ends),), ends[-1], is_clean))
    return found


def resized(tables: Iterator[pa.Table], sizes: Iterable[int], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield the rows of the tables, in tables of these sizes."""
    waiting = pa.Table.from_batches([], schema)
    for rows in sizes:
        while len(waiting) < rows and (table := next(tables, None)) is not None:
            waiting = pa.concat_tables([waiting, table]) if len(waiting) else table
        yield waiting[:rows]
        waiting = waiting[rows:]


def overlong(values: Iterable[object]) -> str | None:
    """Return a message if any text is longer than the limit, or else None."""
    longest = max((len(value) for value in values if isinstance(value, str)), default=0)
    return too_long(longest) if longest > MAX_CHARACTERS else None
