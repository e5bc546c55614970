"""Labelled rows in the one shape that training works on, and their census."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.core.columns import GENERATED, Columns, edit_columns, origin_column
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.lengths.measuring import row_lengths
from lengthwise.methods.linear.model import FOLDS, text_hash
from lengthwise.methods.tokenizer import Tokenizer

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("training", "validation", "test")
ADDED = "added"  # the column that marks training rows which are no sample of the real ones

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


def read_every_label(table: pa.Table, column: str) -> list[str]:
    if None in (labels := arrow.read_labels(table, column)):
        raise UsageError(f"Some rows have no label in {column!r}. Label or remove them.")
    return list(map(str, labels))


@dataclass(frozen=True)
class ToRows:
    """`key` is a hash to shuffle by. A hash of the text picks validation rows, so copies stay on one side."""

    columns: Columns
    part: int
    validation_share: float
    origin: str | None  # a column whose rows stay on one side too
    tokenizer: Tokenizer | None  # without one, `length` is 0
    weights: str | None = None  # a column

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.columns.label is not None
        texts, pairs = arrow.read_texts(table, self.columns)
        lengths = row_lengths(self.tokenizer, texts, pairs) if self.tokenizer else [0] * len(texts)
        pairs = pairs or [None] * len(texts)
        labels = arrow.read_labels(table, self.columns.label)
        hashes = [text_hash(text, pair) for text, pair in zip(texts, pairs, strict=True)]
        groups = self._groups(table, hashes)
        parts = np.where(groups / 2**63 < self.validation_share, VALIDATION, self.part)
        # Salted by the row's place, or else the copies of a text would all be trained on in one stretch.
        salt = stable_hash(*hashes)
        keys = [stable_hash(salt, place, label) for place, label in enumerate(labels)]
        rows = pa.table([texts, pairs, labels, parts.astype(np.int8), keys, lengths], schema=ROWS)
        added = _generated(table)
        more = {"fold": (groups % FOLDS).astype(np.int8), "weight": self._weights(table), ADDED: added}
        if arrow.ROW_NUMBER in table.column_names:
            more[arrow.ROW_NUMBER] = table[arrow.ROW_NUMBER].to_numpy()
        # Only real rows judge a model, and what was written from them must not train it.
        return arrow.with_columns(rows, more).filter(~added | (parts == TRAIN))

    def _weights(self, table: pa.Table) -> np.ndarray:
        if self.weights is None:
            return np.ones(len(table))
        with suppress(pa.ArrowException):
            weights = table[self.weights].cast(pa.float64()).to_numpy()
            if (np.isfinite(weights) & (weights >= 0)).all():
                return weights
        raise UsageError(f"Every row needs a number of 0 or more in {self.weights!r} (--weight-column).")

    def _groups(self, table: pa.Table, hashes: list[int]) -> np.ndarray:
        # A row without a group still stays with its source.
        for column in filter(None, (self.origin and origin_column(table.column_names), self.origin)):
            origins = zip(arrow.read_labels(table, column), hashes, strict=True)
            hashes = [own if origin is None else stable_hash("origin", origin) for origin, own in origins]
        return np.array(hashes, np.int64)


def _generated(table: pa.Table) -> np.ndarray:
    marks = [
        np.array(arrow.read_labels(table, name)) == GENERATED for name in edit_columns(table.column_names)
    ]
    return np.any([np.zeros(len(table), bool), *marks], axis=0)


def count_labels(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.select(["part", "label"]))


def count_added(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.filter(table[ADDED]).select(["label"]))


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


def sum_weights(table: pa.Table) -> pa.Table:
    """By label. The digest changes with any row's weight."""
    own = only_part(TRAIN, table)
    sums = own.group_by("label", use_threads=False).aggregate([("weight", "sum")])
    digest = np.bitwise_xor.reduce(own["key"].to_numpy() * (own["weight"].to_numpy().view(np.int64) | 1))
    return sums.append_column("digest", pa.array(np.where(np.arange(len(sums)), 0, digest)))


def divide_weights(mean: float, table: pa.Table) -> pa.Table:
    return table.set_column(table.column_names.index("weight"), "weight", pc.divide(table["weight"], mean))
