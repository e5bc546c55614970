"""CSV and TSV. Every cell is text, exactly as typed."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Final

import pyarrow as pa

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.corpus.json_lines import json_values, to_json
from lengthwise.corpus.pieces import ChunkSize, Lines, Piece, pieces_of_lines


class DelimitedFile:
    def __init__(self, path: Path, delimiter: str) -> None:
        self.path, self.delimiter = path, delimiter
        self.schema = pa.schema([])
        self.quoted = True

    def survey(self, size: ChunkSize, limit: int | None) -> list[Piece]:
        try:
            return self._survey(size, limit)
        except UsageError as if_quoted:
            if self.delimiter != "\t":
                raise
            # Many TSV files quote nothing, and their quote marks are plain text.
            self.quoted = False
            try:
                return self._survey(size, limit)
            except UsageError:
                raise if_quoted from None

    def _survey(self, size: ChunkSize, limit: int | None) -> list[Piece]:
        lines = Lines(self.path)
        records = self._records(lines)
        header = next(records, None)
        if header is None:
            raise UsageError(f"{self.path} is empty. Its first line should name the columns.")
        if repeated := [name for name, count in Counter(header).items() if count > 1]:
            raise lines.error(f"the header names {listed(repeated)} more than once. Rename those columns.")
        if len(header) == 1 and (mark := next((mark for mark in ";\t," if mark in header[0]), None)):
            raise lines.error(
                f"the header has {mark!r} where this kind of file has {self.delimiter!r}. "
                "Save it as a .csv with commas or a .tsv with tabs."
            )
        self.schema = pa.schema([(name, pa.string()) for name in header])

        def checked() -> Iterator[list[str]]:
            for record in records:
                if len(record) != len(header):
                    raise lines.error(
                        f"{len(record)} cells, but the header has {len(header)}. "
                        f"Put quotes around a cell that holds {self.delimiter!r} or a line break."
                    )
                yield record

        return pieces_of_lines(lines, checked(), size, limit)

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        records = islice(self._records(Lines(self.path, piece.start)), sum(piece.chunk_rows))
        yield pa.table(list(map(list, zip(*records, strict=True))), schema=self.schema).select(schema.names)

    def _records(self, lines: Lines) -> Iterator[list[str]]:
        csv.field_size_limit(2**31 - 1)
        quoting: Final = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        try:
            yield from filter(None, csv.reader(lines, delimiter=self.delimiter, quoting=quoting, strict=True))
        except csv.Error as error:
            raise lines.error(f'a quote is out of place ({error}). Inside quotes, write " as "".') from None


def write_delimited(path: Path, schema: pa.Schema, tables: Iterable[pa.Table], delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(schema.names)
        for table in tables:
            writer.writerows(zip(*(map(_cell, json_values(column)) for column in table.columns), strict=True))


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=to_json)
    return to_json(value) if isinstance(value, bytes) else value
