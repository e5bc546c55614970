"""Writing rows to one file, in any of the formats that can be written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

import pyarrow as pa

from lengthwise.core.errors import UsageError
from lengthwise.corpus.compression import open_to_write
from lengthwise.corpus.formats import BY_ENDING, COMPRESSED_ENDINGS
from lengthwise.corpus.formulas import FormulaFound, write_delimited
from lengthwise.corpus.json_files import write_json_array, write_json_lines
from lengthwise.corpus.spreadsheet import write_workbook
from lengthwise.corpus.typed_tables import write_parquet

WRITTEN_ENDINGS = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
COMPRESSION_BY_ENDING = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "xz"}

_BINARY_WRITERS = {"parquet": write_parquet, "xlsx": write_workbook}
_KNOWN_ENDINGS = {*BY_ENDING, *COMPRESSED_ENDINGS, ".arrow", ".feather"}


@dataclass(frozen=True)
class FileFormat:
    name: str  # parquet, xlsx, csv, tsv, jsonl or json
    compression: str | None = None
    delimiter: str | None = None  # if it isn't the format's usual one

    @classmethod
    def of_output(cls, name: str) -> Self | None:
        """Return the format that an output's name asks for, or None for a folder."""
        path = PurePath(name.lower())
        compression = COMPRESSION_BY_ENDING.get(path.suffix)
        ending = path.with_suffix("").suffix if compression else path.suffix
        if ending in WRITTEN_ENDINGS and not (compression and BY_ENDING[ending] in _BINARY_WRITERS):
            return cls(BY_ENDING[ending], compression)
        if path.suffix in _KNOWN_ENDINGS:
            raise UsageError(
                f"{name} can't be written. End the name in .parquet, .csv, .tsv, .jsonl or .xlsx, or name a "
                "folder. Text may be compressed, as in .jsonl.gz or .csv.zst."
            )
        return None

    def write(
        self, path: Path, schema: pa.Schema, tables: Callable[[], Iterable[pa.Table]], exact_cells: bool
    ) -> bool:
        """Write the file. Return whether cells had to be escaped, so that a spreadsheet won't run them."""
        if self.name in _BINARY_WRITERS:
            _BINARY_WRITERS[self.name](path, schema, tables())
            return False
        if self.name in ("jsonl", "json"):
            with open_to_write(path, self.compression) as file:
                (write_json_lines if self.name == "jsonl" else write_json_array)(file, tables())
            return False

        def write(formulas: str) -> None:
            with open_to_write(path, self.compression) as file:
                write_delimited(
                    file, schema, tables(), self.delimiter or ("\t" if self.name == "tsv" else ","), formulas
                )

        try:
            write("keep" if exact_cells else "stop")  # a file that needs no guard gets no mark
        except FormulaFound:
            write("guard")
            return True
        return False
