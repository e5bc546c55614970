"""The file formats: which one an input has."""

from pathlib import Path

from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import NO_MARK, ReadSettings
from lengthwise.corpus.compression import zipped_name
from lengthwise.corpus.delimited import DelimitedFile, Dialect
from lengthwise.corpus.json_files import open_json
from lengthwise.corpus.plain_text import FASTTEXT_LABEL, FastTextFile, LinesFile
from lengthwise.corpus.spreadsheet import SheetFile
from lengthwise.corpus.table_file import TableFile
from lengthwise.corpus.text_files import TextSource
from lengthwise.corpus.tools.rasa import RasaFile, is_json_document
from lengthwise.corpus.typed_tables import ParquetFile

TEXT = "text"  # the exact format is detected from the content
COMPRESSED_ENDINGS = {".gz", ".gzip", ".bz2", ".zst", ".zstd", ".xz", ".zip"}
BY_ENDING = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".psv"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    **dict.fromkeys((".txt", ".text", ".ft", ".train", ".test", ".valid"), TEXT),
}


def format_by_name(name: str) -> str | None:
    path = Path(name.lower())
    return BY_ENDING.get((path.with_suffix("") if path.suffix in COMPRESSED_ENDINGS else path).suffix)


def open_file(path: Path, settings: ReadSettings) -> TableFile:
    name = settings.format or format_by_name(path.name)
    if path.suffix.lower() == ".zip":
        name = settings.format or format_by_name(zipped_name(path)) or name
        if name in ("parquet", "xlsx"):
            raise UsageError(f"{path} holds a {name} file, which can't be read as a stream. Unpack it.")
    elif name is None and path.suffix.lower() in (".yml", ".yaml"):  # in a folder, these are settings
        name = "rasa"
    if name is None and path.suffix.lower() not in ("", *COMPRESSED_ENDINGS):
        raise UsageError(
            f"The format of {path} is unknown. Its name should end in .parquet, .csv, .tsv, .jsonl, .json, "
            ".xlsx or .txt. Or say what it is with --format."
        )
    if name == "parquet":
        return ParquetFile(path)
    if name == "xlsx":
        return SheetFile(path, settings)
    source = TextSource(path, settings.encoding)
    if name in (None, TEXT):
        name = _format_of_text(source, settings)
    if name == "rasa" or (name == "json" and is_json_document(source)):
        return RasaFile(source)
    if name in ("json", "jsonl"):
        return open_json(source, name == "jsonl")
    if name in ("csv", "tsv"):
        return DelimitedFile(source, settings, "," if name == "csv" else "\t")
    return (FastTextFile if name == "fasttext" else LinesFile)(source)


def _format_of_text(source: TextSource, settings: ReadSettings) -> str:
    if settings.delimiter or settings.header:
        return "csv"
    start = source.start()
    if start.startswith(("{", "[")) and start[1:].lstrip()[:1] in ("{", '"') and '":' in start:
        return "json"
    sample = [line for line in source.sample() if line.strip()]
    if sum(FASTTEXT_LABEL in line for line in sample) > len(sample) / 2:
        return "fasttext"
    if max(Dialect(mark).fit(sample) for mark in ",;|\t") > (True, 0.6):
        return "csv"
    return "tsv" if Dialect("\t", NO_MARK).fit(sample)[1] >= 0.9 else "lines"
