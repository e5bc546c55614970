"""Parquet. Columns keep their types."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.core.errors import UsageError, first_line
from lengthwise.corpus.typed_tables import TypedFile

_ROW_GROUP_BYTES = 32 * 2**20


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
        with self.path.open("rb") as opened:
            try:
                file = pq.ParquetFile(opened, buffer_size=2**20, pre_buffer=False)
            except pa.ArrowInvalid as error:
                raise UsageError(f"{self.path} is not a whole Parquet file: {first_line(error)}") from None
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
