"""Tables whose columns have types: Parquet, and what it shares with Hugging Face datasets."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.locations import open_to_read
from lengthwise.core.reading_settings import MAX_CHARACTERS, too_long
from lengthwise.corpus.arrow_types import plain_table, plain_type
from lengthwise.corpus.table_file import (
    MAX_CHUNK_ROWS,
    BadRow,
    Piece,
    ScanOptions,
    ScanResult,
    TableFile,
    resized,
)
from lengthwise.corpus.value_counts import has_longer

_ROW_GROUP_BYTES = 32 * 2**20


@dataclass(frozen=True)
class ClassNames:
    """The names of each ClassLabel column, which the `datasets` library stores as numbers."""

    by_column: dict[str, list[str]]

    @classmethod
    def of(cls, schema: pa.Schema) -> Self:
        stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features") or {}
        names = {}
        for field in schema:
            feature, kind = features.get(field.name), field.type
            if isinstance(feature, dict) and pa.types.is_list(kind):
                feature, kind = feature.get("feature"), kind.value_type
            if isinstance(feature, dict) and "names" in feature and pa.types.is_integer(kind):
                names[field.name] = feature["names"]
        return cls(names)

    def schema(self, stored: pa.Schema) -> pa.Schema:
        metadata = {key: value for key, value in (stored.metadata or {}).items() if key != b"huggingface"}
        return pa.schema([field.with_type(self._type(field)) for field in stored], metadata)

    def _type(self, field: pa.Field) -> pa.DataType:
        if field.name not in self.by_column:
            return plain_type(field.type)
        return pa.list_(pa.string()) if pa.types.is_list(field.type) else pa.string()

    def named(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for name in self.by_column.keys() & set(schema.names):
            column = table[name].combine_chunks()
            is_list = pa.types.is_list(column.type)
            numbers = column.flatten() if is_list else column
            names = pc.take(
                self.by_column[name], pc.if_else(pc.less(numbers, 0), None, numbers)
            )  # -1 is none
            if is_list:
                offsets = pc.subtract(column.offsets, column.offsets[0])
                names = pa.ListArray.from_arrays(offsets, names, mask=column.is_null())
            table = table.set_column(table.column_names.index(name), name, names)
        return table.select(schema.names).cast(schema)


def overlong_rows(table: pa.Table, file: object, first_row: int) -> Iterator[BadRow]:
    for column in table.columns:
        if column.type in (pa.string(), pa.large_string()) and has_longer(column, MAX_CHARACTERS):
            lengths = pc.utf8_length(column).fill_null(0).to_numpy()
            for row in np.flatnonzero(lengths > MAX_CHARACTERS).tolist():
                content = json.dumps(table.slice(row, 1).to_pylist()[0], ensure_ascii=False, default=str)
                yield BadRow(str(file), first_row + row + 1, too_long(lengths[row]), content, "row")


def undecodable_rows(table: pa.Table, file: object, first_row: int) -> Iterator[BadRow]:
    """Yield the rows with invalid UTF-8, which Arrow doesn't check when it reads Parquet."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            for row, cell in enumerate(column, start=first_row + 1):
                try:
                    cell.as_py()
                except UnicodeDecodeError as error:
                    problem = f"column {name!r} is not valid UTF-8. Decode it before you save the file."
                    yield BadRow(str(file), row, problem, error.object.decode(errors="replace"), "row")


def bad_rows(table: pa.Table, file: object, first_row: int) -> list[BadRow]:
    return [*undecodable_rows(table, file, first_row), *overlong_rows(table, file, first_row)]


class TypedFile(TableFile):
    """A file with a schema and a known row count.

    The scan reads its rows only if bad ones are to be skipped.
    """

    skipped: frozenset[int] = frozenset()  # row numbers, from 1

    @abstractmethod
    def stretches(self) -> list[tuple[int, float]]:
        """Return the row count and bytes per row of each part that a task can read alone, such as a row
        group.

        Implementations must call `describe`.
        """

    @abstractmethod
    def batches(self, stretch: int, rows: int, columns: list[str]) -> Iterator[pa.Table]: ...

    def scan(self, scan: ScanOptions) -> ScanResult:
        found, first, left = ScanResult(), 0, scan.limit
        for stretch, (rows, row_bytes) in enumerate(self.stretches()):
            bad: dict[int | None, BadRow] = {}
            if scan.skips_bad_rows:
                for at, table in self._numbered(stretch, first, MAX_CHUNK_ROWS, self.schema.names):
                    bad |= {row.line: row for row in bad_rows(table, self.path, at)}
            found.bad_rows += bad.values()
            if good := min(rows - len(bad), rows if left is None else left):
                found.pieces.append(Piece((stretch, first), scan.even_chunks(good, row_bytes)))
            first += rows
            if left is not None and not (left := left - good):
                break
        self.skipped = frozenset(row.line or 0 for row in found.bad_rows)
        return found

    def describe(self, stored: pa.Schema) -> None:
        self.class_names = ClassNames.of(stored)
        self.schema = self.class_names.schema(stored)

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        return resized(self._good_rows(piece, schema), piece.chunk_rows, schema)

    def _good_rows(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        stretch, first = piece.start
        for at, table in self._numbered(stretch, first, piece.chunk_rows[0], schema.names):
            for bad in bad_rows(table, self.path, at):
                if bad.line not in self.skipped:
                    raise bad.error()
            if skipped := [number - at - 1 for number in self.skipped if at < number <= at + len(table)]:
                table = table.take(np.delete(np.arange(len(table)), skipped))
            yield self.class_names.named(table, schema)

    def _numbered(
        self, stretch: int, first: int, rows: int, columns: list[str]
    ) -> Iterator[tuple[int, pa.Table]]:
        for table in self.batches(stretch, rows, columns):
            yield first, plain_table(table)
            first += len(table)


class ParquetFile(TypedFile):
    format = "parquet"

    def stretches(self) -> list[tuple[int, float]]:
        with self._open() as file:
            self.describe(file.schema_arrow)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            return [(group.num_rows, group.total_byte_size / max(1, group.num_rows)) for group in groups]

    def batches(self, stretch: int, rows: int, columns: list[str]) -> Iterator[pa.Table]:
        with self._open() as file:
            try:
                for batch in file.iter_batches(rows, [stretch], columns, use_threads=False):
                    yield pa.Table.from_batches([batch])
            except (pa.ArrowInvalid, OSError) as error:
                raise UsageError(f"{self.path} is damaged: {first_line(error)}") from None

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with open_to_read(self.path) as opened:
            try:
                file = pq.ParquetFile(opened, buffer_size=2**20, pre_buffer=False)
            except pa.ArrowInvalid as error:
                raise UsageError(f"{self.path} is not a whole Parquet file: {first_line(error)}") from None
            except pa.ArrowNotImplementedError as error:
                raise UsageError(
                    f"{self.path} has a column of a type that Arrow can't read: {first_line(error)}. "
                    "Cast it before you save the file, such as Polars' Int128 to Int64 or String."
                ) from None
            yield file


def write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        waiting: list[pa.Table] = []
        size = 0
        for table in tables:
            waiting.append(table)
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting, size = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
