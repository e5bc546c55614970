"""Room in the temporary folder. A later run removes what a killed one left, and a full disk is named."""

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

from lengthwise.core.errors import LengthwiseError, UsageError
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
        """Let a folder that a library made elsewhere be removed with this one."""
        (self._root / _ADOPTED).write_bytes(bytes(folder))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For a `with` block, in place of `tempfile.TemporaryDirectory`."""
    folder = ScratchFolder()
    try:
        with explaining_full_disk():
            yield folder.path
    finally:
        folder.remove()


def scratch_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros in a file without a name. Its room is taken first: a full disk would kill a later write."""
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
    """Each library has its words for a failed write, and few of them say where or why."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, UsageError) and _free_bytes() < _NEARLY_FULL_BYTES:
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
    """The system frees a lock when its process ends, however it ends."""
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
