"""The one reader: it cuts an input into numbered chunks that depend on the input alone."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.columns import check_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.prefetch import in_threads
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus import parallel_scan
from lengthwise.corpus.arrow_types import json_array, json_values
from lengthwise.corpus.derived_columns import with_text
from lengthwise.corpus.edits import Edit, WithoutRows, edited_schema, needed_for
from lengthwise.corpus.input_files import find_files
from lengthwise.corpus.json_files import JsonFile, common_json_schema
from lengthwise.corpus.label_columns import FoundLabels, LabelColumn, cell_counts
from lengthwise.corpus.plain_text import FastTextFile
from lengthwise.corpus.row_sample import SampledRow
from lengthwise.corpus.table_file import (
    MAX_CHUNK_ROWS,
    BadRow,
    Piece,
    RecordFile,
    ScanOptions,
    ScanResult,
    Spread,
    TableFile,
)
from lengthwise.corpus.text_files import TextFile
from lengthwise.corpus.tools import PLAIN, Export, with_plain_rows
from lengthwise.corpus.value_counts import ValueCounts

SAMPLE_ROWS, MAX_SAMPLED_PIECES = 500, 32

# A small input still makes enough chunks for every core; a huge one makes no more parts than are handy.
_MIN_CHUNKS, _MAX_CHUNKS = 32, 8192
_SMALLEST_BYTES, _DEFAULT_BYTES, _LARGEST_BYTES = 2**14, 2**20, 2**23
_SLOW_BYTES = 2**25  # scanning a larger input shows progress
_SAMPLED_BYTES = 2**22  # a smaller compressed input is quickly read again for a sample
_DEFAULT_SETTINGS = ReadSettings()

Workers = Callable[[int], Spread | None]  # takes the bytes to scan; None if too few to repay workers


@dataclass(frozen=True)
class ChunkReader:
    """The work of one read task."""

    file: TableFile
    piece: Piece
    first_chunk: int
    schema: pa.Schema
    edits: tuple[Edit, ...] = ()
    kept_rows: tuple[int, ...] | None = None  # of each chunk, if the edits drop some

    @property
    def numbers(self) -> range:
        return range(self.first_chunk, self.first_chunk + len(self.piece.chunk_rows))

    def chunks(self) -> Iterator[tuple[int, pa.Table]]:
        return zip(self.numbers, self._read(self.schema, self.edits), strict=True)

    def tables(self) -> Iterator[pa.Table]:
        return self._read(self.schema, self.edits)

    def columns(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Read these columns, loading and computing only what they depend on."""
        names, edits = needed_for(columns, self.edits)
        schema = pa.schema(field for field in self.schema if field.name in names)
        return (table.select(list(dict.fromkeys(columns))) for table in self._read(schema, edits))

    def _read(self, schema: pa.Schema, edits: Sequence[Edit]) -> Iterator[pa.Table]:
        self.file.require_visible()
        for rows, table in zip(self.piece.chunk_rows, self.file.read(self.piece, schema), strict=True):
            if len(table) != rows:
                raise UsageError(f"{self.file.path} changed while it was being read. Run the command again.")
            for edit in edits:
                table = edit.applied(table)
            yield table

    def edited(self, edit: Edit) -> Self:
        reading = replace(self, edits=(*self.edits, edit))
        if not isinstance(edit, WithoutRows):
            return reading
        return replace(reading, kept_rows=tuple(map(len, reading.columns(edit.sources))))


@dataclass(frozen=True)
class Corpus:
    """An input that has been scanned: its files, its schema, and the readers of its chunks."""

    path: Path
    files: list[TableFile]
    stamps: list[tuple[int, object]]
    schema: pa.Schema
    readings: list[ChunkReader]
    bad_rows: list[BadRow]
    values: ValueCounts
    export: Export = PLAIN
    sample: pa.Table | None = None  # random rows before any edit, if the scan set some aside

    @classmethod
    def open(
        cls,
        source: str,
        limit: int | None = None,
        settings: ReadSettings = _DEFAULT_SETTINGS,
        progress: Progress = SILENT,
        max_rows: int = MAX_CHUNK_ROWS,
        workers: Workers | None = None,
    ) -> Self:
        return cls.of(*find_files(source, settings), limit, settings, progress, max_rows, workers)

    @classmethod
    def of(
        cls,
        path: Path,
        files: list[TableFile],
        limit: int | None,
        settings: ReadSettings,
        progress: Progress,
        max_rows: int,
        workers: Workers | None = None,
    ) -> Self:
        """Scan the files once, so that a malformed row is found before any other work is done."""
        stamps = list(in_threads(lambda file: file.stamp(), files))
        size = sum(sizes := [size for size, _ in stamps])
        is_text = all(isinstance(file, TextFile) for file in files)
        spread = workers(size) if workers and is_text and limit is None else None
        if slow := size > _SLOW_BYTES and limit is None:
            progress.step(f"Scanning {path.name}")
        skips = settings.on_bad_row == "skip"
        scan = ScanOptions(*_chunk_size(size, limit, max_rows), limit, skips, progress if slow else SILENT)
        if size > _SAMPLED_BYTES and len(files) <= MAX_SAMPLED_PIECES:
            scan = replace(scan, sample_rows=SAMPLE_ROWS)
        scans = _on_workers(files, sizes, scan, spread) if spread else _in_this_process(files, scan)
        files, pieces, bad_rows, values = [], [], [], ValueCounts()
        samples = []
        for file, found in scans:
            if found.bad_rows and not skips:
                raise found.bad_rows[0].error()
            files.append(file)
            pieces.append(found.pieces)
            bad_rows += found.bad_rows
            values.update(found.values)
            samples.append(found.sample)
        _report_notices(files, settings, progress)
        schema = _common_schema(files, settings)
        check_columns(len(schema), path)
        readings: list[ChunkReader] = []
        for file, file_pieces in zip(files, pieces, strict=True):
            for piece in file_pieces:
                readings.append(
                    ChunkReader(file, piece, readings[-1].numbers.stop if readings else 0, schema)
                )
        sample = _joined_samples(files, samples, schema)
        stored = cls(path, files, stamps[: len(files)], schema, readings, bad_rows, values, sample=sample)
        corpus, export = with_plain_rows(stored, settings.labelling_tool)
        return with_text(replace(corpus, export=export), settings.text_column)

    @cached_property
    def fingerprint(self) -> str:
        names = [(file.path.name, file.decisions()) for file in self.files]
        facts: list[Any] = [names, self.stamps, [reading.piece for reading in self.readings]]
        if self.export.columns or self.export.is_declared:
            facts.append(str(self.export.tool))
        labels = [edit for edit in self.edits if isinstance(edit, LabelColumn)]
        facts += [choice for column in labels for choice in (column.separator, column.empty) if choice]
        return f"{stable_hash(*facts):016x}"

    @cached_property
    def chunk_rows(self) -> list[int]:
        return [rows for reading in self.readings for rows in reading.kept_rows or reading.piece.chunk_rows]

    @property
    def rows(self) -> int:
        return sum(self.chunk_rows)

    @property
    def format(self) -> str:
        return self.files[0].format

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.readings[0].edits if self.readings else ()

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(file.path for file in self.files)]

    def head(self, rows: int) -> pa.Table:
        found = pa.Table.from_batches([], self.schema)
        for table in (table for reading in self.readings for table in reading.tables()):
            # Arrow spoils a list of nulls even when it casts it to its own type.
            found = pa.concat_tables(
                [found, table if table.schema == self.schema else table.cast(self.schema)]
            )
            if len(found) >= rows:
                break
        return found[:rows]

    def value_counts(self, column: str) -> Counter[Any]:
        """Count the rows of each value in a single-label column.

        Counting stops early past `MAX_CLASSES` values.
        """
        found = FoundLabels.of(self, column)
        if found.has_lists:
            raise UsageError(
                f"Column {column!r} holds lists, and this command takes one label a row. Give each row one, "
                "or name another column with --label-column."
            )
        return found.counts

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (table for reading in self.readings for table in reading.columns(columns))

    def cell_counts(self, column: str) -> Iterable[tuple[Any, int]]:
        """Return each distinct cell with its row count, reusing the counts from the scan where they still
        apply.
        """
        counts, (_, edits) = self.values.by_column.get(column), needed_for([column], self.edits)
        if counts and not edits and all(isinstance(file, RecordFile) for file in self.files):
            cells = [cell for _, cell in counts]
            if isinstance(self.files[0], JsonFile):
                cells = json_values(json_array(cells, self.schema.field(column).type))
            lacking = sum(sum(reading.piece.chunk_rows) for reading in self.readings) - counts.total()
            return [*zip(cells, counts.values(), strict=True), *([(None, lacking)] if lacking else [])]
        return cell_counts(self.tables([column]), column)

    def edited(self, edit: Edit) -> Self:
        readings = [reading.edited(edit) for reading in self.readings]
        return replace(self, schema=edited_schema(self.schema, edit), readings=readings)

    def check_unchanged(self) -> None:
        for file, before in zip(self.files, self.stamps, strict=True):
            if file.stamp() != before:
                raise UsageError(
                    f"{file.path} changed while it was being read. Run it again with --overwrite."
                )


def _in_this_process(files: list[TableFile], scan: ScanOptions) -> Iterator[tuple[TableFile, ScanResult]]:
    for file in files:
        yield file, (found := file.scan(scan))
        if scan.limit and not (scan := replace(scan, limit=scan.limit - found.rows)).limit:
            break


def _on_workers(
    files: list[TableFile], sizes: list[int], scan: ScanOptions, spread: Spread
) -> Iterator[tuple[TableFile, ScanResult]]:
    """Scan the files on workers.

    A large, seekable file is divided among them, and any other is scanned whole.
    """
    large = max(sum(sizes) // parallel_scan.STRETCHES, parallel_scan.SMALLEST_BYTES)
    cut = [
        isinstance(f, TextFile) and f.seekable and size > large for f, size in zip(files, sizes, strict=True)
    ]
    silent = replace(scan, progress=SILENT)
    whole = spread(
        _scan_file, ((file, silent) for file, is_cut in zip(files, cut, strict=True) if not is_cut)
    )
    for file, is_cut in zip(files, cut, strict=True):
        if is_cut:
            yield file, file.scan(replace(scan, spread=spread))
        else:
            file, found = next(whole)
            scan.progress.advance(found.rows)
            yield file, found


def _scan_file(file: TableFile, scan: ScanOptions) -> tuple[TableFile, ScanResult]:
    file.require_visible()
    return file, file.scan(scan)


def _joined_samples(
    files: list[TableFile], samples: list[list[SampledRow] | None], schema: pa.Schema
) -> pa.Table | None:
    """Return a random sample of all the files' rows, in order, or None unless each file has its own."""
    if None in samples:
        return None
    lowest = min(heapq.nlargest(SAMPLE_ROWS, (row.key for rows in samples for row in rows or ())), default=0)
    tables = [
        file.table(row.records, schema)
        for file, rows in zip(files, samples, strict=True)
        for row in sorted(rows or (), key=lambda row: row.number)
        if row.key >= lowest and isinstance(file, RecordFile)
    ]
    return pa.concat_tables(tables).combine_chunks() if tables else None


def _chunk_size(total_bytes: int, limit: int | None, max_rows: int) -> tuple[int, int]:
    usual = min(max(total_bytes // _MAX_CHUNKS, _DEFAULT_BYTES), _LARGEST_BYTES)
    size = max(min(total_bytes // _MIN_CHUNKS, usual), _SMALLEST_BYTES)
    return size, max_rows if limit is None else min(max(limit // _MIN_CHUNKS, 16), max_rows)


def _report_notices(files: list[TableFile], settings: ReadSettings, progress: Progress) -> None:
    """Return each notice and warning once, with the first file that it is about."""
    told: dict[str, Path] = {}
    warned: dict[str, Path] = {}
    for file in files:
        decisions, notices = file.decisions(), list(file.notices)
        if settings.encoding is None and not decisions.get("encoding", "utf").startswith("utf"):
            notices.append(f"It is not UTF-8, and is read as {decisions['encoding']} (--encoding).")
        if settings.header is None and decisions.get("header") is False:
            notices.append("Its first line is read as a row, not a header (--header).")
        for notice in notices:
            told.setdefault(notice, file.path)
        for warning in file.warnings:
            warned.setdefault(warning, file.path)
    for notice, path in told.items():
        progress.notice(f"{path.name}: {notice}")
    for warning, path in warned.items():
        progress.warn(f"{path.name}: {warning}")


def _common_schema(files: list[TableFile], settings: ReadSettings) -> pa.Schema:
    files = [file for file in files if file.schema.names] or files
    first = files[0]
    if len(as_json := [file for file in files if isinstance(file, JsonFile)]) == len(files):
        return common_json_schema(as_json, settings.text_column)
    if len(as_fasttext := [file for file in files if isinstance(file, FastTextFile)]) == len(files):
        return max(as_fasttext, key=lambda file: file.has_several_labels).schema
    for file in files:
        if {(f.name, f.type) for f in file.schema} != {(f.name, f.type) for f in first.schema}:
            raise UsageError(
                f"{file.path} and {first.path} differ in their columns or types: "
                f"{_described(file.schema)} against {_described(first.schema)}. Read them one at a time."
            )
    return first.schema


def _described(schema: pa.Schema) -> str:
    return listed(f"{field.name}: {field.type}" for field in schema)
