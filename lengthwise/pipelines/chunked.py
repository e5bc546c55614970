"""Running steps from a corpus to an output, chunk by chunk, so that a rerun does only what is left."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray.data

from lengthwise.actors.arrow import Stage, with_row_numbers, without_internal
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Resources
from lengthwise.corpus.parcels import pack, unpack
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.spreadsheet import check_sheet_rows
from lengthwise.corpus.writer import Output, Parts
from lengthwise.pipelines.sources import parcels_of
from lengthwise.pipelines.stages import Placed, Step, WorkerLost, on_pool, place, tables
from lengthwise.runtime.nodes import require_visible
from lengthwise.runtime.start import connect

Totals = Callable[[pa.Table], dict[str, float]]


@dataclass(frozen=True)
class RowJob:
    """What a command does to rows, and all that decides the result."""

    command: str
    identity: dict[str, Any]
    steps: Sequence[Step]
    schema: pa.Schema
    totals: Totals
    numbered: bool = False  # whether the steps need each row's number in the input


@dataclass(frozen=True)
class Finished:
    totals: Counter[str]  # of the whole output
    this_run: Counter[str]
    seconds: float
    workers: int


def column_sums(columns: dict[str, str], table: pa.Table) -> dict[str, float]:
    return {name: pc.sum(table[column]).as_py() or 0 for name, column in columns.items()}


class _OnParcel:
    """Runs stages on a parcel's rows. In the last pool it commits them, and passes on their totals alone."""

    def __init__(
        self,
        builders: Sequence[Callable[[], Stage]],
        first_rows: Sequence[int] | None,
        parts: Parts | None,
        totals: Totals,
    ) -> None:
        self.stages = [build() for build in builders]
        self.first_rows, self.parts, self.totals = first_rows, parts, totals

    def __call__(self, parcel: pa.Table) -> pa.Table:
        number, table = unpack(parcel)
        if self.first_rows is not None:
            table = with_row_numbers(table, self.first_rows[number])
        for stage in self.stages:
            table = stage(table)
        if self.parts is None:
            return pack(number, table)
        self.parts.write(number, without_internal(table), {"rows": len(table)} | self.totals(table))
        return pa.table({"chunk": [number]})


def run_to_output(
    corpus: Corpus, job: RowJob, output: Output, resources: Resources, progress: Progress, doing: str
) -> Finished:
    started, workers = time.perf_counter(), 0
    if output.ending == ".xlsx":
        check_sheet_rows(corpus.rows)
    manifest = {
        "command": job.command,
        "input": {"path": str(corpus.path), "fingerprint": corpus.fingerprint},
    }
    with output.writing(manifest | job.identity, len(corpus.chunk_rows), job.schema, progress) as parts:
        done, before = parts.committed(), parts.totals()
        rows_done = sum(corpus.chunk_rows[number] for number in done)
        if done:
            progress.notice(f"Continuing an interrupted run: {rows_done:,} of {corpus.rows:,} rows are done.")
        if len(done) < len(corpus.chunk_rows):
            connect()
            require_visible([parts.folder])
            workers = _finish(corpus, job, parts, resources, progress, doing)
        corpus.check_unchanged()
        totals = parts.totals()
    return Finished(totals, totals - before, time.perf_counter() - started, workers)


def _finish(
    corpus: Corpus, job: RowJob, parts: Parts, resources: Resources, progress: Progress, doing: str
) -> int:
    """Commit every chunk that is left, and return the number of workers.

    Ray spends a task's retries on a dead node before it knows of the death. So a lost worker starts a new
    pass over what is left, and only a chunk that holds up two passes is blamed.
    """
    chunks, workers, held_up = set(range(len(corpus.chunk_rows))), 0, None
    while left := chunks - parts.committed():
        progress.step(doing, corpus.rows, done=sum(corpus.chunk_rows[number] for number in chunks - left))
        placed = place(job.steps, resources, most=len(left))
        workers = max(workers, sum(pool.actors for _, pool in placed))
        try:
            for table in tables(_receipts(parcels_of(corpus, chunks - left), corpus, job, parts, placed)):
                progress.advance(sum(corpus.chunk_rows[number] for number in table["chunk"].to_pylist()))
            break
        except WorkerLost as error:
            if (chunk := min(chunks - parts.committed(), default=0)) == held_up:
                first = sum(corpus.chunk_rows[:chunk])
                raise LengthwiseError(
                    f"{error} The first rows that are not done are {first + 1:,} to "
                    f"{first + corpus.chunk_rows[chunk]:,}. The finished ones are saved."
                ) from None
            held_up = chunk
            progress.notice("A worker or its node was lost. Starting new workers for the rows that are left.")
    return workers


def _receipts(
    parcels: ray.data.Dataset, corpus: Corpus, job: RowJob, parts: Parts, placed: Placed
) -> ray.data.Dataset:
    for number, (builders, pool) in enumerate(placed, start=1):
        first_rows = [0, *accumulate(corpus.chunk_rows)] if job.numbered and number == 1 else None
        stage = partial(_OnParcel, builders, first_rows, parts if number == len(placed) else None, job.totals)
        parcels = on_pool(parcels, [stage], pool, batch_rows=1)
    return parcels
