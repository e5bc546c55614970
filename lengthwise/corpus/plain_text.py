"""Plain text: a row on each line, fastText's labelled lines, or a row in each file."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import stamp
from lengthwise.corpus.table_file import BadRow, Cursor, Piece, RecordFile, ScanOptions, ScanResult, overlong
from lengthwise.corpus.text_files import UTF8, LineFile, TextSource, encoding_of

FASTTEXT_LABEL = "__label__"

_LABELS = re.compile(rf"(?:^|[ \t]){FASTTEXT_LABEL}(\S*)")
_NEXT_LABEL = re.compile(f"[,;]?{FASTTEXT_LABEL}")
_SEVERAL_LABELS = pa.schema({"text": pa.string(), "label": pa.list_(pa.string())})


class LinesFile(LineFile):
    format = "lines"
    names: Sequence[str] = ("text",)

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.schema = pa.schema((name, pa.string()) for name in self.names)

    def parse(self, line: str) -> Any:
        return overlong([line]) or (line.rstrip("\r\n"),)


class FastTextFile(LinesFile):
    """A file in fastText's format. The label column holds lists if any line has several labels."""

    format = "fasttext"
    names = ("text", "label")

    def parse(self, line: str) -> Any:
        labels = [label for found in _LABELS.findall(line) for label in _NEXT_LABEL.split(found)]
        if not labels:
            return f"the row has no label, as in: {FASTTEXT_LABEL}good A fine book."
        if len(labels) > 1:
            self.schema = _SEVERAL_LABELS
        label = labels if len(labels) > 1 else labels[0]
        return overlong([line]) or (_LABELS.sub("", line).strip(" \t\r\n"), label)

    @property
    def has_several_labels(self) -> bool:
        return self.schema == _SEVERAL_LABELS

    def absorb(self, other: Self) -> None:
        super().absorb(other)
        if other.has_several_labels:
            self.schema = other.schema

    def table(self, records: list[Any], schema: pa.Schema) -> pa.Table:
        if _SEVERAL_LABELS.field("label") in schema:
            records = [(text, label if isinstance(label, list) else [label]) for text, label in records]
        return super().table(records, schema)


class DocumentFolder(RecordFile):
    """Each file is a row. With a subfolder for each class, its name is the label."""

    format = "documents"
    seekable = True

    def __init__(self, folder: Path, encoding: str | None, files: dict[str, Path], labelled: bool) -> None:
        super().__init__(folder)
        self.encoding, self.files, self.labelled = encoding, files, labelled
        names = ("text", "label", "file") if labelled else ("text", "file")
        self.schema = pa.schema((name, pa.string()) for name in names)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"files": {}}  # each piece names its own

    def decisions(self) -> dict[str, Any]:
        return super().decisions() | {"encoding": self.encoding or UTF8, "labels_from_folders": self.labelled}

    def stamp(self) -> tuple[int, object]:
        stamps = {name: stamp(file) for name, file in self.files.items()}
        return sum(size for size, _ in stamps.values()), stable_hash(stamps)

    def records(self, cursor: Cursor) -> Iterator[str | BadRow]:
        """Yield the name of each readable file, and a `BadRow` for any other."""
        for name, file in self.files.items():
            text, encoding = self._decoded(file)
            if problem := overlong([text]) if encoding else "its encoding is unclear. Give --encoding.":
                yield BadRow(str(file), None, problem, text)
                continue
            notice = f"Some files are read as {encoding} (--encoding)."
            if encoding != (self.encoding or UTF8) and notice not in self.notices:
                self.notices.append(notice)
            cursor.offset += len(text)
            yield name

    def columns(self, records: list[str]) -> dict[str, list[str]]:
        return {}

    def scan(self, scan: ScanOptions) -> ScanResult:
        found = super().scan(scan)
        bad = {row.file for row in found.bad_rows}
        names = (name for name, file in self.files.items() if str(file) not in bad)
        found.pieces = [
            Piece(tuple(islice(names, *piece.chunk_rows)), piece.chunk_rows) for piece in found.pieces
        ]
        return found

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        texts = [self._decoded(self.path / name)[0] if "text" in schema.names else "" for name in piece.start]
        labels = [name.partition("/")[0] for name in piece.start]
        yield pa.table({"text": texts, "label": labels, "file": piece.start}).select(schema.names)

    def _decoded(self, file: Path) -> tuple[str, str | None]:
        data = file.read_bytes()
        encoding = self.encoding or encoding_of(data)
        try:
            return data.decode(encoding or UTF8).removeprefix("\ufeff").rstrip("\r\n"), encoding
        except UnicodeDecodeError:
            return data.decode("latin-1"), None
