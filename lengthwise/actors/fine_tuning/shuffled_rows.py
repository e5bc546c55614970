"""Training rows on disk, in the order of their keys without a sort of them all.

Each batch is sorted on its own into a file, in buckets. Keys are hashes, so even ranges of them make even
buckets. A window of the whole order is then a few neighbouring buckets of every file.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.encoding import CUT, for_learning
from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri, read_range
from lengthwise.core.prefetch import in_threads

_BUCKET_ROWS = 4096  # a window is read with about this many rows too many


@dataclass(frozen=True)
class Shuffle:
    """A transform that writes one batch to a file, sorted into buckets.

    Each attempt writes a new file, so a retried task does no harm: only the files that the engine reports are
    read.
    """

    folder: Path
    sizes: Sequence[int]  # by part

    @property
    def part_bounds(self) -> Ints:
        """Return the index of each part's first bucket, followed by the number of buckets."""
        return bounds_of(-(-np.array(self.sizes) // _BUCKET_ROWS))

    def __call__(self, table: pa.Table) -> pa.Table:
        if not (is_uri(self.folder) or self.folder.is_dir()):
            raise UsageError(f"A worker can't see {self.folder}. Write to a disk that every node shares.")
        cut = int(table[CUT].to_numpy().sum()) if CUT in table.column_names else 0
        table = for_learning(table).sort_by([("part", "ascending"), ("key", "ascending")])
        bounds, parts = self.part_bounds, table["part"].to_numpy()
        buckets = bounds[parts] + ((table["key"].to_numpy() >> 31) * np.diff(bounds)[parts] >> 32)
        counts = np.bincount(buckets, minlength=bounds[-1])
        batch = pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
        messages = [batch[a:b].serialize() if b > a else b"" for a, b in pairwise(bounds_of(counts))]
        (self.folder / (name := uuid.uuid4().hex)).write_bytes(b"".join(messages))
        summary = {"name": [name], "rows": [len(table)], "cut": [cut]}
        return arrow.with_columns(
            pa.table(summary | {"schema": [table.schema.serialize().to_pybytes()]}),
            {
                "counts": arrow.rows_of(counts[None]),
                "offsets": arrow.rows_of(bounds_of(np.array(list(map(len, messages))))[None]),
            },
        )


@dataclass(frozen=True)
class Window:
    """Consecutive rows of the whole order."""

    files: Sequence[Path]
    schema: pa.Schema
    extents: Ints  # where its buckets start and stop in each file
    rows: slice  # among those of its buckets

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def read(self) -> pa.Table:
        wanted = [
            (file, a, b) for file, (a, b) in zip(self.files, self.extents.tolist(), strict=True) if a < b
        ]
        batches = [
            pa.ipc.read_record_batch(message, self.schema)
            for data in in_threads(lambda extent: read_range(*extent), wanted)
            for message in pa.ipc.MessageReader.open_stream(data)
        ]
        return pa.Table.from_batches(batches).sort_by("key")[self.rows]


@dataclass(frozen=True)
class Shuffled:
    windows: list[list[Window]]  # by part
    cut: int  # the rows that were past the model's limit

    @classmethod
    def of(cls, shuffle: Shuffle, reports: Iterable[pa.Table], window_rows: int) -> Self:
        """Build the windows from the outputs of `Shuffle`.

        They must be in row order, which breaks ties between equal keys.
        """
        files, offsets, cut, counts = [], [], 0, np.zeros(shuffle.part_bounds[-1], np.int64)
        for report in reports:
            files += [shuffle.folder / name for name in report["name"].to_pylist()]
            offsets.append(arrow.matrix(report["offsets"]))
            counts += arrow.matrix(report["counts"]).sum(axis=0)
            cut += sum(report["cut"].to_pylist())
            schema = pa.ipc.read_schema(report["schema"][0].as_buffer())
        file_offsets, starts = np.vstack(offsets), bounds_of(counts)

        def window(start: int, stop: int) -> Window:
            first, end = np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop)
            rows = slice(start - starts[first], stop - starts[first])
            return Window(files, schema, file_offsets[:, [first, end]], rows)

        parts = pairwise(bounds_of(np.array(shuffle.sizes)).tolist())
        return cls(
            [[window(at, min(at + window_rows, b)) for at in range(a, b, window_rows)] for a, b in parts], cut
        )
