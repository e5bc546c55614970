"""Temporary folders and arrays. Later runs clean up after killed ones, and a full disk gets a clear error."""

import os
import shutil
import socket
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from lengthwise.core.errors import LengthwiseError
from lengthwise.core.hashing import stable_hash

_LOCK, _FILES, _ADOPTED = "lock", "files", "adopted"
_NEARLY_FULL_BYTES = 2**20


class ScratchFolder:
    """An empty folder at `path`. It lasts until `remove` is called, or as long as this object."""

    def __init__(self) -> None:
        # Machines may share a temporary folder without sharing its locks.
        prefix = f"lengthwise-scratch-{stable_hash(socket.gethostname()) % 16**6:06x}-"
        _remove_abandoned(prefix)
        self._root = Path(tempfile.mkdtemp(prefix=prefix))
        lock = FileLock(self._root / _LOCK, thread_local=False)
        lock.acquire()
        self.remove = weakref.finalize(self, _release, self._root, lock, os.getpid())
        self.path = self._root / _FILES
        self.path.mkdir()

    def adopt(self, folder: Path) -> None:
        """Remove `folder`, which a library created elsewhere, together with this one."""
        (self._root / _ADOPTED).write_bytes(bytes(folder))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder. Use this in place of `tempfile.TemporaryDirectory`."""
    folder = ScratchFolder()
    try:
        with explaining_full_disk():
            yield folder.path
    finally:
        folder.remove()


def scratch_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an array of zeros that is memory-mapped to an anonymous file.

    The space is allocated first, since a later write to a full disk would kill the process.
    """
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if not size:
        return np.zeros(shape, dtype)
    if _free_bytes() < size:
        raise _full_disk(f"has no room for {size / 1e6:,.0f} MB more")
    with tempfile.TemporaryFile() as file, explaining_full_disk():
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


@contextmanager
def explaining_full_disk() -> Iterator[None]:
    """Replace any error with a clear one if the temporary disk is full.

    Libraries rarely say where or why a write failed.
    """
    try:
        yield
    except Exception as error:
        if not isinstance(error, LengthwiseError) and _free_bytes() < _NEARLY_FULL_BYTES:
            raise _full_disk("is full") from error
        raise


def _full_disk(state: str) -> LengthwiseError:
    return LengthwiseError(
        f"The disk of the temporary folder, {tempfile.gettempdir()}, {state}. "
        "Free some space there, or set TMPDIR to a folder on a larger disk."
    )


def _free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _remove_abandoned(prefix: str) -> None:
    """Remove the scratch folders of dead processes, which are those whose lock is free."""
    for root in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        with suppress(OSError):  # a lock that is held raises one too
            is_mine = not hasattr(os, "getuid") or root.lstat().st_uid == os.getuid()
            if is_mine and (root / _FILES).is_dir():  # which is made once the lock is held
                lock = FileLock(root / _LOCK, blocking=False)
                lock.acquire()
                _release(root, lock, os.getpid())


def _release(root: Path, lock: FileLock, owner: int) -> None:
    if os.getpid() != owner:  # a forked process leaves its parent's folder alone
        return
    with suppress(OSError):
        shutil.rmtree(os.fsdecode((root / _ADOPTED).read_bytes()))
    lock.release()
    shutil.rmtree(root, ignore_errors=True)
