"""Surveying one large text file on many workers, with the very result of one pass.

A worker can't know where a row begins, since a quoted cell may hold line ends. So it starts a little early,
and takes the first row's end within its stretch. That guess counts only if the stretch before ended there.
"""

from array import array
from bisect import bisect_left
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT
from lengthwise.corpus.table_file import BadRow, Piece, Survey, Surveyed

if TYPE_CHECKING:
    from lengthwise.corpus.text_files import TextFile

STRETCHES = 256  # of an input, within the two sizes below
SMALLEST_BYTES, _LARGEST_BYTES = 2**22, 2**26
_RUN_UP_BYTES = 2**16


@dataclass
class _Stretch:
    file: "TextFile"  # a copy, with what it learnt there
    start: int
    stop: int = 0
    lines: int = 0
    row_ends: array = field(default_factory=lambda: array("q"))
    found: Surveyed = field(default_factory=Surveyed)


def survey_in_stretches(file: "TextFile", survey: Survey) -> Surveyed:
    assert survey.spread is not None
    size, fresh, alone = file.stamp()[0], deepcopy(file), replace(survey, spread=None, progress=SILENT)
    fresh.source = file.source  # an encoding that one worker has found spares later ones the search
    step = min(max(size // STRETCHES, SMALLEST_BYTES), _LARGEST_BYTES)
    edges = list(pairwise([*range(0, size, step), size]))
    found, chunks, reached, lines = Surveyed(), _Chunks(survey), 0, 0
    guessed = survey.spread(_guessed, ((fresh, alone, *own) for own in edges))
    for (_, stop), stretch in zip(edges, guessed, strict=True):
        if stretch is None or stretch.start != reached:
            stretch = _scanned(deepcopy(fresh), alone, reached, stop, lines)
            found.bad_rows += stretch.found.bad_rows
        else:
            found.bad_rows += [replace(row, line=lines + (row.line or 0)) for row in stretch.found.bad_rows]
        file.absorb(stretch.file)
        found.values.update(stretch.found.values)
        chunks.add(stretch.row_ends)
        survey.progress.advance(len(stretch.row_ends))
        reached, lines = stretch.stop, lines + stretch.lines
        if found.bad_rows and not survey.skips_bad_rows:
            break
    found.pieces = chunks.pieces + [Piece(chunks.start, (chunks.rows,))] * (chunks.rows > 0)
    return found


def _guessed(file: "TextFile", survey: Survey, start: int, stop: int) -> _Stretch | None:
    """None after an error, whose line only the driver can tell."""
    file.require_visible()
    try:
        if start:
            trial = deepcopy(file)
            cursor = trial.cursor(max(0, start - _RUN_UP_BYTES))
            next((None for _ in trial.records(cursor) if cursor.offset >= start), None)
            start = cursor.offset
        return _scanned(file, survey, start, stop, 0)
    except UsageError:
        return None


def _scanned(file: "TextFile", survey: Survey, start: int, stop: int, lines_before: int) -> _Stretch:
    """From a row's start to the first row's end that is at `stop` or beyond."""
    stretch, cursor = _Stretch(file, start), file.cursor(start)
    cursor.number = lines_before
    waiting: list[Any] = []
    for record in file.records(cursor) if start < stop else ():
        if type(record) is BadRow:
            stretch.found.bad_rows.append(record)
            if not survey.skips_bad_rows:
                break
        else:
            waiting.append(record)
            stretch.row_ends.append(cursor.offset)
        if cursor.offset >= stop:
            break
        if cursor.offset - start >= survey.chunk_bytes:
            file.take_in(waiting, stretch.found)
            start, waiting = cursor.offset, []
    file.take_in(waiting, stretch.found)
    stretch.stop, stretch.lines = cursor.offset, cursor.number - lines_before
    return stretch


@dataclass
class _Chunks:
    """Cuts where `RecordFile.survey` does, from the rows' ends alone."""

    survey: Survey
    pieces: list[Piece] = field(default_factory=list)
    start: int = 0  # of the chunk that is open
    rows: int = 0

    def add(self, ends: array) -> None:
        first = 0
        while (last := self._last_row(ends, first)) < len(ends):
            self.pieces.append(Piece(self.start, (self.rows + last + 1 - first,)))
            self.start, self.rows, first = ends[last], 0, last + 1
        self.rows += len(ends) - first

    def _last_row(self, ends: array, first: int) -> int:
        by_bytes = bisect_left(ends, self.start + self.survey.chunk_bytes, first)
        return min(by_bytes, first + self.survey.chunk_rows - self.rows - 1)
