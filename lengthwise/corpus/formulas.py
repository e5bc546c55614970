"""Writing CSV and TSV so that a spreadsheet runs no cell, and reading such a file back exactly.

A guarded cell has an apostrophe put before it. Other files may hold such cells as their real text, so a
guarded file has a mark that CSV readers don't see: needless quotes around just one name of its header.
"""

import csv
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.corpus.arrow_types import as_cell, holds_text, json_values

_FORMULA = r"([\t\r]|\s*[=@＝＠＋－]|\s*[-+](?s:.))"
_NUMBER = r"\s*[-+]([\d.,]*\d[\d.,]*([eE][-+]?\d+)?%?|inf)$"


class FormulaFound(Exception):
    """The file has to be written again, with the guard."""


def write_delimited(
    file: TextIO, schema: pa.Schema, tables: Iterable[pa.Table], delimiter: str, formulas: str = "keep"
) -> None:
    """Write a CSV or TSV file.

    `formulas` says what to do with a cell that a spreadsheet would run: keep, guard or stop.
    """

    def written(cells: pa.Array) -> list[str]:
        if formulas == "stop" and pc.any(_is_formula(cells, "")).as_py():
            raise FormulaFound
        if formulas == "guard":  # a text that only looks guarded gets one more apostrophe too
            cells = pc.if_else(_is_formula(cells, "'*"), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
        return cells.to_pylist()

    writer = csv.writer(file, delimiter=delimiter)
    names = written(pa.array(schema.names, pa.string()))
    if formulas == "guard":
        file.write(_marked_header(names, delimiter) + "\r\n")
    else:
        writer.writerow(names)
    for table in tables:
        writer.writerows(zip(*(written(_as_text(column)) for column in table.columns), strict=True))


def unguarded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(_is_formula(cells, "'+"), pc.utf8_replace_slice(cells, 0, 1, ""), cells)


def is_marked_header(lines: list[str], delimiter: str) -> bool:
    names: list[str] = []
    if delimiter in (",", "\t", ";", "|") and '"' in lines[0]:
        with suppress(csv.Error):
            names = next(csv.reader(lines, delimiter=delimiter))
    if not names:
        return False
    header = "".join(lines[: 1 + "".join(names).count("\n")]).rstrip("\r\n")
    unpadded = [*names[:-1], names[-1].removesuffix(" ")]
    return header in (_marked_header(names, delimiter), _marked_header(unpadded, delimiter))


def _marked_header(names: Sequence[str], delimiter: str) -> str:
    bare = [at for at, name in enumerate(names) if {delimiter, *'"\r\n'}.isdisjoint(name)]
    if len(bare) > 1:
        del bare[0]
    else:  # this would look like a file that quotes all names, so the mark is a space after the last
        names = [*names[:-1], names[-1] + " "]
        bare = []
    quoted = ('"' + name.replace('"', '""') + '"' for name in names)
    return delimiter.join(names[at] if at in bare else name for at, name in enumerate(quoted))


def _is_formula(cells: pa.Array, guards: str) -> pa.Array:
    """Mark the cells that a spreadsheet would run as formulas, ignoring a prefix that matches `guards`.

    Numbers don't count.
    """
    return pc.and_not(
        pc.match_substring_regex(cells, f"^{guards}{_FORMULA}"),
        pc.match_substring_regex(cells, f"^{guards}{_NUMBER}"),
    )


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if holds_text(column.type):
        return column.cast(pa.large_string())
    cells = [None if value is None else str(as_cell(value)) for value in json_values(column)]
    return pa.array(cells, pa.large_string())
