"""A fast path that parses well-formed blocks of CSV with Arrow.

Arrow silently accepts a misplaced quote mark, and doesn't report where rows end. So NumPy checks the quotes
and finds the row ends first.
"""

import codecs
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lengthwise.core.reading_settings import MAX_CHARACTERS

_LF, _CR = b"\n\r"
_BLANK = r"^[\s\pZ\v\x1c-\x1f\x85]*$"  # what Python's `strip` removes


def row_ends(block: bytes, delimiter: str, quote: str | None) -> np.ndarray | None:
    """Return the offset after each complete row.

    Return None unless quote marks only enclose cells and rows end in LF or CRLF.
    """
    data = np.frombuffer(b"\n" + block + b"\n", np.uint8)  # so that every mark has two neighbours
    quotes = np.flatnonzero(data == ord(quote)) if quote else np.empty(0, np.int64)

    def outside_quotes(byte: int) -> np.ndarray:
        offsets = np.flatnonzero(data[1:-1] == byte) + 1
        return offsets[np.searchsorted(quotes, offsets) % 2 == 0]

    edges = [ord(delimiter), ord(quote or delimiter), _LF]
    ends = outside_quotes(_LF)
    is_clean = (
        len(ends) > 0
        and np.isin(data[quotes[0::2] - 1], edges).all()
        and np.isin(data[quotes[1::2] + 1], [*edges, _CR]).all()
        and (data[outside_quotes(_CR) + 1] == _LF).all()
        and np.diff(ends, prepend=0).max() <= MAX_CHARACTERS
    )
    return ends if is_clean and (block.isascii() or codecs.BOM_UTF8 not in block) else None


def parsed(block: bytes, names: Sequence[str], delimiter: str, quote: str | None) -> pa.Table | None:
    """Parse a block, or return None if a row has the wrong number of cells or isn't UTF-8."""
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
        )
    except pa.ArrowInvalid:
        return None


def has_row_to_drop(table: pa.Table, header: Sequence[str] | None) -> bool:
    """Return whether a row is blank, or may repeat the header."""
    like_header = map(pc.starts_with, table.columns, header or ())
    return _true_in_all(map(is_blank, table.columns)) or _true_in_all(like_header)


def is_blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, _BLANK)


def _true_in_all(masks: Iterable[pa.ChunkedArray]) -> bool:
    """Return whether any row is true in every mask. Later masks are made only while a row is left."""
    left = None
    for mask in masks:
        left = mask if left is None else pc.and_(left, mask)
        if not pc.any(left).as_py():
            return False
    return left is not None
