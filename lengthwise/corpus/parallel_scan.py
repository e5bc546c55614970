"""Surveying one large text file on many workers, with the very result of one pass.

A worker can't know where a row begins, since a quoted cell may hold line ends. So it starts a little early,
and takes the first row's end within its stretch. That guess counts only if the stretch before ended there.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise

from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT
from lengthwise.corpus.table_file import RecordFile, ScannedBatch, ScanOptions

STRETCHES = 256  # of an input, within the two sizes below
SMALLEST_BYTES, _LARGEST_BYTES = 2**22, 2**26
_RUN_UP_BYTES = 2**16


@dataclass
class _Stretch:
    file: RecordFile  # a copy, with what it learnt there
    start: int
    stop: int
    lines: int
    batches: list[ScannedBatch]  # without their records


def batches_from_workers(file: RecordFile, fresh: RecordFile, scan: ScanOptions) -> Iterator[ScannedBatch]:
    """The file's `scanned_batches`. Workers get the `fresh` copy of it, which learns nothing meanwhile."""
    assert scan.spread is not None
    size, alone = file.stamp()[0], replace(scan, spread=None, progress=SILENT)
    step = min(max(size // STRETCHES, SMALLEST_BYTES), _LARGEST_BYTES)
    edges = list(pairwise([*range(0, size, step), size]))
    guessed = scan.spread(_guessed, ((fresh, alone, start, stop) for start, stop in edges))
    reached = lines = 0
    for (_, stop), stretch in zip(edges, guessed, strict=True):
        lines_unseen = lines  # a worker counts lines from the start of its stretch
        if stretch is None or stretch.start != reached:
            stretch = _surveyed(deepcopy(fresh), alone, reached, stop, lines)
            lines_unseen = 0
        file.absorb(stretch.file)
        for batch in stretch.batches:
            bad_rows = [replace(row, line=lines_unseen + (row.line or 0)) for row in batch.bad_rows]
            yield replace(batch, bad_rows=bad_rows)
            if bad_rows and not scan.skips_bad_rows:
                return
        reached = stretch.stop
        lines += stretch.lines


def _guessed(file: RecordFile, scan: ScanOptions, start: int, stop: int) -> _Stretch | None:
    """None after an error, whose line only the driver can tell."""
    file.require_visible()
    try:
        if start:
            trial = deepcopy(file)
            cursor = trial.cursor(max(0, start - _RUN_UP_BYTES))
            next((None for _ in trial.records(cursor) if cursor.offset >= start), None)
            start = cursor.offset
        return _surveyed(file, scan, start, stop, 0)
    except UsageError:
        return None


def _surveyed(file: RecordFile, scan: ScanOptions, start: int, stop: int, lines_before: int) -> _Stretch:
    cursor = file.cursor(start)
    cursor.number += lines_before
    batches = [replace(batch, records=[]) for batch in file.scanned_batches(cursor, stop, scan)]
    return _Stretch(file, start, cursor.offset, cursor.number - lines_before, batches)
