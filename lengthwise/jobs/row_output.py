"""Running steps over every row.

Results go to the caller, or to files chunk by chunk so that a run can resume.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import Step
from lengthwise.actors.arrow import ROW_NUMBER, without_internal
from lengthwise.actors.filtering import without_dropped
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.corpus.memory import POSITION, like, open_table
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.spreadsheet import check_sheet_rows
from lengthwise.corpus.writer import Output, Parts
from lengthwise.engines.base import MODEL_BATCH_ROWS, WorkerLost
from lengthwise.jobs.run import Input, Run

Totals = Callable[[pa.Table], dict[str, float]]


def column_sums(columns: dict[str, str], table: pa.Table) -> dict[str, float]:
    return {name: pc.sum(table[column]).as_py() or 0 for name, column in columns.items()}


@dataclass(frozen=True)
class RowJob:
    """What a command does to rows, and all that decides the result.

    A step drops rows by filtering its table, or by marking them with `IS_DROPPED` if `totals` is to see them.
    Each row's index in the input travels in a column of that table.
    """

    command: str
    progress_label: str
    identity: dict[str, Any]
    steps: Sequence[Step]
    schema: pa.Schema
    totals: Totals = partial(column_sums, {})  # noqa: RUF009
    numbered: bool = False  # whether the steps need each row's number in the input
    batch_rows: int = MODEL_BATCH_ROWS
    drops_rows: bool = False  # then an input that is too long for a sheet may still fit in one


@dataclass
class RowJobResult:
    totals: Counter[str] = field(default_factory=Counter)  # of the whole output
    this_run: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    workers: int = 0
    rows: Any = None  # for the caller, if nothing was written
    reopen: Callable[[], Corpus] | None = None  # unless the rows are yet to be computed


def run_row_job(run: Run, source: Input, job: RowJob) -> RowJobResult:
    run.uses_gpus = any(step.runs_model for step in job.steps)
    _ = run.engine  # its start is no part of the job's speed
    started = time.perf_counter()
    if run.options.output is not None:
        if source.corpus is None:
            raise UsageError("A Ray dataset gives a Ray dataset. Leave out output, and write the result.")
        output = Output(run.options.output, run.options.overwrite, run.options.exact_cells)
        result = _to_files(run, source.corpus, job, output)
    elif source.corpus is None or run.lazy:
        rows = source.rows().numbered() if job.numbered and source.corpus else source.rows()
        mapped: Any = rows.map([*job.steps, Step.ready(_as_written)], source.count, job.batch_rows)
        result = RowJobResult(rows=mapped.dataset)
    else:
        result = _to_table(run, source, source.corpus, job)
    result.seconds = time.perf_counter() - started
    return result


def _to_table(run: Run, source: Input, corpus: Corpus, job: RowJob) -> RowJobResult:
    run.progress.step(job.progress_label, corpus.rows)
    steps = [Step.ready(_with_positions), *job.steps]
    totals = Counter[str]()
    schema = job.schema.append(pa.field(POSITION, pa.int64()))
    tables = []
    reached = 0
    for table in source.rows().numbered().map(steps, corpus.rows, job.batch_rows).tables():
        totals.update(job.totals(table))
        tables.append(without_dropped(table).select(schema.names).cast(schema))
        run.progress.advance((last := table[POSITION][-1].as_py() + 1) - reached)
        reached = last
    run.progress.advance(corpus.rows - reached)
    after = pa.concat_tables([schema.empty_table(), *tables])
    plain = after.drop_columns(POSITION)
    rows = plain.to_pandas() if isinstance(source.given, str) else like(source.given, corpus, after)
    return RowJobResult(totals + Counter(rows=len(plain)), rows=rows, reopen=partial(open_table, plain))


def _with_positions(table: pa.Table) -> pa.Table:
    return table.append_column(POSITION, table[ROW_NUMBER])


def _to_files(run: Run, corpus: Corpus, job: RowJob, output: Output) -> RowJobResult:
    if output.ending == ".xlsx" and not job.drops_rows:
        check_sheet_rows(corpus.rows)
    manifest = {
        "command": job.command,
        "input": {"path": str(corpus.path), "fingerprint": corpus.fingerprint},
    }
    with output.writing(manifest | job.identity, len(corpus.chunk_rows), job.schema, run.progress) as parts:
        before = parts.committed()
        if done := sum(corpus.chunk_rows[number] for number in before):
            run.progress.notice(f"Continuing an interrupted run: {done:,} of {corpus.rows:,} rows are done.")
        run.engine.require_visible([parts.folder])
        workers = _commit_the_rest(run, corpus, job, parts)
        corpus.check_unchanged()
    return RowJobResult(
        parts.totals(), parts.totals(before), workers=workers, reopen=partial(Corpus.open, str(output.target))
    )


def _commit_the_rest(run: Run, corpus: Corpus, job: RowJob, parts: Parts) -> int:
    """Process and write the chunks that are not yet committed, and return the number of workers.

    Ray spends a task's retries on a dead node before it knows of the death. So a lost worker starts a new
    pass over what is left, and only a chunk that holds up two passes is blamed.
    """
    sizes, firsts = corpus.chunk_rows, [0, *accumulate(corpus.chunk_rows)]
    chunks = set(range(len(sizes)))
    max_workers = 0
    stalled_chunk = None
    while left := chunks - parts.committed():
        run.progress.step(
            job.progress_label, corpus.rows, done=sum(sizes[number] for number in chunks - left)
        )
        commit = partial(_commit, parts, job.totals)
        workers, done = run.engine.map_chunks(
            corpus, left, job.steps, firsts if job.numbered else None, commit
        )
        max_workers = max(max_workers, workers)
        try:
            for number in done:
                run.progress.advance(sizes[number])
            break
        except WorkerLost as error:
            if (chunk := min(chunks - parts.committed(), default=0)) == stalled_chunk:
                raise LengthwiseError(
                    f"{error} The first rows that are not done are {firsts[chunk] + 1:,} to "
                    f"{firsts[chunk + 1]:,}. The finished ones are saved."
                ) from None
            stalled_chunk = chunk
            run.progress.notice(
                "A worker or its node was lost. Starting new workers for the rows that are left."
            )
    return max_workers


def _commit(parts: Parts, totals: Totals, number: int, table: pa.Table) -> None:
    written = _as_written(table)
    parts.write(number, written, {"rows": len(written)} | totals(table))


def _as_written(table: pa.Table) -> pa.Table:
    return without_internal(without_dropped(table))
