"""The one reader: it cuts an input into numbered chunks that depend on the input alone."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Self

import pyarrow as pa

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.corpus.formats import ENDINGS, FORMATS, format_of
from lengthwise.corpus.json_lines import JsonLinesFile, common_type
from lengthwise.corpus.parcels import pack
from lengthwise.corpus.pieces import MOST_CHUNK_ROWS, ChunkSize, Piece, SurveyedFile
from lengthwise.corpus.writer import refuse_unfinished

# A small input still makes enough chunks for every core; a huge one makes no more parts than are handy.
_FEWEST_CHUNKS, _MOST_CHUNKS = 32, 8192
_SMALLEST_BYTES, _USUAL_BYTES, _LARGEST_BYTES = 2**14, 2**19, 2**23


@dataclass(frozen=True)
class Reading:
    """The work of one read task."""

    file: SurveyedFile
    piece: Piece
    first_chunk: int
    schema: pa.Schema

    @property
    def numbers(self) -> range:
        return range(self.first_chunk, self.first_chunk + len(self.piece.chunk_rows))

    def chunks(self) -> Iterator[tuple[int, pa.Table]]:
        if not self.file.path.exists():
            raise UsageError(f"A worker can't see {self.file.path}. Put it on a disk that every node shares.")
        tables = self.file.read(self.piece, self.schema)
        for number, rows, table in zip(self.numbers, self.piece.chunk_rows, tables, strict=True):
            if len(table) != rows:
                raise UsageError(f"{self.file.path} changed while it was being read. Run the command again.")
            yield number, table

    def tables(self) -> Iterator[pa.Table]:
        return (table for _, table in self.chunks())

    def parcels(self, skipped: Set[int]) -> Iterator[pa.Table]:
        return (pack(number, table) for number, table in self.chunks() if number not in skipped)


@dataclass(frozen=True)
class Corpus:
    path: Path
    files: list[Path]
    schema: pa.Schema
    readings: list[Reading]
    fingerprint: str

    @classmethod
    def open(cls, source: str, limit: int | None = None) -> Self:
        """Look over the input once. A malformed row is found here, before any work is spent."""
        path, files = _locate(source)
        stamps = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
        size = _chunk_size(sum(stamp[1] for stamp in stamps), limit)
        surveyed: list[tuple[SurveyedFile, list[Piece]]] = []
        left = limit
        for file in files:
            opened = FORMATS[file.suffix.lower()].open(file)
            surveyed.append((opened, opened.survey(size, left)))
            if left is not None and not (left := left - sum(sum(p.chunk_rows) for p in surveyed[-1][1])):
                break
        schema = _common_schema([opened for opened, _ in surveyed])
        readings: list[Reading] = []
        for opened, pieces in surveyed:
            for piece in pieces:
                readings.append(Reading(opened, piece, readings[-1].numbers.stop if readings else 0, schema))
        layout = [reading.piece for reading in readings]
        return cls(path, files, schema, readings, f"{stable_hash(stamps, layout):016x}")

    @cached_property
    def chunk_rows(self) -> list[int]:
        return [rows for reading in self.readings for rows in reading.piece.chunk_rows]

    @property
    def rows(self) -> int:
        return sum(self.chunk_rows)

    def first_chunk(self) -> pa.Table:
        return next(self.readings[0].tables()) if self.readings else self.schema.empty_table()


def _locate(source: str) -> tuple[Path, list[Path]]:
    if "://" in source:
        raise UsageError(f"{source} is a URI. Give a file or folder on a disk that every worker sees.")
    path = Path(source).expanduser().absolute()
    if path.is_dir():
        refuse_unfinished(path)
        visible = (file for file in path.iterdir() if not file.name.startswith((".", "_")) and file.is_file())
        files = sorted(file for file in visible if format_of(file))
        if not files:
            raise UsageError(f"The folder {source} holds no {ENDINGS} file.")
        return path, files
    if not path.exists():
        raise UsageError(f"{source} does not exist. Check the path.")
    if not format_of(path):
        raise UsageError(f"The format of {source} is unknown. Its name should end in {ENDINGS}.")
    return path, [path]


def _chunk_size(total_bytes: int, limit: int | None) -> ChunkSize:
    usual = min(max(total_bytes // _MOST_CHUNKS, _USUAL_BYTES), _LARGEST_BYTES)
    size = max(min(total_bytes // _FEWEST_CHUNKS, usual), _SMALLEST_BYTES)
    rows = MOST_CHUNK_ROWS if limit is None else min(max(limit // _FEWEST_CHUNKS, 16), MOST_CHUNK_ROWS)
    return ChunkSize(size, rows)


def _common_schema(files: list[SurveyedFile]) -> pa.Schema:
    first = files[0]
    if all(isinstance(file, JsonLinesFile) for file in files):
        names = dict.fromkeys(name for file in files for name in file.schema.names)
        types = {name: [f.schema.field(name).type for f in files if name in f.schema.names] for name in names}
        return pa.schema({name: reduce(common_type, found) for name, found in types.items()})
    for file in files:
        if {field.name: field.type for field in file.schema} != {
            field.name: field.type for field in first.schema
        }:
            raise UsageError(
                f"{file.path} and {first.path} differ in their columns or types: "
                f"{_described(file.schema)} against {_described(first.schema)}. Read them one at a time."
            )
    return first.schema


def _described(schema: pa.Schema) -> str:
    return listed(f"{field.name}: {field.type}" for field in schema)
