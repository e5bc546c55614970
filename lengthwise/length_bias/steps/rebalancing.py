"""The step that applies a remedy to numbered rows, and the columns that it adds."""

from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import LINEAR_WEIGHT
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.length_bias.remedies.plan import RemedyPlan
from lengthwise.length_bias.remedies.remedy import LabelledBatch, load_remedy
from lengthwise.length_bias.steps.counting import measured
from lengthwise.linear.hashing import text_hashes
from lengthwise.networks.tokenizer import Tokenizer

SOURCE_HASH = "source_hash"  # equal for the rows made from copies of one text, however they were cut
LENGTH_WEIGHT = "length_weight"  # in place of `weight`, if the input has a column of that name

_DROPPED_HASH_BITS = 14  # so that a hash fits in the 15 digits that a spreadsheet keeps


def as_training_rows(columns: Columns, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    """Convert rebalanced rows back to labelled training rows, each with its own key and length."""
    sources = table["source_row"].to_numpy().tolist()
    # A source's rows are consecutive, so their index within the source doesn't depend on the batch.
    keys = [stable_hash(source, n) for source, rows in groupby(sources) for n, _ in enumerate(rows)]
    weights = table["weight"]
    if LENGTH_WEIGHT in table.column_names:
        weights = pc.multiply(weights, table[LENGTH_WEIGHT])
    replaced = {"weight", "key", "source_row", "edit", SOURCE_HASH, LINEAR_WEIGHT, LENGTH_WEIGHT}
    table = table.select([name for name in table.column_names if name not in replaced])
    lengths = measured(table, columns, tokenizer)[1]
    return arrow.with_columns(table, {"weight": weights, "key": np.array(keys, np.int64), "length": lengths})


def numbered_by_key(table: pa.Table) -> pa.Table:
    return table.append_column(arrow.ROW_NUMBER, table["key"])


def rebalanced_schema(schema: pa.Schema, columns: Columns, prefix: str, weights: bool) -> pa.Schema:
    """Return the output's schema. Text columns become plain strings, however the input encoded them."""
    fields = [
        pa.field(field.name, pa.string()) if field.name in columns.text_inputs else field for field in schema
    ]
    added = {"source_row": pa.int64(), "edit": pa.string()}
    if weights:
        added[LENGTH_WEIGHT if prefix + "weight" in schema.names else "weight"] = pa.float64()
    return pa.schema([*fields, *(pa.field(prefix + name, kind) for name, kind in added.items())])


def planned_schema(plan: RemedyPlan, schema: pa.Schema, columns: Columns, prefix: str) -> pa.Schema:
    schema = rebalanced_schema(schema, columns, prefix, plan.kind.adds_weights)
    if plan.adds_linear_weights:
        schema = schema.append(pa.field(prefix + LINEAR_WEIGHT, pa.float64()))
    if plan.adds_hashes:
        schema = schema.append(pa.field(prefix + SOURCE_HASH, pa.int64()))
    return schema


class ApplyRemedy:
    def __init__(self, plan: RemedyPlan, columns: Columns, prefix: str, device: str | None = None) -> None:
        self.plan, self.columns, self.prefix = plan, columns, prefix
        self.remedy = load_remedy(plan, device)

    def __call__(self, table: pa.Table) -> pa.Table:
        numbers, text_columns = table[arrow.ROW_NUMBER].to_numpy(), self.columns.text_inputs
        classes = self.plan.histogram.class_numbers(arrow.read_labels(table, str(self.columns.label)))
        new_rows = self.remedy(LabelledBatch(*arrow.read_texts(table, self.columns), classes, numbers))

        sources = np.array([row.source for row in new_rows], np.int64)
        table = arrow.without_internal(table)
        kept = [
            [row.text_inputs[text_columns.index(name)] for row in new_rows]
            if name in text_columns
            else table[name].take(sources)
            for name in table.column_names
        ]
        added = [numbers[sources], [row.edit for row in new_rows]]
        if self.plan.kind.adds_weights or self.plan.adds_linear_weights:
            added.append([row.weight for row in new_rows])
        if self.plan.adds_hashes:
            added.append(text_hashes(*arrow.read_utf8(table, self.columns))[sources] >> _DROPPED_HASH_BITS)
        schema = planned_schema(self.plan, table.schema, self.columns, self.prefix)
        return pa.table([*kept, *added], schema=schema)
