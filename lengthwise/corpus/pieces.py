"""What a file format tells the reader: its columns, and the pieces that can be read on their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from lengthwise.core.errors import UsageError

MOST_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class ChunkSize:
    """A chunk ends at whichever it reaches first."""

    bytes: int
    rows: int


@dataclass(frozen=True)
class Piece:
    """Consecutive chunks that one task reads."""

    start: int  # a byte offset or a row group
    chunk_rows: tuple[int, ...]


class SurveyedFile(Protocol):
    """A file after one streaming look at it. It holds no rows, and travels to the read tasks."""

    path: Path
    schema: pa.Schema

    def survey(self, size: ChunkSize, limit: int | None) -> list[Piece]: ...

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]: ...


class Lines:
    """A text file's lines from an offset on. It knows where it stands, for chunk edges and messages."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path, self.offset, self.number = path, offset, 0

    def __iter__(self) -> Iterator[str]:
        # Latin-1 maps bytes to characters one to one, so lengths are offsets and any line ending is found.
        with self.path.open(encoding="latin-1", newline="") as file:
            file.seek(self.offset)
            for raw in file:
                encoding = "utf-8" if self.offset else "utf-8-sig"
                self.offset += len(raw)
                self.number += 1
                try:
                    yield raw.encode("latin-1").decode(encoding)
                except UnicodeDecodeError:
                    raise self.error("this is not UTF-8. Save the file as UTF-8.") from None

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.number}: {problem}")


def pieces_of_lines(
    lines: Lines, records: Iterator[object], size: ChunkSize, limit: int | None
) -> list[Piece]:
    """One piece for each chunk of the records, which are being parsed from `lines`."""
    pieces, start, rows = [], lines.offset, 0
    for total, _ in enumerate(records, start=1):
        rows += 1
        if rows == size.rows or lines.offset - start >= size.bytes:
            pieces.append(Piece(start, (rows,)))
            start, rows = lines.offset, 0
        if total == limit:
            break
    return [*pieces, Piece(start, (rows,))] if rows else pieces
