"""Rows of cells, from a CSV file or a sheet: where the table begins, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.columns import check_columns, is_usual_name, listed, names_texts
from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import MAX_CHARACTERS, ReadSettings, too_long
from lengthwise.corpus.clean_csv import is_blank
from lengthwise.corpus.table_file import RecordFile, ScanOptions, ScanResult

Cells = list[str]

_MAX_TITLE_ROWS = 20
_QUESTION_MARKS = ("?", "？", "؟")
_BARE_NAME = re.compile(r"\w{1,30}( \w{1,30})?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,:/-]*")


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return sum(map(bool, map(str.strip, cells)))


def named_header(rows: list[Cells]) -> int | None:
    """Return the index of the first row with a familiar column name, unless that name recurs below it like a
    class.
    """
    wide = sum(filled(row) > 1 for row in rows) > len(rows) / 2
    for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = [other for other in rows[number + 1 :] if other != row]
        names = [(at, cell) for at, cell in enumerate(row) if is_usual_name(cell)]
        if names and max(map(len, row)) <= 200 and not any(map(_NUMBER.fullmatch, row[:1])):
            recurs = any(other[at : at + 1] == [cell] for at, cell in names for other in below)
            lone = wide and filled(row) == 1 and any(map(_has_names, below[:_MAX_TITLE_ROWS]))
            if not lone and (len(names) > 1 or not recurs):
                return number
    return None


def _has_names(row: Cells) -> bool:
    return filled(row) > 1 and any(map(is_usual_name, row))


@dataclass
class Layout:
    names: list[str]
    header: Cells | None
    rows_before: int  # title rows and the header
    unnamed: set[int]  # columns with neither a name nor, so far, a value

    @classmethod
    def find(cls, rows: list[Cells], settings: ReadSettings, where: object) -> Self:
        """Detect the header and column names from the first `rows`, which exclude those of `skip_rows`."""
        filled_indices = [at for at, row in enumerate(rows) if filled(row)]
        if not filled_indices:
            raise UsageError(f"{where} is empty.")
        filled_rows = [rows[at] for at in filled_indices]
        check_columns(filled(filled_rows[0]), where)
        first = 0 if settings.skip_rows is not None or settings.header is False else _title_rows(filled_rows)
        has_header = settings.header if settings.header is not None else _is_header(filled_rows[first:])
        if has_header is None:
            raise UsageError(
                f"{where}: is {listed((cell[:40] for cell in filled_rows[first]), 6)} a header or the first "
                "row? Say it with --header or --no-header."
            )
        if has_header:
            header, start = filled_rows[first], filled_indices[first] + 1
            names = [cell.strip() for cell in header]
        else:
            header, start = None, 0
            names = [""] * Counter(map(len, filled_rows)).most_common(1)[0][0]
        unnamed = {at for at, name in enumerate(names) if not name}
        names = [name or f"column_{at}" for at, name in enumerate(names, start=1)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise UsageError(
                f"{where}: the header names {listed(repeated)} more than once. Rename those columns."
            )
        return cls(names, header, start, unnamed)

    def fit(self, cells: Cells) -> Cells | str | None:
        """Fit a row to the table's width.

        Return a message if it doesn't fit, and None for a blank row or a repeated header.
        """
        width = len(self.names)
        if not cells or cells == self.header:
            return None
        if not (cells[0].strip() or filled(cells)):
            return cells if width == 1 and cells == [""] else None  # only "" is read as one empty cell
        if (longest := max(map(len, cells))) > MAX_CHARACTERS:
            return too_long(longest)
        if len(cells) == width:
            return cells
        if not filled(cells[width:]) and not filled((self.header or self.names)[len(cells) :]):
            return cells[:width] + [""] * (width - len(cells))
        return f"{len(cells)} cells, but {'the header has' if self.header else 'other rows have'} {width}."


class CellFile(RecordFile):
    layout: Layout

    def scan(self, scan: ScanOptions) -> ScanResult:
        self.names = self.layout.names
        found = super().scan(scan)
        kept = [name for at, name in enumerate(self.names) if at not in self.layout.unnamed]
        self.schema = pa.schema((name, pa.string()) for name in kept)
        return found

    def columns(self, records: Any) -> dict[str, pa.ChunkedArray]:
        if not isinstance(records, pa.Table):
            records = pa.table(super().columns(records))
        return dict(zip(self.names, records.columns, strict=True))

    def learn(self, columns: Mapping[str, pa.ChunkedArray]) -> None:
        blank = (at for at in self.layout.unnamed if pc.all(is_blank(columns[self.names[at]])).as_py())
        self.layout.unnamed = set(blank)


def _title_rows(rows: list[Cells]) -> int:
    usual = Counter(map(filled, rows)).most_common(1)[0][0]
    named = named_header(rows)
    if named is not None and all(filled(row) < filled(rows[named]) or _is_note(row) for row in rows[:named]):
        return named
    first = next((at for at, row in enumerate(rows[:_MAX_TITLE_ROWS]) if filled(row) >= min(usual, 2)), 0)
    return first if first and _is_header(rows[first:]) else 0


def _is_note(row: Cells) -> bool:
    """Return whether a row is a note, such as "Exported on:,2024-01-02" or a # comment."""
    return row[0].lstrip().startswith("#") or row[0].rstrip().endswith(":")


def _is_header(rows: list[Cells]) -> bool | None:
    """Return whether the first row differs in kind from the rest. None if the rows don't tell."""
    first, rest = rows[0], [row for row in rows[1:] if len(row) == len(rows[0]) and row != rows[0]]
    if named_header(rows) == 0:
        return True
    numbered = [cell for cell in first if cell]
    if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        return True  # pandas numbers the columns that have no name
    votes = {_column_vote(cell.strip(), [row[at].strip() for row in rest]) for at, cell in enumerate(first)}
    columns = [[row[at].strip() for row in rest if row[at].strip()] for at in range(len(first))]
    if len(first) > 1 and False not in votes and any(map(_heads_answers, first, columns)):
        return True
    above_prose = [cell for at, cell in enumerate(first) if _heads_prose(cell, [row[at] for row in rest])]
    if above_prose and not any(map(_NUMBER.fullmatch, first)):
        if any(map(names_texts, above_prose)):
            return True
        votes.add(True)
    like_names = all(
        len(cell.split()) <= 3 and len(cell) <= 40 and cell[-1:] not in (".", "!") for cell in first
    )
    if True in votes:
        unlike_names = max(map(len, first)) > 200 or (False in votes and not like_names)
        return False if unlike_names else (None if False in votes or not like_names else True)
    if False in votes:
        return False
    if like_names:
        return True
    return False if max(map(len, first)) > 80 or len(first) > 1 else None


def _heads_prose(top: str, below: list[str]) -> bool:
    """Return whether a cell is a word or two above a column of sentences."""
    sentences = {text for text in below if len(text) > 2 * len(top) and (" " in text or not text.isascii())}
    return _BARE_NAME.fullmatch(top.strip()) is not None and len(sentences) > 0.8 * len(below)


def _heads_answers(top: str, answers: list[str]) -> bool:
    """Return whether a cell is a questionnaire's question, above short answers that are numbers or that
    recur.
    """
    are_choices = len(set(answers)) < len(answers) or all(map(_NUMBER.fullmatch, answers))
    if not answers or not are_choices or top.strip() in answers:
        return False
    longest = max(map(len, answers))
    if top.rstrip().endswith(_QUESTION_MARKS):
        is_label = longest <= 40 and len(set(answers)) <= max(5, len(answers) / 2)
        return is_label and not any(answer.endswith(_QUESTION_MARKS) for answer in answers)
    return len(top.split()) > 2 and len(top) > 3 * longest


def _column_vote(top: str, below: list[str]) -> bool | None:
    """Return True if `top` looks like its column's header, False if it looks like a value, and None if
    unclear.
    """
    values = [value for value in below if value]
    if not top or not values:
        return None
    if sum(bool(_NUMBER.fullmatch(value)) for value in values) >= 0.9 * len(values):
        return not _NUMBER.fullmatch(top)
    if top.casefold() in map(str.casefold, values):
        return False
    return True if len(set(values)) <= len(values) / 10 else None
