"""Labelled rows in the one shape that training works on, and their census."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.lengths.measuring import row_lengths
from lengthwise.methods.tokenizer import Tokenizer

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("training", "validation", "test")

ROWS = pa.schema(
    {
        "text": pa.string(),
        "pair": pa.string(),
        "label": pa.string(),
        "part": pa.int8(),
        "key": pa.int64(),
        "length": pa.int64(),
    }
)


def row_columns(sides: int) -> Columns:
    return Columns("text", "pair" if sides == 2 else None, "label")


def only_part(part: int, table: pa.Table) -> pa.Table:
    return table.filter(pc.equal(table["part"], part))


@dataclass(frozen=True)
class ToRows:
    """`key` is a hash to shuffle by. A hash of the text picks validation rows, so copies stay on one side."""

    columns: Columns
    part: int
    validation_share: float
    origin: str | None  # a column whose rows stay on one side too
    tokenizer: Tokenizer | None  # without one, `length` is 0

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.columns.label is not None
        texts, pairs = arrow.read_texts(table, self.columns)
        lengths = row_lengths(self.tokenizer, texts, pairs) if self.tokenizer else [0] * len(texts)
        pairs = pairs or [None] * len(texts)
        labels = arrow.read_labels(table, self.columns.label)
        hashes = [stable_hash("validation", text, pair) for text, pair in zip(texts, pairs, strict=True)]
        parts = np.where(self._groups(table, hashes) / 2**63 < self.validation_share, VALIDATION, self.part)
        # Salted by the row's place, or else the copies of a text would all be trained on in one stretch.
        salt = stable_hash(*hashes)
        keys = [stable_hash(salt, place, label) for place, label in enumerate(labels)]
        return pa.table([texts, pairs, labels, parts.astype(np.int8), keys, lengths], schema=ROWS)

    def _groups(self, table: pa.Table, hashes: list[int]) -> np.ndarray:
        if self.origin is not None:
            origins = zip(arrow.read_labels(table, self.origin), hashes, strict=True)
            hashes = [own if origin is None else stable_hash("origin", origin) for origin, own in origins]
        return np.array(hashes, np.int64)


def take_census(table: pa.Table) -> pa.Table:
    """For each part, label and length: its rows, and a digest of them that adds up in any order."""
    rows: Counter[tuple] = Counter()
    digests: Counter[tuple] = Counter()
    names = ("part", "label", "length")
    for key, *group in zip(*(table[name].to_pylist() for name in ("key", *names)), strict=True):
        rows[tuple(group)] += 1
        digests[tuple(group)] ^= key
    schema = pa.schema([*map(ROWS.field, names), ("rows", pa.int64()), ("digest", pa.int64())])
    found = [dict(zip(schema.names, (*at, rows[at], digests[at]), strict=True)) for at in rows]
    return pa.Table.from_pylist(found, schema)
