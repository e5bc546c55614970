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

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import Step
from lengthwise.actors.arrow import ROW_NUMBER, with_columns, without_internal
from lengthwise.actors.filtering import IS_DROPPED, RANK, marked, ranks_of, without_dropped
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.corpus.memory import POSITION, like, open_table
from lengthwise.corpus.parts import Parts
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.spreadsheet import check_sheet_rows
from lengthwise.corpus.writer import Output
from lengthwise.engines.base import MODEL_BATCH_ROWS, WorkerLost
from lengthwise.jobs.best_share import BestShare
from lengthwise.jobs.mirror import mirrored_files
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
    best: BestShare | None = None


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
    check_row_output(run, source)
    _ = run.engine  # its start is no part of the job's speed
    started = time.perf_counter()
    if run.options.output is not None:
        assert source.corpus is not None
        result = _to_files(run, source.corpus, job, _output(run, source.corpus))
    elif source.corpus is None or run.lazy:
        rows = source.rows().numbered() if job.numbered and source.corpus else source.rows()
        mapped: Any = rows.map(
            [*job.steps, *([] if job.best else [Step.ready(_as_written)])], source.count, job.batch_rows
        )
        if job.best:
            mapped = job.best.of_rows(mapped, run.engine).map_batches(_as_written)
        result = RowJobResult(rows=mapped.dataset)
    else:
        result = _to_table(run, source, source.corpus, job)
    result.seconds = time.perf_counter() - started
    return result


def check_row_output(run: Run, source: Input) -> None:
    """Refuse an output that can't be written. A job that does long work before writing calls this first."""
    if run.options.output is None:
        for name in ("mirror", "rejected"):
            if getattr(run.options, name, None):
                raise UsageError(f"{name} is for rows that are written to files. Give an output too.")
    elif source.corpus is None:
        raise UsageError("A Ray dataset gives a Ray dataset. Leave out output, and write the result.")
    else:
        output = _output(run, source.corpus)
        for folder in filter(None, (output, output.rejected)):
            for file in output.mirror or ():
                run.guard.refuse_if_read_again(folder.target / file.name)


def _output(run: Run, corpus: Corpus) -> Output:
    options = run.options
    mirror = mirrored_files(corpus) if getattr(options, "mirror", False) else None
    return Output(
        options.output, options.overwrite, options.exact_cells, mirror, getattr(options, "rejected", None)
    )


def _to_table(run: Run, source: Input, corpus: Corpus, job: RowJob) -> RowJobResult:
    run.progress.step(job.progress_label, corpus.rows)
    steps = [Step.ready(_with_positions), *job.steps]
    totals = Counter[str]()
    schema = job.schema.append(pa.field(POSITION, pa.int64()))
    tables, ranks = [], [np.zeros(0)]
    reached = 0
    for table in source.rows().numbered().map(steps, corpus.rows, job.batch_rows).tables():
        totals.update(job.totals(table))
        if job.best:
            ranks.append(ranks_of(table))
        tables.append((table if job.best else without_dropped(table)).select(schema.names).cast(schema))
        run.progress.advance((last := table[POSITION][-1].as_py() + 1) - reached)
        reached = last
    run.progress.advance(corpus.rows - reached)
    after = pa.concat_tables([schema.empty_table(), *tables])
    if job.best:
        after = marked(after, job.best.dropped(np.concatenate(ranks)))
        totals.update(job.best.totals(after))
        after = without_dropped(after).select(schema.names)
    plain = after.drop_columns(POSITION)
    rows = plain.to_pandas() if isinstance(source.given, str) else like(source.given, corpus, after)
    totals["rows"] += len(plain)
    return RowJobResult(totals, rows=rows, reopen=partial(open_table, plain))


def _with_positions(table: pa.Table) -> pa.Table:
    return table.append_column(POSITION, table[ROW_NUMBER])


def _to_files(run: Run, corpus: Corpus, job: RowJob, output: Output) -> RowJobResult:
    if output.format and output.format.name == "xlsx" and not job.drops_rows:
        check_sheet_rows(corpus.rows)
    manifest: dict[str, Any] = {
        "command": job.command,
        "input": {"path": str(corpus.path), "fingerprint": corpus.fingerprint},
    }
    keeps_dropped = bool(output.rejected or job.best)
    if keeps_dropped:
        manifest["parts"] = "ranked" if job.best else "marked"
    with output.writing(
        manifest | job.identity,
        len(corpus.chunk_rows),
        job.schema,
        run.progress,
        mark=IS_DROPPED if keeps_dropped else None,
        select=job.best.of_parts if job.best else None,
        spread=run.engine.spread,
    ) as parts:
        before = parts.committed()
        if done := sum(corpus.chunk_rows[number] for number in before):
            run.progress.notice(f"Continuing an interrupted run: {done:,} of {corpus.rows:,} rows are done.")
        run.engine.require_visible(
            [parts.folder, *([output.rejected.target.parent] if output.rejected else [])]
        )
        workers = commit_the_rest(run, corpus, job, parts, keeps_dropped)
        corpus.check_unchanged()
    return RowJobResult(
        parts.totals(), parts.totals(before), workers=workers, reopen=partial(Corpus.open, str(output.target))
    )


def commit_the_rest(run: Run, corpus: Corpus, job: RowJob, parts: Parts, keeps_dropped: bool = False) -> int:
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
        commit = partial(_commit, parts, job.totals, keeps_dropped)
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


def _commit(parts: Parts, totals: Totals, keeps_dropped: bool, number: int, table: pa.Table) -> None:
    written = without_internal(table) if keeps_dropped else _as_written(table)
    rows = len(written)
    if keeps_dropped:
        written = with_columns(
            written, {name: table[name] for name in (IS_DROPPED, RANK) if name in table.column_names}
        )
        rows -= (pc.sum(table[IS_DROPPED]).as_py() or 0) if IS_DROPPED in table.column_names else 0
    parts.write(number, written, {"rows": rows} | totals(table))


def _as_written(table: pa.Table) -> pa.Table:
    return without_internal(without_dropped(table))
