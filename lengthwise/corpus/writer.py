"""Writing rows. Each chunk is committed as a numbered part, so output is ordered, resumable and atomic."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import count, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.core.arrays import Mask
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import children, files_within, make_folder, remove_file, remove_folder
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.stored import read_record, write_record
from lengthwise.core.upgrades import job_as_begun
from lengthwise.corpus.file_writing import FileFormat
from lengthwise.corpus.parts import PART, Parts
from lengthwise.corpus.table_file import BadRow, Spread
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

# Given all parts, it returns for each a mask of the rows that are dropped.
Select = Callable[[Parts], Mapping[int, Mask]]


@dataclass(frozen=True)
class OutputFile:
    """One file in an output that is a folder."""

    name: str  # relative to the folder
    format: FileFormat
    parts: Sequence[int]


@dataclass(frozen=True)
class _Rows:
    """The kept or the dropped rows of some parts. A worker may be sent this."""

    parts: Parts
    numbers: Sequence[int]
    schema: pa.Schema
    mark: str | None = None  # the parts' column that marks the dropped rows, if they hold those
    masks: Mapping[int, Mask] | None = None  # which stand in for that column
    are_dropped: bool = False

    def only(self, numbers: Sequence[int]) -> "_Rows":
        masks = self.masks and {number: self.masks[number] for number in numbers}
        return replace(self, parts=replace(self.parts, totals_by_part={}), numbers=numbers, masks=masks)

    def tables(self, progress: Progress = SILENT) -> Iterator[pa.Table]:
        for number, table in zip(self.numbers, self.parts.tables(self.numbers), strict=True):
            if self.mark:
                is_dropped = pa.array(self.masks[number]) if self.masks else table[self.mark]
                table = table.select(self.schema.names).filter(
                    is_dropped if self.are_dropped else pc.invert(is_dropped)
                )
            yield table.cast(self.schema)
            progress.advance(1)


class Output:
    """One file, a folder of Parquet parts, or a folder that mirrors the input's files.

    The rows that a job drops can go to a second output, `rejected`. The first appears last, so that both are
    complete if it exists.
    """

    def __init__(
        self,
        name: str,
        overwrite: bool,
        exact_cells: bool = False,
        mirror: Sequence[OutputFile] | None = None,
        rejected: str | None = None,
    ) -> None:
        self.target, self.format = target_path(name), FileFormat.of_output(name)
        self.overwrite, self.exact_cells, self.mirror = overwrite, exact_cells, mirror
        self.rejected = None if rejected is None else Output(rejected, overwrite, exact_cells, mirror)
        if mirror is not None and self.format:
            raise UsageError(
                f"--mirror writes a file for each input file, so name a folder in place of {name}."
            )
        self._check()

    def _check(self) -> None:
        check_target(self.target, self.overwrite or _is_unfinished(self.target), _holds_only_ours)
        if self.rejected:
            self.rejected._check()

    @contextmanager
    def writing(
        self,
        job: dict[str, Any],
        chunk_count: int,
        schema: pa.Schema,
        progress: Progress = SILENT,
        *,
        mark: str | None = None,
        select: Select | None = None,
        spread: Spread = starmap,
    ) -> Iterator[Parts]:
        """Yield the parts to fill, which may include those of an interrupted run.

        The output appears if the block succeeds. With `mark`, the parts hold the dropped rows too, and
        either that column or `select` says which they are. `spread` writes the files of a folder.
        """
        if (manifest := beside(self.target, "unfinished") / MANIFEST).is_file():
            job = job_as_begun(read_record(manifest, "output")["job"], job)
        with ExitStack() as stack:
            for output in filter(None, (self, self.rejected)):
                stack.enter_context(locked(output.target))
            folder = stack.enter_context(
                workspace_for(self.target, "output", job, self.overwrite, _has_parts)
            )
            self._check()
            parts = Parts(folder, b"%x" % stable_hash(json.dumps(job, sort_keys=True)))
            yield parts
            if missing := set(range(chunk_count)) - parts.committed():
                raise LengthwiseError(f"{len(missing)} parts are missing. Run the command again to finish.")
            self._check()
            for leftover in children(folder):
                if leftover.name.endswith(".draft"):
                    _remove(leftover)
            if self.format is None and self.mirror is None and mark is None:
                self._rename(parts, job, schema)
            else:
                rows = _Rows(
                    parts, sorted(parts.committed()), schema, mark, select(parts) if select else None
                )
                self._copy(rows, job, progress, spread)

    def _rename(self, parts: Parts, job: dict[str, Any], schema: pa.Schema) -> None:
        parts.read_totals()
        if not parts.committed():
            parts.write(0, schema.empty_table(), {})
        (parts.folder / MARKER).write_bytes(b"")
        # The manifest keeps its job, so a crash from here on is continued too.
        write_record(parts.folder / MANIFEST, "output", {"job": job, "totals": dict(parts.totals())})
        commit(parts.folder, self.target)

    def _copy(self, rows: _Rows, job: dict[str, Any], progress: Progress, spread: Spread) -> None:
        """Write a draft of each output from the parts, and then give the drafts their names."""
        draft = rows.parts.folder / f".{uuid.uuid4().hex}.draft"
        # The rejected rows may be on another disk, to which no file can be renamed.
        other_draft = beside(self.rejected.target, "draft") if self.rejected else draft
        try:
            was_escaped = self._write(draft, rows, job, progress, spread)
            if rejected := self.rejected:
                _remove(other_draft)
                job_of_rejected = job | {"rejected_rows": True}
                was_escaped |= rejected._write(
                    other_draft, replace(rows, are_dropped=True), job_of_rejected, progress, spread
                )
                # Until the marker goes, the rejected rows count as unfinished, and a rerun may replace them.
                (marker := beside(rejected.target, "publishing")).write_bytes(b"")
                _retire(self.target)
                rejected._publish(other_draft, rows.parts, job_of_rejected)
                self._publish(draft, rows.parts, job)
                remove_file(marker)
            else:
                self._publish(draft, rows.parts, job)
        except BaseException:
            if self.rejected and _is_unfinished(self.rejected.target) and not self.target.exists():
                _retire(self.rejected.target)
                remove_file(beside(self.rejected.target, "publishing"))
            raise
        finally:
            _remove(draft)  # on a full disk, this is the room for the next try
            _remove(other_draft)
        if was_escaped:
            progress.notice(
                "Cells that a spreadsheet would run as formulas have an apostrophe put before them, which "
                "lengthwise drops when it reads the file. For other programs, add --exact-cells."
            )

    def _write(
        self, draft: Path, rows: _Rows, job: dict[str, Any], progress: Progress, spread: Spread
    ) -> bool:
        step = "Writing the rejected rows" if rows.are_dropped else "Writing"

        def tables() -> Iterator[pa.Table]:
            progress.step(step, len(rows.numbers), "parts")
            return rows.tables(progress)

        if self.format:
            return self.format.write(draft, rows.schema, tables, self.exact_cells)
        files: Iterable[OutputFile] = self.mirror or [
            OutputFile(rows.parts.path(number).name, FileFormat("parquet"), rows.numbers[number : number + 1])
            for number in rows.numbers or [0]
        ]
        calls = [(draft / file.name, file.format, rows.only(file.parts), self.exact_cells) for file in files]
        progress.step(step, len(calls), "files")
        was_escaped = False
        for escaped in spread(_write_file, calls):
            was_escaped |= escaped
            progress.advance(1)
        rows.parts.read_totals()
        record = {"job": job, "totals": dict(rows.parts.totals()), "files": [file.name for file in files]}
        write_record(draft / MANIFEST, "output", record)
        (draft / MARKER).write_bytes(b"")
        return was_escaped

    def _publish(self, draft: Path, parts: Parts, job: dict[str, Any]) -> None:
        commit(draft, self.target)
        if self.format:
            write_record(_sidecar(self.target), "output", {"job": job, "totals": dict(parts.totals())})


def _write_file(path: Path, file_format: FileFormat, rows: _Rows, exact_cells: bool) -> bool:
    make_folder(path.parent)
    return file_format.write(path, rows.schema, rows.tables, exact_cells)


def _remove(path: Path) -> None:
    (remove_folder if path.is_dir() else remove_file)(path)


def _retire(target: Path) -> None:
    """Remove an output, beginning with what says that it is complete."""
    remove_file(target / MARKER if target.is_dir() else _sidecar(target))
    _remove(target)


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


def _holds_only_ours(folder: Path) -> bool:
    if not (folder / MANIFEST).is_file():
        return False
    listed = {MANIFEST, MARKER, *read_record(folder / MANIFEST, "output").get("files", ())}
    return all(PART.fullmatch(name) for name in files_within(folder) - listed)


def _is_unfinished(target: Path) -> bool:
    is_half_copied = (target / MANIFEST).exists() and not (target / MARKER).exists()
    return is_half_copied or beside(target, "publishing").exists()


def refuse_unfinished(folder: Path) -> None:
    """Raise an error if the folder is an incomplete output, so that it isn't read as if it were whole."""
    if (folder / MANIFEST).exists():
        read_record(folder / MANIFEST, "output")
        if _is_unfinished(folder):
            raise UsageError(f"{folder} is an unfinished output. Repeat its command to finish it.")
