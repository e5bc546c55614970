"""The one writer. Each chunk is committed as its own part, which gives order, resume and all-or-nothing."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.stored import read_record, write_record
from lengthwise.corpus.formats import ENDINGS, format_of
from lengthwise.corpus.workspace import MANIFEST, check_target, commit, locked, target_path, workspace_for

MARKER = "_SUCCESS"
SIDECAR_ENDING = ".lengthwise.json"

_PART = re.compile(r"part-(\d+)\.parquet")
_TOTALS_KEY = "lengthwise.totals"
_OTHER_FORMATS = {
    ".json",
    ".txt",
    ".xlsx",
    ".xls",
    ".gz",
    ".bz2",
    ".zst",
    ".zip",
    ".arrow",
    ".feather",
    ".pq",
}


@dataclass(frozen=True)
class Parts:
    """A folder of committed parts. Workers write to it, and each part holds its own totals."""

    folder: Path

    def path(self, number: int) -> Path:
        return self.folder / f"part-{number:08d}.parquet"

    def write(self, number: int, table: pa.Table, totals: dict[str, float]) -> None:
        if not self.folder.is_dir():
            raise UsageError(f"A worker can't see {self.folder}. Write to a disk that every node shares.")
        draft = self.folder / f".{uuid.uuid4().hex}.draft"
        with pq.ParquetWriter(draft, table.schema) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({_TOTALS_KEY: json.dumps(totals)})
        commit(draft, self.path(number))

    def committed(self) -> set[int]:
        return {int(match[1]) for path in self.folder.iterdir() if (match := _PART.fullmatch(path.name))}

    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for number in self.committed():
            totals.update(json.loads(pq.read_metadata(self.path(number)).metadata[_TOTALS_KEY.encode()]))
        return totals

    def tables(self) -> Iterator[pa.Table]:
        for number in sorted(self.committed()):
            with pq.ParquetFile(self.path(number)) as file:
                yield file.read(use_threads=False)


class Output:
    """One file, or a folder of Parquet parts."""

    def __init__(self, name: str, inputs: Sequence[Path], overwrite: bool) -> None:
        self.target, self.inputs, self.overwrite = target_path(name), inputs, overwrite
        self.format = format_of(Path(name))
        if Path(name).suffix.lower() in _OTHER_FORMATS:
            raise UsageError(f"{name} can't be written. End the name in {ENDINGS}, or name a folder.")
        self._check()

    def _check(self) -> None:
        check_target(self.target, self.inputs, self.overwrite, _holds_only_parts)

    @contextmanager
    def writing(self, job: dict[str, Any], chunk_count: int, schema: pa.Schema) -> Iterator[Parts]:
        """The parts to fill, some perhaps there already. The output appears when the block ends well."""
        with (
            locked(self.target),
            workspace_for(self.target, "output", job, self.overwrite, _has_parts) as folder,
        ):
            self._check()
            parts = Parts(folder)
            yield parts
            if missing := set(range(chunk_count)) - parts.committed():
                raise LengthwiseError(f"{len(missing)} parts are missing. Run the command again to finish.")
            self._check()
            self._finish(parts, {"job": job, "totals": dict(parts.totals())}, schema)

    def _finish(self, parts: Parts, record: dict[str, Any], schema: pa.Schema) -> None:
        for leftover in parts.folder.glob(".*.draft"):
            leftover.unlink()
        if self.format is None:
            if not parts.committed():
                parts.write(0, schema.empty_table(), {})
            write_record(parts.folder / MANIFEST, "output", record)
            (parts.folder / MARKER).touch()
            commit(parts.folder, self.target)
            return
        draft = parts.folder / ".whole.draft"
        self.format.write(draft, schema, (table.cast(schema) for table in parts.tables()))
        commit(draft, self.target)
        write_record(_sidecar(self.target), "output", record)


def record_of(path: Path) -> dict[str, Any] | None:
    """How this file or folder was made, if lengthwise made it."""
    record = path / MANIFEST if path.is_dir() else _sidecar(path)
    return read_record(record, "output") if record.is_file() else None


def _sidecar(path: Path) -> Path:
    return path.with_name(path.name + SIDECAR_ENDING)


def _has_parts(folder: Path) -> bool:
    return bool(Parts(folder).committed())


def _holds_only_parts(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    return MANIFEST in names and all(_PART.fullmatch(name) for name in names - {MANIFEST, MARKER})


def refuse_unfinished(folder: Path) -> None:
    """Part of an output must not be read as if it were the whole."""
    if (folder / MANIFEST).exists():
        read_record(folder / MANIFEST, "output")
        if not (folder / MARKER).exists():
            raise UsageError(f"{folder} is an unfinished output. Repeat its command to finish it.")
