"""The file formats, by the ending of a name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from lengthwise.corpus.delimited import DelimitedFile, write_delimited
from lengthwise.corpus.json_lines import JsonLinesFile, write_json_lines
from lengthwise.corpus.parquet import ParquetFile, write_parquet
from lengthwise.corpus.pieces import SurveyedFile


@dataclass(frozen=True)
class Format:
    open: Callable[[Path], SurveyedFile]
    write: Callable[[Path, pa.Schema, Iterable[pa.Table]], None]


_JSON_LINES = Format(JsonLinesFile, write_json_lines)

FORMATS = {
    ".parquet": Format(ParquetFile, write_parquet),
    ".csv": Format(partial(DelimitedFile, delimiter=","), partial(write_delimited, delimiter=",")),
    ".tsv": Format(partial(DelimitedFile, delimiter="\t"), partial(write_delimited, delimiter="\t")),
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
}
ENDINGS = ".parquet, .csv, .tsv or .jsonl"


def format_of(path: Path) -> Format | None:
    return FORMATS.get(path.suffix.lower())
