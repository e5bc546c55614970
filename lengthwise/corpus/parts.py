"""The finished chunks of an output, each a numbered Parquet file with its own totals."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.locations import children, is_uri, open_to_read, remove_file
from lengthwise.core.prefetch import in_threads
from lengthwise.corpus.workspace import commit

PART = re.compile(r"part-(\d+)\.parquet")

_TOTALS_KEY, _JOB_KEY = b"lengthwise.totals", b"lengthwise.job"


@dataclass(frozen=True)
class Parts:
    """A folder of committed parts. Workers write to it, and each part holds its own totals."""

    folder: Path
    job: bytes = b""  # a digest
    totals_by_part: dict[int, dict[str, float]] = field(default_factory=dict)  # of those that were read

    def path(self, number: int) -> Path:
        return self.folder / f"part-{number:08d}.parquet"

    def write(self, number: int, table: pa.Table, totals: dict[str, float]) -> None:
        whole = pa.BufferOutputStream()
        with pq.ParquetWriter(whole, table.schema) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({_TOTALS_KEY: json.dumps(totals), _JOB_KEY: self.job})
        if is_uri(self.folder):
            self.path(number).write_bytes(whole.getvalue().to_pybytes())
            return
        if not self.folder.is_dir():
            raise UsageError(f"A worker can't see {self.folder}. Write to a disk that every node shares.")
        draft = self.folder / f".{uuid.uuid4().hex}.draft"
        draft.write_bytes(whole.getvalue())
        commit(draft, self.path(number))

    def committed(self) -> set[int]:
        return {int(match[1]) for path in children(self.folder) if (match := PART.fullmatch(path.name))}

    def tables(self, numbers: Iterable[int], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Read these parts: all their columns, or those of `columns` that they have."""
        return in_threads(partial(self._read, columns=columns), numbers)

    def read_totals(self) -> None:
        """Load every part's totals without reading its rows."""
        list(self.tables(self.committed() - self.totals_by_part.keys(), columns=()))

    def _read(self, number: int, columns: Sequence[str] | None) -> pa.Table:
        with open_to_read(self.path(number)) as opened:
            notes = (file := pq.ParquetFile(opened)).metadata.metadata
            if notes.get(_JOB_KEY) == self.job:
                self.totals_by_part.setdefault(number, json.loads(notes[_TOTALS_KEY]))
                wanted = columns and [name for name in file.schema_arrow.names if name in columns]
                return file.read(wanted, use_threads=False) if columns != () else pa.table({})
        remove_file(self.path(number))
        raise LengthwiseError(
            f"Another run, with other settings, wrote to {self.folder}. End it, and repeat this one."
        )

    def totals(self, without: Set[int] = frozenset()) -> Counter[str]:
        """Sum the totals of all parts except those in `without`. Call it once the output is finished."""
        totals: Counter[str] = Counter()
        for number in sorted(self.totals_by_part.keys() - without):
            totals.update(self.totals_by_part[number])
        return totals
