"""File operations that work on both local paths and URIs. See `strict_paths` for the path classes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.prefetch import in_threads
from lengthwise.core.strict_paths import LocalPath, naming_errors, unreadable

_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs"}
_REQUEST_BYTES = 2**21  # s3fs would fetch 50 MB even for a tiny read


def is_uri(name: object) -> bool:
    return "://" in str(name) and not str(name).startswith("file://")


def location(name: str | os.PathLike[str]) -> Path:
    if not is_uri(name):
        return LocalPath(str(name).removeprefix("file://")).expanduser().absolute()
    from lengthwise.core.remote_paths import RemotePath

    # Listings are not cached, since other processes write to the same folders.
    options: dict[str, Any] = {"use_listings_cache": False} if _in_store(name) else {}
    uri = str(name).rstrip("/")
    if uri.count("/") == 2:  # a whole bucket
        uri += "/"
    try:
        path = RemotePath(uri, **options)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise UsageError(f"{name} can't be opened: {first_line(error)}") from None
    return cast(Path, path)


def filesystem(remote: Path) -> tuple[Any, str]:
    """Return a URI's fsspec filesystem, and its path within that filesystem."""
    return cast(Any, remote).fs, cast(Any, remote).path


def make_folder(folder: Path) -> None:
    """Create a folder, except in an object store.

    Those have no folders, and `mkdir` could create a bucket.
    """
    if not _in_store(folder):
        folder.mkdir(parents=True, exist_ok=True)


def remove_file(file: Path) -> None:
    """Remove a file if it exists. A URI's `unlink` is avoided, since it treats the name as a glob pattern."""
    with suppress(FileNotFoundError):
        if is_uri(file):
            store, name = filesystem(file)
            store.rm_file(name)
        else:
            file.unlink()


def remove_folder(folder: Path) -> None:
    if not is_uri(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    store, name = filesystem(folder)
    with suppress(FileNotFoundError):
        list(in_threads(store.rm_file, store.find(name + "/")))


def children(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: path.name) if folder.is_dir() else []


def files_within(folder: Path) -> set[str]:
    """Return the relative paths of a folder's files, at any depth."""
    nested = (
        {f"{path.name}/{name}" for name in files_within(path)} if path.is_dir() else {path.name}
        for path in children(folder)
    )
    return set().union(*nested)


@contextmanager
def open_to_read(file: Path) -> Iterator[BinaryIO]:
    """Open a file for binary reading.

    An object store is read in small requests, since the caller may need only a part.
    """
    options: dict[str, Any] = {"block_size": _REQUEST_BYTES} if _in_store(file) else {}
    try:
        with file.open("rb", **options) as opened:
            yield opened
    except OSError as error:
        raise unreadable(file, error) from error


def read_range(file: Path, start: int, stop: int) -> bytes:
    if is_uri(file):
        store, name = filesystem(file)
        with naming_errors(file):
            return store.cat_file(name, start=start, end=stop)
    with file.open("rb") as opened:
        opened.seek(start)
        return opened.read(stop - start)


def copy_file(source: Path, target: Path) -> None:
    if is_uri(source) and is_uri(target):
        store, name = filesystem(source)
        store.cp_file(name, filesystem(target)[1])
        return
    with source.open("rb") as read, target.open("wb") as written:
        shutil.copyfileobj(read, written, 2**22)


def copy_folder(source: Path, target: Path) -> None:
    make_folder(target)
    copy_into(target, children(source))


def copy_into(folder: Path, paths: list[Path]) -> None:
    def copy(path: Path) -> None:
        (copy_folder if path.is_dir() else copy_file)(path, folder / path.name)

    list(in_threads(copy, paths))


def stamp(file: Path) -> tuple[int, object]:
    """Return a file's size, and a value that changes when the file does, such as its ETag or modification
    time.
    """
    if not is_uri(file):
        status = file.stat()
        return status.st_size, status.st_mtime_ns
    store, name = filesystem(file)
    with naming_errors(file):
        facts = store.info(name)
    marks = [str(facts[key]) for key in ("ETag", "etag", "blob_id", "mtime") if key in facts]
    return facts["size"] or 0, marks


def write_whole(target: Path, text: str) -> None:
    """Write a text file atomically. An object store's writes are atomic already."""
    make_folder(target.parent)
    draft = target if is_uri(target) else target.with_name(f".{target.name}.draft")
    draft.write_text(text, encoding="utf-8")
    if draft is not target:
        draft.replace(target)


def _in_store(name: object) -> bool:
    return str(name).partition("://")[0] in _OBJECT_STORES
