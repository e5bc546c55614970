"""Rows kept on disk for a comparison, so that every variant reads them and none computes them again."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.actors import Step
from lengthwise.core.errors import UsageError

SECONDS = "seconds"


class Timed:
    """Charges each row an even share of the time that a stage took for its batch."""

    def __init__(self, step: Step, device: str | None = None) -> None:
        self.stage = step.built(device)

    @classmethod
    def step(cls, step: Step) -> Step:
        return Step(partial(cls, step), step.has_model)

    def __call__(self, table: pa.Table) -> pa.Table:
        started = time.perf_counter()
        table = self.stage(table)
        seconds = np.full(len(table), (time.perf_counter() - started) / max(len(table), 1))
        if SECONDS in table.column_names:
            seconds += table[SECONDS].to_numpy()
            table = table.drop_columns(SECONDS)
        return table.append_column(SECONDS, pa.array(seconds))


def store(folder: Path, table: pa.Table) -> pa.Table:
    """Named by its first row, so that a batch that Ray retries replaces itself."""
    if not folder.is_dir():
        raise UsageError(f"A worker can't see {folder}. Write to a disk that every node shares.")
    if len(table):
        pq.write_table(table, folder / f"{table['key'][0].as_py():016x}.parquet")
    return pa.table({"rows": [len(table)]})


def stored_part(folder: Path, part: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for path in sorted(folder.glob("*.parquet")):
        if len(
            table := pq.read_table(path, columns=columns, filters=[("part", "=", part)], use_threads=False)
        ):
            yield table


def stored_by_key(folder: Path, part: int, columns: list[str]) -> pa.Table:
    """A part's rows in the order that every run's outcomes have."""
    return pa.concat_tables(stored_part(folder, part, ["key", *columns])).sort_by("key")


def stored_class_sizes(folder: Path, part: int) -> Counter[str]:
    return Counter(
        label for own in stored_part(folder, part, ["label"]) for label in own["label"].to_pylist()
    )
