"""The stage that applies a remedy to numbered rows."""

from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.lengths import measured
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.remedies.plan import Plan
from lengthwise.methods.remedies.remedy import Batch
from lengthwise.methods.tokenizer import Tokenizer


def as_training_rows(columns: Columns, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    """Rebalanced rows in the shape of labelled rows again, each with its own key and length."""
    sources = table["source_row"].to_numpy().tolist()
    if len(both := table.schema.get_all_field_indices("weight")) == 2:  # the rows' own, and the remedy's
        weights = pc.multiply(*map(table.column, both))
        table = table.remove_column(both[1]).set_column(both[0], "weight", weights)
    # A source's rows lie together, so their places among themselves don't depend on the batch.
    keys = [stable_hash(source, n) for source, own in groupby(sources) for n, _ in enumerate(own)]
    table = table.drop_columns(["key", "source_row", "edit"]).append_column("key", pa.array(keys, pa.int64()))
    return table.append_column("length", pa.array(measured(table, columns, tokenizer)[1]))


def numbered_by_key(table: pa.Table) -> pa.Table:
    return table.append_column(arrow.ROW_NUMBER, table["key"])


def rebalanced_schema(schema: pa.Schema, columns: Columns, prefix: str, weights: bool) -> pa.Schema:
    """A rewritten column is plain text, however the input encoded it."""
    fields = [pa.field(field.name, pa.string()) if field.name in columns.sides else field for field in schema]
    added = [("source_row", pa.int64()), ("edit", pa.string()), *[("weight", pa.float64())] * weights]
    return pa.schema([*fields, *(pa.field(prefix + name, kind) for name, kind in added)])


class Rebalance:
    def __init__(self, plan: Plan, columns: Columns, prefix: str, device: str | None = None) -> None:
        self.plan, self.columns, self.prefix, self.remedy = plan, columns, prefix, plan.load(device)

    def __call__(self, table: pa.Table) -> pa.Table:
        numbers, sides = table[arrow.ROW_NUMBER].to_numpy(), self.columns.sides
        classes = self.plan.histogram.class_numbers(arrow.read_labels(table, str(self.columns.label)))
        made = self.remedy(Batch(*arrow.read_texts(table, self.columns), classes, numbers))

        sources = np.array([row.source for row in made], np.int64)
        table = arrow.without_internal(table)
        kept = [
            [row.sides[sides.index(name)] for row in made] if name in sides else table[name].take(sources)
            for name in table.column_names
        ]
        added = [numbers[sources], [row.edit for row in made]]
        added += [[row.weight for row in made]] * self.plan.adds_weights
        schema = rebalanced_schema(table.schema, self.columns, self.prefix, self.plan.adds_weights)
        return pa.table([*kept, *added], schema=schema)
