"""Rows kept on disk while a comparison runs, so that no variant computes them again."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows

SECONDS = "seconds"


class Timed:
    """Wraps a step, and adds its running time to a `seconds` column, split evenly over the batch."""

    def __init__(self, step: Step, device: str | None = None) -> None:
        self.transform = step.built(device)

    @classmethod
    def step(cls, step: Step) -> Step:
        return Step(partial(cls, step), step.has_model)

    def __call__(self, table: pa.Table) -> pa.Table:
        started = time.perf_counter()
        table = self.transform(table)
        seconds = np.full(len(table), (time.perf_counter() - started) / max(len(table), 1))
        if SECONDS in table.column_names:
            seconds += table[SECONDS].to_numpy()
            table = table.drop_columns(SECONDS)
        return table.append_column(SECONDS, pa.array(seconds))


def store(rows: Rows, folder: Path, progress: Progress) -> None:
    """Write the rows to a new folder, one Arrow file for each batch."""
    folder.mkdir()
    for number, table in enumerate(rows.tables()):
        with pa.ipc.new_file(str(folder / f"{number:08d}.arrow"), table.schema) as writer:
            writer.write_table(table)
        progress.advance(len(table))


def stored_tables(folder: Path) -> Iterator[pa.Table]:
    """Yield the tables that `store` wrote, in the same order."""
    return (pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in sorted(folder.iterdir()))
