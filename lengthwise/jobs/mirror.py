"""`--mirror`: an output file for each input file, with its relative name, format and compression."""

import glob
from collections import defaultdict
from pathlib import Path

from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import NO_MARK
from lengthwise.corpus.compression import PACKERS
from lengthwise.corpus.delimited import DelimitedFile
from lengthwise.corpus.file_writing import FileFormat
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import TableFile
from lengthwise.corpus.text_files import TextFile
from lengthwise.corpus.writer import OutputFile


def mirrored_files(corpus: Corpus) -> list[OutputFile]:
    formats = [_format_of(file) for file in corpus.files]
    chunks: defaultdict[Path, list[int]] = defaultdict(list)
    for reading in corpus.readings:
        chunks[reading.file.path] += reading.numbers
    root = _root(corpus.path).as_posix().rstrip("/") + "/"
    return [
        OutputFile(file.path.as_posix().removeprefix(root), file_format, chunks[file.path])
        for file, file_format in zip(corpus.files, formats, strict=True)
    ]


def _root(given: Path) -> Path:
    """Return the folder to which names are relative: the one given, or that of a file or a pattern."""
    if given.exists():
        return given if given.is_dir() else given.parent
    return next(parent for parent in given.parents if not glob.has_magic(str(parent)))


def _format_of(file: TableFile) -> FileFormat:
    compression = file.source.compression if isinstance(file, TextFile) else None
    is_writable = (
        file.format in ("parquet", "csv", "tsv", "jsonl", "json") or file.path.suffix.lower() == ".xlsx"
    )
    if not is_writable or compression not in PACKERS:
        raise UsageError(
            "--mirror writes each file in its own format, which must be Parquet, CSV, TSV, JSON, JSON Lines "
            f"or .xlsx, and not in a zip archive. {file.path.name} is not. Leave out --mirror."
        )
    delimiter = file.dialect.delimiter if isinstance(file, DelimitedFile) else None
    return FileFormat(file.format, compression, None if delimiter == NO_MARK else delimiter)
