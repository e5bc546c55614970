"""A corpus as a Ray dataset."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from lengthwise.corpus.reader import Corpus


class _Reads(ray.data.Datasource):
    def __init__(self, reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None) -> None:
        super().__init__()
        self.reads, self.schema = reads, schema

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ray.data.ReadTask(read, unknown, schema=self.schema) for read in self.reads]


def _dataset(reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None) -> ray.data.Dataset:
    return ray.data.read_datasource(_Reads(reads, schema), override_num_blocks=len(reads))


def rows_of(corpus: Corpus) -> ray.data.Dataset:
    if not corpus.readings:
        return ray.data.from_arrow(corpus.schema.empty_table())
    return _dataset([reading.tables for reading in corpus.readings], corpus.schema)


def parcels_of(corpus: Corpus, done: Set[int]) -> ray.data.Dataset:
    """One row, in a block of its own, for each chunk that is not done."""
    reads = [
        partial(reading.parcels, skipped)
        for reading in corpus.readings
        if len(skipped := {number for number in reading.numbers if number in done}) < len(reading.numbers)
    ]
    dataset = _dataset(reads, None)
    dataset.context.target_max_block_size = 1
    return dataset
