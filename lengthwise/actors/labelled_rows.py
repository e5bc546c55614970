"""Labelled rows in the one shape that training works on, and their census."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("training", "validation", "test")

ROWS = pa.schema(
    {"text": pa.string(), "pair": pa.string(), "label": pa.string(), "part": pa.int8(), "key": pa.int64()}
)


def row_columns(sides: int) -> Columns:
    return Columns("text", "pair" if sides == 2 else None, "label")


def only_part(part: int, table: pa.Table) -> pa.Table:
    return table.filter(pc.equal(table["part"], part))


class ToRows:
    """`key` is a hash to shuffle by. A hash of the text picks validation rows, so copies stay on one side."""

    def __init__(self, columns: Columns, part: int, validation_share: float = 0) -> None:
        self.columns, self.part, self.validation_share = columns, part, validation_share

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.columns.label is not None
        texts, pairs = arrow.read_texts(table, self.columns)
        pairs = pairs or [None] * len(texts)
        labels = arrow.read_labels(table, self.columns.label)
        hashes = [stable_hash("validation", text, pair) for text, pair in zip(texts, pairs, strict=True)]
        parts = np.where(np.array(hashes, np.int64) / 2**63 < self.validation_share, VALIDATION, self.part)
        # Salted by the row's place, or else the copies of a text would all be trained on in one stretch.
        salt = stable_hash(*hashes)
        keys = [stable_hash(salt, place, label) for place, label in enumerate(labels)]
        return pa.table([texts, pairs, labels, parts.astype(np.int8), keys], schema=ROWS)


def count_labels(table: pa.Table) -> pa.Table:
    """For each part and label: its rows, and a digest of them that adds up in any order."""
    rows: Counter[tuple[int, str | None]] = Counter()
    digests: Counter[tuple[int, str | None]] = Counter()
    for part, label, key in zip(*(table[name].to_pylist() for name in ("part", "label", "key")), strict=True):
        rows[part, label] += 1
        digests[part, label] ^= key
    schema = pa.schema({"part": pa.int8(), "label": pa.string(), "rows": pa.int64(), "digest": pa.int64()})
    found = [{"part": at[0], "label": at[1], "rows": rows[at], "digest": digests[at]} for at in rows]
    return pa.Table.from_pylist(found, schema)
