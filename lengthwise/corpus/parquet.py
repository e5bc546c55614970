"""Parquet. Columns keep their types."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.core.errors import UsageError, first_line
from lengthwise.corpus.pieces import ChunkSize, Piece

_ROW_GROUP_BYTES = 32 * 2**20


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.schema = pa.schema([])

    def survey(self, size: ChunkSize, limit: int | None) -> list[Piece]:
        with self._open() as file:
            self.schema, metadata = file.schema_arrow, file.metadata
        pieces, left = [], metadata.num_rows if limit is None else limit
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if rows := min(group.num_rows, left):
                step = max(1, min(size.rows, size.bytes * group.num_rows // max(1, group.total_byte_size)))
                pieces.append(Piece(number, tuple(min(step, rows - at) for at in range(0, rows, step))))
                left -= rows
        return pieces

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        with self._open() as file:
            batches = file.iter_batches(piece.chunk_rows[0], row_groups=[piece.start], use_threads=False)
            waiting = self.schema.empty_table()
            try:
                for rows in piece.chunk_rows:
                    while len(waiting) < rows:
                        waiting = pa.concat_tables([waiting, pa.Table.from_batches([next(batches)])])
                    yield waiting[:rows].select(schema.names).cast(schema)
                    waiting = waiting[rows:]
            except (pa.ArrowInvalid, OSError) as error:
                raise UsageError(f"{self.path} is damaged: {first_line(error)}") from None

    def _open(self) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise UsageError(f"{self.path} is not a whole Parquet file: {first_line(error)}") from None


def write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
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
