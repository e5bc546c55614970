"""Scanning one large text file on many workers, with the same result as a single pass.

A worker can't know where a row begins, since a quoted cell may hold line breaks. So it starts a little before
its byte range (its *stretch*), and takes the first row end inside it. That guess is accepted only if the
previous stretch ended there.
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
    """Yield the file's `scanned_batches`, computed on workers.

    They get `fresh`, a copy that the scan doesn't modify.
    """
    assert scan.spread is not None
    size, alone = file.stamp()[0], replace(scan, spread=None, progress=SILENT)
    step = min(max(size // STRETCHES, SMALLEST_BYTES), _LARGEST_BYTES)
    edges = list(pairwise([*range(0, size, step), size]))
    guessed = scan.spread(_scan_from_guess, ((fresh, alone, start, stop) for start, stop in edges))
    reached = lines = 0
    for (_, stop), stretch in zip(edges, guessed, strict=True):
        line_offset = lines  # a worker counts lines from the start of its stretch
        if stretch is None or stretch.start != reached:
            stretch = _scan_stretch(deepcopy(fresh), alone, reached, stop, lines)
            line_offset = 0
        file.absorb(stretch.file)
        for batch in stretch.batches:
            bad_rows = [replace(row, line=line_offset + (row.line or 0)) for row in batch.bad_rows]
            yield replace(batch, bad_rows=bad_rows)
            if bad_rows and not scan.skips_bad_rows:
                return
        reached = stretch.stop
        lines += stretch.lines


def _scan_from_guess(file: RecordFile, scan: ScanOptions, start: int, stop: int) -> _Stretch | None:
    """Scan a stretch from a guessed row boundary.

    Return None after an error, since only the driver knows its line number.
    """
    file.require_visible()
    try:
        if start:
            trial = deepcopy(file)
            cursor = trial.cursor(max(0, start - _RUN_UP_BYTES))
            next((None for _ in trial.records(cursor) if cursor.offset >= start), None)
            start = cursor.offset
        return _scan_stretch(file, scan, start, stop, 0)
    except UsageError:
        return None


def _scan_stretch(file: RecordFile, scan: ScanOptions, start: int, stop: int, lines_before: int) -> _Stretch:
    cursor = file.cursor(start)
    cursor.number += lines_before
    batches = [replace(batch, records=[]) for batch in file.scanned_batches(cursor, stop, scan)]
    return _Stretch(file, start, cursor.offset, cursor.number - lines_before, batches)
