"""Excel workbooks. Cells are read as text, and text is never written as a formula."""

import datetime
import fnmatch
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.locations import copy_file
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.scratch import scratch_folder
from lengthwise.corpus.arrow_types import as_cell, json_values, to_json
from lengthwise.corpus.headers import CellFile, Cells, Layout, filled, named_header
from lengthwise.corpus.table_file import BadRow, Cursor, ScanOptions, ScanResult

MAX_CELL_CHARACTERS, _MAX_ROWS, _MAX_COLUMNS = 32_767, 1_048_575, 16_384
_SPAN = 5_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>]{0,99}(?<!/)><(?!/)')
_SAMPLE_ROWS, _EXACT_DIGITS = 1000, 15


def sheets_of(path: Path, max_rows: int | None = None, only: str | None = None) -> dict[str, list[Cells]]:
    """Read the visible sheets as rows of strings. A blank row has no cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            if only is None:  # a sheet is chosen after a look at all
                _refuse_stray_cells(file, path)
                file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        cells = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False, nrows=max_rows)
            for name in ([only] if only else names)
        }
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise UsageError(f"{path} is not a whole workbook ({first_line(error)}). Check --format.") from None
    return {
        name: [list(map(_as_shown, row)) if row.count("") < len(row) else [] for row in rows]
        for name, rows in cells.items()
    }


def _refuse_stray_cells(file: BinaryIO, path: Path) -> None:
    """Refuse a huge, nearly empty sheet. Calamine allocates every cell between A1 and the farthest value."""
    if not is_zipfile(file):
        return
    archive = ZipFile(file)
    for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        count, letters, rows, end = 0, set[bytes](), 0, b""
        with archive.open(name) as sheet:
            while block := sheet.read(2**20):
                found, end = _FILLED_CELL.findall(end + block), block[-200:]  # a tag may lie across blocks
                count += len(found)
                letters.update(column for column, _ in found)
                rows = max([rows, *(int(row) for _, row in found)])
        last = max(letters, key=lambda column: (len(column), column), default=b"")
        if rows * reduce(lambda number, letter: number * 26 + letter - 64, last, 0) > max(_SPAN, 100 * count):
            raise UsageError(
                f"{path}: a sheet reaches to {last.decode()}{rows}, but is nearly empty. Past {_SPAN:,} "
                "cells, one in 100 must be filled. Delete the stray cells, or save the table as CSV."
            )


def _as_shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return format(Decimal(f"{value:.{_EXACT_DIGITS}g}"), "f")
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value)


class SheetFile(CellFile):
    format = "xlsx"

    def __init__(self, path: Path, settings: ReadSettings) -> None:
        super().__init__(path)
        self.settings = settings

    def decisions(self) -> dict[str, Any]:
        return super().decisions() | {"sheet": self.sheet, "header": self.layout.header is not None}

    def scan(self, scan: ScanOptions) -> ScanResult:
        skipped = self.settings.skip_rows or 0
        sheets = sheets_of(self.path, skipped + _SAMPLE_ROWS)
        self.sheet = self._chosen(sheets)
        self.layout = Layout.find(sheets[self.sheet][skipped:], self.settings, self.path)
        self.rows_before = skipped + self.layout.rows_before
        return super().scan(scan)

    def _chosen(self, sheets: dict[str, list[Cells]]) -> str:
        if asked := self.settings.sheet:
            for number, name in enumerate(sheets, start=1):
                if asked.casefold() == name.casefold() or (asked not in sheets and asked == str(number)):
                    return name
            raise UsageError(f"{self.path} has no sheet {asked!r} (--sheet). Sheets: {listed(sheets)}.")
        filled_rows = {
            name: [row for row in rows[:_SAMPLE_ROWS] if filled(row)] for name, rows in sheets.items()
        }
        used = [name for name, rows in filled_rows.items() if rows] or list(sheets)[:1]
        named = [name for name in used if named_header(filled_rows[name]) is not None]
        if len(used) > 1 and len(named) == 1:
            self.warnings.append(f"Only its sheet {named[0]!r} is read (--sheet).")
        for found in (used, named):
            if len(found) == 1:
                return found[0]
        raise UsageError(f"Which sheet of {self.path} holds the rows? Name it with --sheet: {listed(used)}.")

    def records(self, cursor: Cursor) -> Iterator[Cells | BadRow]:
        rows = sheets_of(self.path, only=self.sheet)[self.sheet][self.rows_before :]
        for number, cells in enumerate(rows, start=self.rows_before + 1):
            cursor.offset += sum(map(len, cells))
            fitted = self.layout.fit(cells) if cells and filled(cells) else None
            if isinstance(fitted, str):
                yield BadRow(str(self.path), number, fitted, "\t".join(cells), "row")
            elif fitted is not None:
                yield fitted


@contextmanager
def new_workbook(path: Path) -> Iterator[Any]:
    """Yield a workbook that is saved to `path`. Rows must be written in order, since they are streamed."""
    from xlsxwriter import Workbook

    with scratch_folder() as folder:
        draft = folder / "book.xlsx"
        with Workbook(draft, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book:
            yield book
        copy_file(draft, path)


def write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > MAX_CELL_CHARACTERS:
        raise UsageError(
            f"Row {row:,} has a text of {len(text):,} characters, and a spreadsheet's cell holds "
            f"{MAX_CELL_CHARACTERS:,}. Write .csv or .parquet instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass it on as its own markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)


def check_sheet_rows(rows: int) -> None:
    if rows > _MAX_ROWS:
        raise UsageError(f"A sheet holds {_MAX_ROWS:,} rows, not {rows:,}. Write .csv or .parquet instead.")


def write_workbook(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Write an Excel workbook.

    Numbers are written as numbers if Excel can hold them exactly, and otherwise as text.
    """
    if len(schema) > _MAX_COLUMNS:
        raise UsageError(f"A sheet holds {_MAX_COLUMNS:,} columns. Write .csv or .parquet instead.")
    with new_workbook(path) as book:
        sheet, number = book.add_worksheet("rows"), 0
        for column, name in enumerate(schema.names):
            write_text(sheet, 0, column, name)
        for table in tables:
            check_sheet_rows(number + len(table))
            for values in zip(*map(json_values, table.columns), strict=True):
                number += 1
                for column, value in enumerate(map(as_cell, values)):
                    if type(value) in (int, float) and math.fabs(value) < 10**_EXACT_DIGITS:  # type: ignore[arg-type]
                        sheet.write_number(number, column, value)
                    elif value is not None:
                        write_text(sheet, number, column, to_json(value))
