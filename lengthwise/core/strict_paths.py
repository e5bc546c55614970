"""Paths for which only "not found" means absent.

fsspec's `isfile`, `isdir` and `exists` answer False after any error, and its globs and pathlib's skip what
they can't list. A refused request would then pass for a file that isn't there.
"""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lengthwise.core.errors import LengthwiseError, first_line


def unreadable(path: object, error: BaseException) -> LengthwiseError:
    cause = getattr(error, "strerror", None) or first_line(error)
    return LengthwiseError(
        f"{path} can't be read: {cause.rstrip('.')}. Check your access to it, and run the command again."
    )


@contextmanager
def naming_errors(path: object) -> Iterator[None]:
    """Turn any error except "not found" into one that names the path and the cause."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        # fsspec reports each failed HTTP request as "not found", with the real error as the cause.
        cause = error.__cause__
        if cause and type(cause).__module__.startswith("aiohttp") and getattr(cause, "status", 0) != 404:
            raise unreadable(path, cause) from cause
        raise
    except Exception as error:
        raise unreadable(path, error) from error


class Strict:
    """A mixin that implements `exists`, `glob` and similar methods from `_stored_kind` and `_entries`."""

    def _stored_kind(self) -> str:
        """Return "file", "directory" or "other"."""
        raise NotImplementedError

    def _entries(self) -> dict[str, bool]:
        """Map each name in this folder to whether it is a folder."""
        raise NotImplementedError

    def _kind(self) -> str | None:
        with suppress(FileNotFoundError, NotADirectoryError), naming_errors(self):
            return self._stored_kind()
        return None

    def exists(self, **_: Any) -> bool:
        return self._kind() is not None

    def is_file(self, **_: Any) -> bool:
        return self._kind() == "file"

    def is_dir(self, **_: Any) -> bool:
        return self._kind() == "directory"

    def iterdir(self: Any) -> Any:
        with naming_errors(self):
            return iter([self / name for name in self._entries()])

    def glob(self, pattern: Any, **_: Any) -> Any:
        return self._matches(str(pattern).split("/"))

    def rglob(self, pattern: Any, **_: Any) -> Any:
        return self.glob(f"**/{pattern}")

    def _matches(self: Any, parts: Sequence[str]) -> Iterator[Any]:
        part, rest = parts[0], parts[1:]
        entries: dict[str, bool] = {}
        if not glob.has_magic(part):
            if rest:
                yield from (self / part)._matches(rest)
            elif (self / part).exists():
                yield self / part
            return
        with suppress(FileNotFoundError, NotADirectoryError), naming_errors(self):
            entries = self._entries()
        if part == "**":
            yield from self._matches(rest or ["*"])
        for name, is_folder in entries.items():
            if part == "**":
                if is_folder and not name.startswith("."):  # unfinished work lies in hidden folders
                    yield from (self / name)._matches(parts)
            elif fnmatchcase(name, part) and not rest:
                yield self / name
            elif fnmatchcase(name, part) and is_folder and name.startswith(".") == part.startswith("."):
                yield from (self / name)._matches(rest)


class LocalPath(Strict, type(Path())):  # type: ignore[misc]
    def _stored_kind(self) -> str:
        return {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}.get(
            stat.S_IFMT(self.stat().st_mode), "other"
        )

    def _entries(self) -> dict[str, bool]:
        with os.scandir(self) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
