"""The one reader: it cuts an input into numbered chunks that depend on the input alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import check_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import MOST_CLASSES
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.edits import Edits
from lengthwise.corpus.finding import find_files
from lengthwise.corpus.json_files import JsonFile, common_json_schema, json_values
from lengthwise.corpus.table_file import MOST_CHUNK_ROWS, BadRow, Piece, Survey, TableFile

# A small input still makes enough chunks for every core; a huge one makes no more parts than are handy.
_FEWEST_CHUNKS, _MOST_CHUNKS = 32, 8192
_SMALLEST_BYTES, _USUAL_BYTES, _LARGEST_BYTES = 2**14, 2**20, 2**23
_SLOW_BYTES = 2**25  # a survey of more shows its progress
_AS_FOUND = ReadSettings()


@dataclass(frozen=True)
class Reading:
    """The work of one read task."""

    file: TableFile
    piece: Piece
    first_chunk: int
    schema: pa.Schema
    edits: Edits

    @property
    def numbers(self) -> range:
        return range(self.first_chunk, self.first_chunk + len(self.piece.chunk_rows))

    def chunks(self) -> Iterator[tuple[int, pa.Table]]:
        if not self.file.is_visible():
            raise UsageError(f"A worker can't see {self.file.path}. Put it on a disk that every node shares.")
        tables = self.file.read(self.piece, self.schema)
        for number, rows, table in zip(self.numbers, self.piece.chunk_rows, tables, strict=True):
            if len(table) != rows:
                raise UsageError(f"{self.file.path} changed while it was being read. Run the command again.")
            yield number, self.edits.applied(table)

    def tables(self) -> Iterator[pa.Table]:
        return (table for _, table in self.chunks())


@dataclass(frozen=True)
class Corpus:
    path: Path
    files: list[TableFile]
    stamps: list[tuple[int, object]]
    schema: pa.Schema
    readings: list[Reading]
    bad_rows: list[BadRow]

    @classmethod
    def open(
        cls,
        source: str,
        limit: int | None = None,
        settings: ReadSettings = _AS_FOUND,
        progress: Progress = SILENT,
        most_rows: int = MOST_CHUNK_ROWS,
    ) -> Self:
        return cls.of(*find_files(source, settings), limit, settings, progress, most_rows)

    @classmethod
    def of(
        cls,
        path: Path,
        files: list[TableFile],
        limit: int | None,
        settings: ReadSettings,
        progress: Progress,
        most_rows: int,
    ) -> Self:
        """Look over the input once. A malformed row is found here, before any work is spent."""
        stamps = [file.stamp() for file in files]
        size = sum(size for size, _ in stamps)
        if slow := size > _SLOW_BYTES and limit is None:
            progress.step(f"Looking over {path.name}")
        skips = settings.on_bad_row == "skip"
        survey = Survey(*_chunk_size(size, limit, most_rows), limit, skips, progress if slow else SILENT)
        pieces, bad_rows = [], []
        for file in files:
            found = file.survey(survey)
            if found.bad_rows and not skips:
                raise found.bad_rows[0].error()
            pieces.append(found.pieces)
            bad_rows += found.bad_rows
            if survey.limit and not (survey := replace(survey, limit=survey.limit - found.rows)).limit:
                break
        files = files[: len(pieces)]
        _tell(files, settings, progress)
        schema = _common_schema(files, settings)
        check_columns(len(schema), path)
        edits = Edits.joining(schema, settings.text_column)
        readings: list[Reading] = []
        for file, own in zip(files, pieces, strict=True):
            for piece in own:
                readings.append(
                    Reading(file, piece, readings[-1].numbers.stop if readings else 0, schema, edits)
                )
        return cls(path, files, stamps[: len(files)], edits.schema(schema), readings, bad_rows)

    @cached_property
    def fingerprint(self) -> str:
        names = [(file.path.name, file.decisions()) for file in self.files]
        return f"{stable_hash(names, self.stamps, [reading.piece for reading in self.readings]):016x}"

    @cached_property
    def chunk_rows(self) -> list[int]:
        return [rows for reading in self.readings for rows in reading.piece.chunk_rows]

    @property
    def rows(self) -> int:
        return sum(self.chunk_rows)

    @property
    def paths(self) -> list[Path]:
        return [self.path, *(file.path for file in self.files)]

    def head(self, rows: int) -> pa.Table:
        found = self.schema.empty_table()
        for table in (table for reading in self.readings for table in reading.tables()):
            # Arrow spoils a list of nulls even when it casts it to its own type.
            own = table if table.schema == self.schema else table.cast(self.schema)
            if len(found := pa.concat_tables([found, own])) >= rows:
                break
        return found[:rows]

    def value_counts(self, column: str) -> Counter[Any]:
        """One more pass, over that column. It ends early if there are more values than any label has."""
        counts: Counter[Any] = Counter()
        field = self.schema.field(column)
        if pa.types.is_nested(field.type) or any(r.edits.joined == column for r in self.readings[:1]):
            raise UsageError(
                f"Column {column!r} holds no single labels. Several labels a row are not supported: give "
                "each row one, or name another column with --label-column."
            )
        for reading in self.readings:
            for table in reading.file.read(reading.piece, pa.schema([field])):
                values = table[column]
                if field.type == pa.json_():
                    counts.update(map(_hashable, json_values(values)))
                else:
                    counts.update({c["values"]: c["counts"] for c in pc.value_counts(values).to_pylist()})
                if len(counts) > MOST_CLASSES:
                    return counts
        return counts

    def respelled(self, column: str, spellings: dict[str, str]) -> Self:
        readings = [
            replace(r, edits=replace(r.edits, label=column, spellings=spellings)) for r in self.readings
        ]
        return replace(self, readings=readings)

    def check_unchanged(self) -> None:
        for file, before in zip(self.files, self.stamps, strict=True):
            if file.stamp() != before:
                raise UsageError(
                    f"{file.path} changed while it was being read. Run it again with --overwrite."
                )


def _hashable(value: object) -> object:
    return str(value) if isinstance(value, list | dict) else value


def _chunk_size(total_bytes: int, limit: int | None, most_rows: int) -> tuple[int, int]:
    usual = min(max(total_bytes // _MOST_CHUNKS, _USUAL_BYTES), _LARGEST_BYTES)
    size = max(min(total_bytes // _FEWEST_CHUNKS, usual), _SMALLEST_BYTES)
    return size, most_rows if limit is None else min(max(limit // _FEWEST_CHUNKS, 16), most_rows)


def _tell(files: list[TableFile], settings: ReadSettings, progress: Progress) -> None:
    """Each notice once, with the first file that it is about."""
    told: dict[str, Path] = {}
    for file in files:
        decisions, notices = file.decisions(), list(file.notices)
        if settings.encoding is None and not decisions.get("encoding", "utf").startswith("utf"):
            notices.append(f"It is not UTF-8, and is read as {decisions['encoding']} (--encoding).")
        if settings.header is None and decisions.get("header") is False:
            notices.append("Its first line is read as a row, not a header (--header).")
        for notice in notices:
            told.setdefault(notice, file.path)
    for notice, path in told.items():
        progress.notice(f"{path.name}: {notice}")


def _common_schema(files: list[TableFile], settings: ReadSettings) -> pa.Schema:
    files = [file for file in files if file.schema.names] or files
    first = files[0]
    if len(as_json := [file for file in files if isinstance(file, JsonFile)]) == len(files):
        return common_json_schema(as_json, settings.text_column)
    for file in files:
        if {(f.name, f.type) for f in file.schema} != {(f.name, f.type) for f in first.schema}:
            raise UsageError(
                f"{file.path} and {first.path} differ in their columns or types: "
                f"{_described(file.schema)} against {_described(first.schema)}. Read them one at a time."
            )
    return first.schema


def _described(schema: pa.Schema) -> str:
    return listed(f"{field.name}: {field.type}" for field in schema)
