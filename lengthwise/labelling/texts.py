"""The corpus's distinct texts. They are read once into a temporary file, from which any can be fetched."""

import tempfile
from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.core.columns import Columns
from lengthwise.core.progress import Progress
from lengthwise.jobs.split import splitmix
from lengthwise.linear.hashing import is_blank
from lengthwise.text.utf8 import Utf8Texts

NO_UNIT = -1  # of a row without text


class CorpusTexts:
    """Units are numbered in the order of their hashes, which depend on nothing but the exact text."""

    def __init__(self, tables: Iterable[pa.Table], columns: Columns, progress: Progress) -> None:
        self._files = [tempfile.TemporaryFile() for _ in columns.text_inputs]  # noqa: SIM115
        sizes: list[list[Ints]] = [[] for _ in self._files]
        hashes: list[Ints] = [np.zeros(0, np.int64)]
        blanks = [np.zeros(0, bool)]
        for table in tables:
            sides = [arrow.utf8_texts(table[name]) for name in columns.text_inputs]
            for side, file, side_sizes in zip(sides, self._files, sizes, strict=True):
                file.write(side.data[side.bounds[0] : side.bounds[-1]].data)
                side_sizes.append(np.diff(side.bounds))
            hashes.append(
                _hashes(sides[0]) if len(sides) == 1 else splitmix(_hashes(sides[0])) ^ _hashes(sides[1])
            )
            blanks.append(np.all(list(map(is_blank, sides)), axis=0))
            progress.advance(len(table))
        self._bounds = [bounds_of(np.concatenate([np.zeros(0, np.int64), *each])) for each in sizes]
        with_text = np.flatnonzero(~(blank := np.concatenate(blanks)))
        self.hashes, firsts, units, self.copies = np.unique(
            np.concatenate(hashes)[with_text], return_index=True, return_inverse=True, return_counts=True
        )
        self.first_rows = with_text[firsts]  # by unit, as are `hashes` and `copies`
        self.unit_of_row = np.full(len(blank), NO_UNIT, np.int64)
        self.unit_of_row[with_text] = units

    def __len__(self) -> int:
        return len(self.hashes)

    def sizes(self, units: Ints) -> Ints:
        """Return the bytes of each unit's texts."""
        rows = self.first_rows[units]
        return np.sum([bounds[rows + 1] - bounds[rows] for bounds in self._bounds], axis=0)

    def table(self, units: Ints) -> pa.Table:
        """Return the column `text`, and any `pair`, of these units."""
        rows, columns = self.first_rows[units], []
        for file, bounds in zip(self._files, self._bounds, strict=True):
            texts = []
            for start, end in zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True):
                file.seek(start)
                texts.append(file.read(end - start))
            columns.append(pa.array(texts, pa.large_binary()).cast(pa.large_string()))
        return pa.table(columns, names=["text", "pair"][: len(columns)])


def _hashes(texts: Utf8Texts) -> Ints:
    data = texts.data.data
    digests = (
        blake2b(data[start:end], digest_size=8).digest() for start, end in pairwise(texts.bounds.tolist())
    )
    return np.frombuffer(b"".join(digests), "<i8") & (2**63 - 1)
