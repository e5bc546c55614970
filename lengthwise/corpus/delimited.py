"""CSV and TSV. Every cell is text, exactly as typed."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import mean, mode
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.columns import MAX_COLUMNS, is_usual_name
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import read_range
from lengthwise.core.reading_settings import NO_MARK, ReadSettings
from lengthwise.corpus import clean_csv
from lengthwise.corpus.formulas import is_marked_header, unguarded
from lengthwise.corpus.headers import CellFile, Cells, Layout, filled, named_header
from lengthwise.corpus.table_file import BadRow, Piece, ScannedBatch, ScanOptions, ScanResult
from lengthwise.corpus.text_files import LONGEST_RECORD, Lines, TextFile, TextSource

_DELIMITERS = ",\t;|"
_NEVER, _ESCAPE = "\ud800", "\ud801"  # no decoded text holds them
_RETURN, _RETURN_OR_ESCAPED = re.compile(r"\r(?!\n?$)"), re.compile(r"\\\W|\r(?!\n?$)")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_NO_DELIMITER = "\x1f"  # Arrow needs one even for a single column


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escaped: bool = False  # \" for a quote mark, in place of ""
    padded: bool = False  # a space after each delimiter

    @property
    def may_be_unquoted(self) -> bool:
        """Whether quote marks may be plain text, as in many tab- or pipe-separated files."""
        return self.delimiter not in ",;" and self.quote == '"'

    @property
    def marks_for_arrow(self) -> tuple[str, str | None]:
        delimiter = _NO_DELIMITER if self.delimiter == NO_MARK else self.delimiter
        return delimiter, None if self.quote == NO_MARK else self.quote

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        csv.field_size_limit(LONGEST_RECORD)
        return csv.reader(
            map(self._with_escapes, lines),
            delimiter=_NEVER if self.delimiter == NO_MARK else self.delimiter,
            quotechar=None if self.quote == NO_MARK else self.quote,
            escapechar=_ESCAPE,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def _with_escapes(self, line: str) -> str:
        """Mark a line's escapes for the csv module, which would end a row at a lone CR and drop the backslash
        of an escape.
        """
        if not (self.escaped or "\r" in line):
            return line
        line = (_RETURN_OR_ESCAPED if self.escaped else _RETURN).sub(
            lambda found: _ESCAPE + found[0][-1], line
        )
        return line if line.endswith(("\r", "\n")) else line + "\n"

    def rows(self, sample: list[str]) -> dict[int, Cells]:
        """Parse as much of the sample as possible, and key each row by the line that it ends on."""
        reader, rows = self.reader(sample, strict=False), {}
        with suppress(csv.Error):
            for cells in reader:
                rows[reader.line_num] = cells
        return rows

    def fit(self, sample: list[str]) -> tuple[bool, float]:
        """Score how well this dialect fits a sample.

        Return whether it finds a header of several columns with a familiar name, and the share of rows that
        have the common width, if that is over 1.
        """
        rows = list(filter(filled, (row[:MAX_COLUMNS] for row in self.rows(sample).values()))) or [[]]
        header = named_header(rows)
        if header is not None and len(rows[header]) > 1:
            return True, mean(len(row) == len(rows[header]) for row in rows[header:])
        width = mode(map(len, rows))
        return False, mean(len(row) == width > 1 for row in rows)


def _dialects(sample: list[str], usual: str, settings: ReadSettings) -> list[Dialect]:
    """Return the candidate dialects, likeliest first.

    Only a scan of the whole file can decide between them. `csv.Sniffer` is not used, since it mistakes the
    commas and apostrophes of prose for delimiters and quotes.
    """
    quotes = [settings.quote] if settings.quote else ['"', NO_MARK, "'"]
    fits = {mark: max(Dialect(mark, quote).fit(sample) for quote in quotes) for mark in _DELIMITERS}
    best = max(fits, key=lambda mark: (fits[mark][0], round(fits[mark][1], 1), mark == usual))
    if not fits[best][0] and named_header(list(filter(filled, Dialect(NO_MARK).rows(sample).values()))) == 0:
        best = NO_MARK  # one column, whose texts may hold anything
    elif fits[best] < (False, 0.6):
        best = usual
    mark, lines = settings.delimiter or best, [line.strip("\r\n")[:4000] for line in sample if line.strip()]
    first, edge = "".join(lines[:1]), re.escape(mark)
    singly = [re.search(rf"(^|{edge} ?)'[^'].*'({edge}|$)", line) is not None for line in lines or [""]]
    quote = settings.quote or ("'" if singly[0] and mean(singly) > 1 / 3 and first[0] != '"' else '"')
    padded = mark in ",;" and len(first) < 200 and 0 < first.count(mark) == first.count(f"{mark} ")
    padded = padded and mean(line.partition(mark)[2][:1] in (" ", quote) for line in lines) > 0.6
    styles = [(quote, False), (quote, quote != NO_MARK)]
    if not settings.quote and any(f"{mark}'" in mark + line for line in lines):
        styles.append(("'", False))
    if not (settings.quote or mark in ",;" or any(map(is_usual_name, re.findall(r'"(\w+)"', first)))):
        styles.insert(1, (NO_MARK, False))  # many tab-separated files quote nothing
    return [Dialect(mark, *style, padded) for style in dict.fromkeys(styles)]


class DelimitedFile(CellFile, TextFile):
    def __init__(self, source: TextSource, settings: ReadSettings, usual_delimiter: str) -> None:
        super().__init__(source)
        self.settings, self.usual_delimiter = settings, usual_delimiter
        self.is_guarded = False  # whether lengthwise escaped its formulas: see `formulas`
        if re.match(r"[^\r\n]*\r[^\n]", source.start()):  # rows end in CR, though cells may hold LF
            source.newline = ""

    def decisions(self) -> dict[str, Any]:
        marks = {"delimiter": self.dialect.delimiter, "quote": self.dialect.quote}
        header = {"header": self.layout.header is not None, "lines_before_rows": self.lines_before}
        return super().decisions() | marks | header

    def scan(self, scan: ScanOptions) -> ScanResult:
        """Scan with the first dialect that fits the whole file, or else the one with the fewest bad rows."""
        skipped = self.settings.skip_rows or 0
        sample = self.source.sample()[skipped:]
        settings = self.settings
        if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
            settings = settings.changed(delimiter=hint[1])
            skipped += 1
            del sample[0]
        tried: list[tuple[tuple[int, bool], ScanResult, dict[str, Any]]] = []
        for dialect in _dialects(sample, self.usual_delimiter, settings):
            try:
                found = self._scan_as(dialect, sample, skipped, scan)
            except UsageError:
                if not tried:
                    raise
                continue
            flaws = (len(found.bad_rows), self.looks_unquoted and not found.bad_rows)
            tried.append((flaws, found, dict(vars(self))))
            if not any(flaws):
                break
        _, found, state = min(tried, key=lambda entry: entry[0])
        vars(self).update(state)
        if self.dialect.quote == NO_MARK and settings.quote is None:
            self.notices.append("Its quote marks are read as text, since they enclose no cells (--quote).")
        if self.dialect.escaped or (self.dialect.quote == "'" and settings.quote is None):
            escaping = ", and a backslash escapes a mark" if self.dialect.escaped else ""
            self.notices.append(f"Its cells are quoted with {self.dialect.quote}{escaping} (--quote).")
        return found

    def _scan_as(self, dialect: Dialect, sample: list[str], skipped: int, scan: ScanOptions) -> ScanResult:
        rows = dialect.rows(sample)
        self.layout = Layout.find(list(rows.values()), self.settings, self.path)
        delimiter = self.usual_delimiter if dialect.delimiter == NO_MARK else dialect.delimiter
        self.is_guarded = self.layout.header is not None and is_marked_header(sample, delimiter)
        if self.is_guarded:
            self.layout.names = unguarded(pa.array(self.layout.names)).to_pylist()
        self.dialect = dialect
        self.looks_unquoted = False
        self.format = "tsv" if dialect.delimiter == "\t" else "csv"
        self.lines_before = skipped + [0, *rows][self.layout.rows_before]
        return super().scan(scan)

    def absorb(self, other: Self) -> None:
        super().absorb(other)
        self.layout.unnamed &= other.layout.unnamed
        self.looks_unquoted |= other.looks_unquoted

    def cursor(self, start: int) -> Lines:
        lines = super().cursor(start)
        if not start:
            list(islice(lines, self.lines_before))
        return lines

    def columns(self, records: Any) -> dict[str, pa.ChunkedArray]:
        columns = super().columns(records)
        return {name: unguarded(cells) for name, cells in columns.items()} if self.is_guarded else columns

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        """Read a piece. If the scan found it clean, Arrow parses it without a second check."""
        table = None
        if piece.is_clean:
            block = read_range(self.path, piece.start, piece.stop)
            table = clean_csv.parsed(block, self.names, *self.dialect.marks_for_arrow)
        return super().read(piece, schema) if table is None else iter([self.table(table, schema)])

    def whole_batch(self, lines: Lines, stop: int, max_rows: int) -> ScannedBatch | None:
        dialect = self.dialect
        is_plain = not (dialect.escaped or dialect.padded) and (dialect.delimiter + dialect.quote).isascii()
        return self._parsed_block(self._clean_batch, lines, stop, max_rows) if is_plain else None

    def _clean_batch(self, block: bytes, start: int, stop: int, max_rows: int) -> ScannedBatch | None:
        delimiter, quote = self.dialect.marks_for_arrow
        if (ends := clean_csv.row_ends(block, delimiter, quote)) is None:
            return None
        ends = ends[: min(max_rows, ends.searchsorted(stop - start) + 1)]
        block = block[: ends[-1]]
        if (
            self.dialect.may_be_unquoted
            and block.count(b"\n") > len(ends)
            and block.count(delimiter.encode()) > len(ends) * (len(self.names) - 1)
        ):
            return None  # a cell may have swallowed whole rows, which `records` looks into
        table = clean_csv.parsed(block, self.names, delimiter, quote)
        if table is None or len(table) != len(ends) or clean_csv.has_row_to_drop(table, self.layout.header):
            return None
        return ScannedBatch(table, array("q", (ends + start).tobytes()), is_clean=True)

    def records(self, lines: Lines) -> Iterator[Cells | BadRow]:
        cure = f" Quote a cell with {self.dialect.delimiter!r} in it, or check --delimiter and --skip-rows."
        while True:  # again after each row that is out of shape
            lines.begin_record()
            try:
                for cells in self.dialect.reader(lines):
                    fitted = lines.problem or self.layout.fit(cells)
                    if self.dialect.may_be_unquoted and not self.looks_unquoted:
                        self.looks_unquoted = self._quotes_are_text(lines.held)
                    if isinstance(fitted, str):
                        yield lines.bad(fitted + cure if fitted[0].isdigit() else fitted)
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

    def _quotes_are_text(self, held: list[str]) -> bool:
        """Return whether a record shows that quote marks are plain text.

        A program that quotes cells leaves no quote mark in an unquoted cell, and its cells don't span whole
        rows.
        """
        delimiter = self.dialect.delimiter
        if len(held) > 1:
            end_alike = len({line.endswith("\r\n") for line in held if line.endswith("\n")}) == 1
            widths = {line.count(delimiter) + 1 for line in held}
            return end_alike and len(self.layout.names) > 1 and widths == {len(self.layout.names)}
        cells = held[0].split(delimiter) if '"' in held[0] else []
        return len(cells) == len(self.layout.names) and any(cell.find('"') > 0 for cell in cells)
