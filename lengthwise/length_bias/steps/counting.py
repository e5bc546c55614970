"""The transforms that count rows by length, and drop them by it."""

import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.arrays import Ints
from lengthwise.core.columns import Columns
from lengthwise.length_bias.lengths.skew import SkewThresholds
from lengthwise.networks.tokenizer import Tokenizer, row_lengths


def measured(table: pa.Table, columns: Columns, tokenizer: Tokenizer) -> tuple[list[str | None], Ints]:
    """Return each row's label and length."""
    assert columns.label is not None
    return arrow.read_labels(table, columns.label), row_lengths(tokenizer, *arrow.read_texts(table, columns))


def count_lengths(columns: Columns, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    labels, lengths = measured(table, columns, tokenizer)
    return arrow.tallied(pa.table({"label": pa.array(labels, pa.string()), "length": lengths}))


def skewed(skew: SkewThresholds, columns: Columns, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    return table.filter(skew.keeps(*measured(table, columns, tokenizer)))
