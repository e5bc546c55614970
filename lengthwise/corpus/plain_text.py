"""Plain text: a row on each line, fastText's labelled lines, or a row in each file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import stamp
from lengthwise.corpus.encodings import UTF8, encoding_of, wide_or_marked
from lengthwise.corpus.pieces import BadRow, Piece, Survey, Surveyed, TableFile, overlong, string_table
from lengthwise.corpus.text_source import LineFile, TextSource

FASTTEXT_LABEL = "__label__"

_LABELS = re.compile(rf"(?:^|[ \t]){FASTTEXT_LABEL}(\S*)")


class LinesFile(LineFile):
    format = "lines"
    names = ("text",)

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.schema = pa.schema((name, pa.string()) for name in self.names)

    def parse(self, line: str) -> Any:
        return overlong([line]) or (line.rstrip("\r\n"),)

    def table(self, records: list[Any], schema: pa.Schema) -> pa.Table:
        return string_table(records, list(self.names), schema)


class FastTextFile(LinesFile):
    format = "fasttext"
    names = ("text", "label")  # type: ignore[assignment]

    def parse(self, line: str) -> Any:
        labels = _LABELS.findall(line)
        if len(labels) != 1:
            return f"{len(labels)} labels, but a row has one, as in: {FASTTEXT_LABEL}good A fine book."
        return overlong([line]) or (_LABELS.sub("", line).strip(" \t\r\n"), labels[0])


class DocumentFolder(TableFile):
    """Each file is a row. With a subfolder for each class, its name is the label."""

    format = "documents"

    def __init__(self, folder: Path, encoding: str | None, files: dict[str, Path], labelled: bool) -> None:
        super().__init__(folder)
        self.encoding, self.files, self.labelled = encoding, files, labelled
        self.schema = pa.schema((name, pa.string()) for name in ("text", *["label"] * labelled, "file"))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"files": {}}  # each piece names its own

    def decisions(self) -> dict[str, Any]:
        return super().decisions() | {"encoding": self.encoding or UTF8, "labels_from_folders": self.labelled}

    def stamp(self) -> tuple[int, object]:
        stamps = {name: stamp(file) for name, file in self.files.items()}
        return sum(size for size, _ in stamps.values()), stable_hash(stamps)

    def survey(self, survey: Survey) -> Surveyed:
        found, size, total, other_encodings = Surveyed(), 0, 0, set()
        names: list[str] = []
        for name, file in self.files.items():
            text, encoding = self._decoded(file)
            if problem := overlong([text]) if encoding else "its encoding is unclear. Give --encoding.":
                found.bad_rows.append(BadRow(str(file), None, problem, text))
                if survey.skips_bad_rows:
                    continue
                break
            other_encodings |= {str(encoding)} - {self.encoding or UTF8}
            names.append(name)
            size, total = size + len(text), total + 1
            if total == survey.limit:
                break
            if len(names) == survey.chunk_rows or size >= survey.chunk_bytes:
                found.pieces.append(Piece(tuple(names), (len(names),)))
                survey.progress.advance(len(names))
                names, size = [], 0
        if names:
            found.pieces.append(Piece(tuple(names), (len(names),)))
        if other_encodings:
            self.notices.append(
                f"Some files are read as {' or '.join(sorted(other_encodings))} (--encoding)."
            )
        return found

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        with_text = "text" in schema.names
        records = [
            (self._decoded(self.path / name)[0] if with_text else "", name.partition("/")[0], name)
            for name in piece.start
        ]
        yield string_table(records, ["text", "label", "file"], schema)

    def _decoded(self, file: Path) -> tuple[str, str | None]:
        data = file.read_bytes()
        encoding = self.encoding or wide_or_marked(data) or encoding_of([data])
        try:
            return data.decode(encoding or UTF8).removeprefix("\ufeff").rstrip("\r\n"), encoding
        except UnicodeDecodeError:
            return data.decode("latin-1"), None
