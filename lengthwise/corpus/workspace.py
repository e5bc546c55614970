"""A locked, hidden folder beside a result, where it is built before it takes its name."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import (
    children,
    copy_file,
    copy_into,
    is_uri,
    location,
    make_folder,
    remove_file,
    remove_folder,
)
from lengthwise.core.stored import RECORD_FILE, differences, read_record, write_record
from lengthwise.core.upgrades import upgraded_job

MANIFEST, MARKER = "_lengthwise.json", "_SUCCESS"


def target_path(name: str | os.PathLike[str]) -> Path:
    return location(name) if is_uri(name) else location(name).resolve()


def beside(target: Path, purpose: str) -> Path:
    """Return the hidden path next to `target` that is its unfinished, lock, replaced, draft or publishing."""
    return target.with_name(f".{target.name}.{purpose}")


def check_target(target: Path, overwrite: bool, owned: Callable[[Path], bool]) -> None:
    """Refuse to replace an output without `overwrite`, or ever to replace a folder that `owned` says we
    didn't write.
    """
    if not target.exists() or (target.is_dir() and not children(target)):
        return
    if not (target.is_file() or target.is_dir()):
        raise UsageError(f"{target} is neither a file nor a folder. Choose another output.")
    if target.is_dir() and not owned(target):
        raise UsageError(f"The folder {target} holds files that this command did not write. Choose another.")
    if not overwrite:
        raise UsageError(f"{target} exists already. Choose another output, or replace it with --overwrite.")


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Allow only one run at a time to write a target. The system frees the lock if the process is killed.

    An object store has no locks. There, each part records its job, and an output with parts of two jobs is
    never finished.
    """
    make_folder(target.parent)
    if is_uri(target):
        yield
        return
    path = beside(target, "lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UsageError(f"Another run is writing {target}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        with suppress(PermissionError):  # Windows removes no open file, and there the release does it
            path.unlink(missing_ok=True)
        lock.release()


@contextmanager
def workspace_for(
    target: Path,
    kind: str,
    job: dict[str, Any],
    overwrite: bool,
    has_work: Callable[[Path], bool],
    purpose: str = "unfinished",
) -> Iterator[Path]:
    """Yield the folder that an interrupted run of the same job left, or else a new one.

    It outlives a failure only if it holds work to continue from.
    """
    folder = beside(target, purpose)
    resumable = (folder / MANIFEST).exists() and has_work(folder)
    earlier = upgraded_job(read_record(folder / MANIFEST, kind)["job"], job) if resumable else job
    changes = differences(earlier, job)
    if changes and not overwrite:
        raise UsageError(
            f"An interrupted run for {target} differs from this one: {'; '.join(changes)}. "
            "Repeat its command to finish it, or start afresh with --overwrite."
        )
    if changes or not resumable:
        remove_folder(folder)
    write_record(folder / MANIFEST, kind, {"job": job})  # afresh, since what follows is in today's format
    try:
        yield folder
    except BaseException:
        if folder.is_dir() and not has_work(folder):
            remove_folder(folder)
        raise
    remove_folder(folder)


def commit(draft: Path, target: Path) -> None:
    """Move a finished file or folder to `target`. Any previous target is deleted only afterwards."""
    if is_uri(target):
        _publish(draft, target)
        return
    for path in draft.rglob("*") if draft.is_dir() else [draft]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    if not (target.exists() and (draft.is_dir() or target.is_dir())):
        draft.replace(target)
        return
    retired = beside(target, "replaced")
    shutil.rmtree(retired, ignore_errors=True)
    retired.mkdir()
    target.rename(retired / target.name)
    draft.rename(target)
    shutil.rmtree(retired)


def _publish(draft: Path, target: Path) -> None:
    """Copy a draft to an object store, which can't rename.

    The files that mark a folder as complete are copied last.
    """
    if draft.is_file():
        copy_file(draft, target)
        return
    last = (MARKER, RECORD_FILE)
    for name in last:
        remove_file(target / name)
    remove_folder(target)
    make_folder(target)
    files = children(draft)
    for turn in range(3):
        copy_into(target, [file for file in files if (file.name != MANIFEST) + (file.name in last) == turn])
