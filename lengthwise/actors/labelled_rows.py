"""The one shape that labelled rows have while a model is trained or evaluated on them.

| column | holds |
| --- | --- |
| `text`, and for pairs `pair` | the texts |
| `label` | the label's name, a list of names, or for regression a float |
| `part` | `TRAIN`, `VALIDATION` or `TEST` |
| `split_group` | a hash that is equal for rows that must stay on one side of a split, such as duplicates |
| `fold` | for cross-validation; the rows of a split group share one |
| `key` | a hash to shuffle and to sample by |
| `weight`, `added` | how much a row counts, and whether it was generated or copied |
| `linear_weight` | if `rebalance` wrote one, a factor of `weight` that only the linear model learns with |
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.core.arrays import Mask
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.networks.tokenizer import Tokenizer, row_lengths

TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = ("training", "validation", "test")
ADDED = "added"
SPLIT_GROUP = "split_group"
LINEAR_WEIGHT = "linear_weight"


def row_columns(texts_per_row: int) -> Columns:
    return Columns("text", "pair" if texts_per_row == 2 else None, "label")


def only_part(part: int, table: pa.Table) -> pa.Table:
    return table.filter(pc.equal(table["part"], part))


def is_sampled(share: float, table: pa.Table) -> Mask:
    """Pick about that share of the rows. A smaller sample lies within a larger one."""
    return table["key"].to_numpy() / 2**63 < share


def without_texts(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if name not in ("text", "pair")])


def with_lengths(tokenizer: Tokenizer, columns: Columns, table: pa.Table, name: str = "length") -> pa.Table:
    return table.append_column(name, pa.array(row_lengths(tokenizer, *arrow.read_texts(table, columns))))


def with_sizes(table: pa.Table) -> pa.Table:
    """Add `size`, the bytes of each row's texts."""
    text_columns = [table[name] for name in ("text", "pair") if name in table.column_names]
    return table.append_column(
        "size", [sum(pc.binary_length(each).fill_null(0).to_numpy() for each in text_columns)]
    )


def read_every_label(table: pa.Table, column: str) -> pa.Array:
    """Return the label names of a column, and raise an error if any row has none."""
    if (names := arrow.label_names(table[column])).null_count:
        raise UsageError(f"Some rows have no label in {column!r}. Label or remove them.")
    return names


def stored_weights(table: pa.Table) -> np.ndarray:
    return table["weight"].to_numpy().astype(np.float32)


def linear_weights(table: pa.Table) -> np.ndarray:
    if LINEAR_WEIGHT not in table.column_names:
        return stored_weights(table)
    return stored_weights(table) * table[LINEAR_WEIGHT].to_numpy().astype(np.float32)
