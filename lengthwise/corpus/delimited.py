"""CSV and TSV. Every cell is text, exactly as typed."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import NO_MARK, ReadSettings
from lengthwise.corpus.dialects import Dialect, dialects_of
from lengthwise.corpus.grid import Cells, Grid
from lengthwise.corpus.json_lines import json_values, to_json
from lengthwise.corpus.pieces import BadRow, Survey, Surveyed, string_table
from lengthwise.corpus.text_source import Lines, TextFile, TextSource

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.,]+(e[-+]?\d+)?$).", re.DOTALL)


class DelimitedFile(TextFile):
    def __init__(self, source: TextSource, settings: ReadSettings, usual_delimiter: str) -> None:
        super().__init__(source)
        self.settings, self.usual_delimiter = settings, usual_delimiter

    def decisions(self) -> dict[str, Any]:
        marks = {"delimiter": self.dialect.delimiter, "quote": self.dialect.quote}
        return super().decisions() | marks | self.grid.decisions() | {"lines_before_rows": self.lines_before}

    def survey(self, survey: Survey) -> Surveyed:
        """With the first dialect that fits the whole file, or else the one with the fewest bad rows."""
        settings, skipped = self.settings, self.settings.skip_rows or 0
        sample = self.source.sample()[skipped:]
        if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
            settings, skipped, sample = settings.changed(delimiter=hint[1]), skipped + 1, sample[1:]
        tried: list[tuple[tuple[int, bool], Surveyed, dict[str, Any]]] = []
        for dialect in dialects_of(sample, self.usual_delimiter, settings):
            with suppress(*[UsageError] if tried else []):
                found = self._survey_as(dialect, sample, skipped, survey)
                flaws = (len(found.bad_rows), self.looks_unquoted and not found.bad_rows)
                tried.append((flaws, found, deepcopy(vars(self))))
                if not any(flaws):
                    break
        _, found, state = min(tried, key=lambda entry: entry[0])
        vars(self).update(state)
        self.schema = self.grid.schema() if found.pieces or self.grid.header else pa.schema([])
        if self.dialect.quote == NO_MARK and settings.quote is None:
            self.notices.append("Its quote marks are read as text, since they enclose no cells (--quote).")
        if self.dialect.escaped or (self.dialect.quote == "'" and settings.quote is None):
            escaping = ", and a backslash escapes the next character" * self.dialect.escaped
            self.notices.append(f"Its cells are quoted with {self.dialect.quote}{escaping} (--quote).")
        return found

    def _survey_as(self, dialect: Dialect, sample: list[str], skipped: int, survey: Survey) -> Surveyed:
        rows = list(dialect.rows(sample))
        self.grid = Grid.find([cells for cells, _ in rows], self.settings, self.path)
        self.dialect, self.looks_unquoted = dialect, False
        self.format = "tsv" if dialect.delimiter == "\t" else "csv"
        self.lines_before = skipped + (rows[self.grid.rows_before - 1][1] if self.grid.rows_before else 0)
        return super().survey(survey)

    def records(self, lines: Lines) -> Iterator[Cells | BadRow]:
        if not lines.offset:
            list(islice(lines, self.lines_before))
        watches_quotes = self.dialect.delimiter not in ",;" and self.dialect.quote == '"'
        while True:  # again after each row that is out of shape
            lines.begin_record()
            try:
                for cells in self.dialect.reader(lines):
                    fitted = lines.encoding_problem() if lines.undecodable else self.grid.fit(cells)
                    if watches_quotes and not self.looks_unquoted:
                        self.looks_unquoted = self._quotes_are_text(lines.held)
                    if isinstance(fitted, str):
                        yield lines.bad(fitted + self._cure() * fitted[0].isdigit())
                    elif fitted is not None:
                        yield fitted
                    lines.begin_record()
                return
            except csv.Error as error:
                lines.keep_first_line()  # an open quote swallows the good rows after it
                yield lines.bad(
                    f'a quote is out of place ({error}). Inside quotes, write " as "". '
                    "If quote marks are plain text in this file, add --quote none."
                )

    def _cure(self) -> str:
        return f" Put quotes around a cell with {self.dialect.delimiter!r} in it, or check --delimiter."

    def _quotes_are_text(self, held: list[str]) -> bool:
        """A writer that quotes leaves no quote mark in a bare cell, and no cell of it spans whole rows."""
        delimiter = self.dialect.delimiter
        if len(held) > 1:
            return len(self.grid.names) > 1 and all(
                line.count(delimiter) == len(self.grid.names) - 1 for line in held
            )
        cells = held[0].split(delimiter) if '"' in held[0] else []
        return len(cells) == len(self.grid.names) and any(cell.find('"') > 0 for cell in cells)

    def learn(self, records: list[Cells]) -> None:
        self.grid.learn(records)

    def table(self, records: list[Cells], schema: pa.Schema) -> pa.Table:
        return string_table(records, self.grid.names, schema)


def write_delimited(path: Path, schema: pa.Schema, tables: Iterable[pa.Table], delimiter: str) -> str | None:
    formulas = sum(bool(_FORMULA.match(name)) for name in schema.names)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(schema.names)
        for table in tables:
            columns = [list(map(as_cell, json_values(column))) for column in table.columns]
            formulas += sum(
                1 for cells in columns for cell in cells if type(cell) is str and _FORMULA.match(cell)
            )
            writer.writerows(zip(*columns, strict=True))
    if not formulas:
        return None
    return (
        f"{formulas:,} cells begin like a formula, and a spreadsheet would run them. They are written as "
        "they are. To open the result in a spreadsheet, write .xlsx, whose cells are always text."
    )


def as_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=to_json)
    return to_json(value) if isinstance(value, bytes) else value
