"""Compressed files and zip archives of one table, which are packed and unpacked as they stream."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, TextIO
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError, first_line
from lengthwise.core.locations import open_to_read

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC_BYTES = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh\d(1AY|\x17rE)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_LONGEST_WINDOW: dict[int, int] = {
    zstd.DecompressionParameter.window_log_max: 31
}  # as `zstd --long=31` writes
_DAMAGE = (OSError, EOFError, pa.ArrowInvalid, lzma.LZMAError, zstd.ZstdError, zlib.error, BadZipFile)
PACKERS: dict[str | None, Callable[[Any], Any]] = {
    None: lambda file: file,
    "gzip": lambda file: gzip.GzipFile("", "wb", 4, file, mtime=0),  # level 6 takes twice as long, to save 4%
    "zstd": lambda file: zstd.ZstdFile(file, "wb"),
    "bz2": lambda file: bz2.BZ2File(file, "wb"),
    "xz": lambda file: lzma.LZMAFile(file, "wb", preset=1),  # noqa: SIM115
}
_NOT_A_TABLE = (".", "readme", "license", "licence")


def compression_of(path: Path) -> str | None:
    with open_to_read(path) as file:
        start = file.read(8)
    return next((name for name, mark in _MAGIC_BYTES.items() if re.match(mark, start)), None)


@contextmanager
def open_unpacked(path: Path, compression: str | None) -> Iterator[BinaryIO]:
    with open_to_read(path) as file:
        if compression is None:
            yield file
            return
        with _naming_damage(path):
            yield io.BufferedReader(_unpacked(file, compression, path))


@contextmanager
def open_to_write(path: Path, compression: str | None) -> Iterator[TextIO]:
    """Open a text file that is compressed as it is written. The same rows always give the same bytes."""
    with path.open("wb") as file, io.TextIOWrapper(PACKERS[compression](file), "utf-8", newline="") as text:
        yield text


def zipped_name(path: Path) -> str:
    """Return the name of the one table in a zip archive."""
    with open_to_read(path) as file, _naming_damage(path):
        return _only_table(ZipFile(file), path).filename


def _unpacked(file: BinaryIO, compression: str, path: Path) -> Any:
    if compression == "zip":
        archive = ZipFile(file)
        try:
            return archive.open(_only_table(archive, path))
        except RuntimeError:
            raise UsageError(f"{path} has a password or an unusual compression. Unpack it.") from None
    if compression == "xz":
        return lzma.LZMAFile(file)
    if compression == "zstd":
        return zstd.ZstdFile(file, options=_LONGEST_WINDOW)
    return pa.input_stream(file, compression)


def _only_table(archive: ZipFile, path: Path) -> ZipInfo:
    files = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or PurePosixPath(member.filename).name.lower().startswith(_NOT_A_TABLE))
    ]
    if len(files) != 1:
        raise UsageError(
            f"{path} must hold one table, but it holds {listed((file.filename for file in files), 5)}. "
            "Unpack it, and name the file or the folder. If it is a workbook, give --format xlsx."
        )
    return files[0]


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UsageError(f"{path} is damaged: {first_line(error)}. Copy it again.") from None
