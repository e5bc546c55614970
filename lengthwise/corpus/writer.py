"""Writing rows. Each chunk is committed as a numbered part, so output is ordered, resumable and atomic."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import children, is_uri, open_to_read, remove_file
from lengthwise.core.prefetch import in_threads
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.stored import read_record, write_record
from lengthwise.core.upgrades import job_as_begun
from lengthwise.corpus.formats import BY_ENDING, COMPRESSED_ENDINGS, WRITERS, WRITTEN_ENDINGS
from lengthwise.corpus.formulas import FormulaFound
from lengthwise.corpus.table_file import BadRow
from lengthwise.corpus.workspace import (
    MANIFEST,
    MARKER,
    beside,
    check_target,
    commit,
    locked,
    target_path,
    workspace_for,
)

SIDECAR_ENDING, BAD_ROWS_ENDING = ".lengthwise.json", ".bad-rows.jsonl"

_PART = re.compile(r"part-(\d+)\.parquet")
_TOTALS_KEY, _JOB_KEY = b"lengthwise.totals", b"lengthwise.job"
_UNWRITTEN_ENDINGS = {*BY_ENDING, *COMPRESSED_ENDINGS, ".zip", ".arrow", ".feather"} - WRITERS.keys()


@dataclass(frozen=True)
class Parts:
    """A folder of committed parts. Workers write to it, and each part holds its own totals."""

    folder: Path
    job: bytes = b""  # a digest
    totals_by_part: dict[int, dict[str, float]] = field(default_factory=dict)  # of those that were read

    def path(self, number: int) -> Path:
        return self.folder / f"part-{number:08d}.parquet"

    def write(self, number: int, table: pa.Table, totals: dict[str, float]) -> None:
        whole = pa.BufferOutputStream()
        with pq.ParquetWriter(whole, table.schema) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({_TOTALS_KEY: json.dumps(totals), _JOB_KEY: self.job})
        if is_uri(self.folder):
            self.path(number).write_bytes(whole.getvalue().to_pybytes())
            return
        if not self.folder.is_dir():
            raise UsageError(f"A worker can't see {self.folder}. Write to a disk that every node shares.")
        draft = self.folder / f".{uuid.uuid4().hex}.draft"
        draft.write_bytes(whole.getvalue())
        commit(draft, self.path(number))

    def committed(self) -> set[int]:
        return {int(match[1]) for path in children(self.folder) if (match := _PART.fullmatch(path.name))}

    def tables(self, progress: Progress) -> Iterator[pa.Table]:
        for table in in_threads(self._read, sorted(self.committed())):
            yield table
            progress.advance(1)

    def read_totals(self) -> None:
        """Load every part's totals without reading its rows."""
        list(in_threads(partial(self._read, with_rows=False), self.committed()))

    def _read(self, number: int, with_rows: bool = True) -> pa.Table | None:
        with open_to_read(self.path(number)) as opened:
            notes = (file := pq.ParquetFile(opened)).metadata.metadata
            if notes.get(_JOB_KEY) == self.job:
                self.totals_by_part[number] = json.loads(notes[_TOTALS_KEY])
                return file.read(use_threads=False) if with_rows else None
        remove_file(self.path(number))
        raise LengthwiseError(
            f"Another run, with other settings, wrote to {self.folder}. End it, and repeat this one."
        )

    def totals(self, without: Set[int] = frozenset()) -> Counter[str]:
        """Sum the totals of all parts except those in `without`. Call it once the output is finished."""
        totals: Counter[str] = Counter()
        for number in sorted(self.totals_by_part.keys() - without):
            totals.update(self.totals_by_part[number])
        return totals


class Output:
    """One file, or a folder of Parquet parts."""

    def __init__(self, name: str, overwrite: bool, exact_cells: bool = False) -> None:
        self.target = target_path(name)
        self.overwrite = overwrite
        self.exact_cells = exact_cells
        self.ending = Path(name).suffix.lower()
        if self.ending in _UNWRITTEN_ENDINGS:
            raise UsageError(f"{name} can't be written. End the name in {WRITTEN_ENDINGS}, or name a folder.")
        self._check()

    def _check(self) -> None:
        half_copied = (self.target / MANIFEST).exists() and not (self.target / MARKER).exists()
        check_target(self.target, self.overwrite or half_copied, _holds_only_parts)

    @contextmanager
    def writing(
        self, job: dict[str, Any], chunk_count: int, schema: pa.Schema, progress: Progress = SILENT
    ) -> Iterator[Parts]:
        """Yield the parts to fill, which may include those of an interrupted run.

        The output appears if the block succeeds.
        """
        if (manifest := beside(self.target, "unfinished") / MANIFEST).is_file():
            job = job_as_begun(read_record(manifest, "output")["job"], job)
        with (
            locked(self.target),
            workspace_for(self.target, "output", job, self.overwrite, _has_parts) as folder,
        ):
            self._check()
            parts = Parts(folder, b"%x" % stable_hash(json.dumps(job, sort_keys=True)))
            yield parts
            if missing := set(range(chunk_count)) - parts.committed():
                raise LengthwiseError(f"{len(missing)} parts are missing. Run the command again to finish.")
            self._check()
            self._finish(parts, job, schema, progress)

    def _finish(self, parts: Parts, job: dict[str, Any], schema: pa.Schema, progress: Progress) -> None:
        for leftover in children(parts.folder):
            if leftover.name.endswith(".draft"):
                remove_file(leftover)
        if self.ending not in WRITERS:
            parts.read_totals()
            if not parts.committed():
                parts.write(0, schema.empty_table(), {})
            (parts.folder / MARKER).write_bytes(b"")
            # The manifest keeps its job, so a crash from here on is continued too.
            write_record(parts.folder / MANIFEST, "output", {"job": job, "totals": dict(parts.totals())})
            commit(parts.folder, self.target)
            return
        draft = parts.folder / f".{uuid.uuid4().hex}.draft"
        try:
            self._write(draft, parts, schema, progress)
            commit(draft, self.target)
        finally:
            remove_file(draft)  # on a full disk, this is the room for the next try
        write_record(_sidecar(self.target), "output", {"job": job, "totals": dict(parts.totals())})

    def _write(self, draft: Path, parts: Parts, schema: pa.Schema, progress: Progress) -> None:
        def write(**options: str) -> None:
            progress.step("Writing", len(parts.committed()), "parts")
            tables = (table.cast(schema) for table in parts.tables(progress))
            WRITERS[self.ending](draft, schema, tables, **options)

        if self.exact_cells or self.ending not in (".csv", ".tsv"):
            write()
            return
        try:
            write(formulas="stop")  # a file that needs no guard gets no mark
        except FormulaFound:
            write(formulas="guard")
            progress.notice(
                "Cells that a spreadsheet would run as formulas have an apostrophe put before them, which "
                "lengthwise drops when it reads the file. For other programs, add --exact-cells."
            )


def bad_rows_text(rows: Sequence[BadRow]) -> str:
    return "".join(json.dumps(asdict(row)) + "\n" for row in rows)


def bad_rows_files(output: str | None, source: Path) -> Iterator[Path]:
    """Yield the names that a file of bad rows may take, in order.

    It lies beside the output, or else in the working directory, since an input's folder may not be ours.
    """
    base = Path(re.sub(r"[^\w.-]", "_", source.name)) if output is None else target_path(output)
    yield base.with_name(base.name + BAD_ROWS_ENDING)
    if output is None or beside(base, "unfinished").exists():  # there is no other name to choose
        yield from (base.with_name(f"{base.name}.{number}{BAD_ROWS_ENDING}") for number in count(2))


def record_of(path: Path) -> dict[str, Any] | None:
    """Return the record of how lengthwise made this file or folder, or None if it has none."""
    record = path / MANIFEST if path.is_dir() else _sidecar(path)
    return read_record(record, "output") if record.is_file() else None


def _sidecar(path: Path) -> Path:
    return path.with_name(path.name + SIDECAR_ENDING)


def _has_parts(folder: Path) -> bool:
    return bool(Parts(folder).committed())


def _holds_only_parts(folder: Path) -> bool:
    names = {path.name for path in children(folder)}
    return MANIFEST in names and all(_PART.fullmatch(name) for name in names - {MANIFEST, MARKER})


def refuse_unfinished(folder: Path) -> None:
    """Raise an error if the folder is an incomplete output, so that it isn't read as if it were whole."""
    if (folder / MANIFEST).exists():
        read_record(folder / MANIFEST, "output")
        if not (folder / MARKER).exists():
            raise UsageError(f"{folder} is an unfinished output. Repeat its command to finish it.")
