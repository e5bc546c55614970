"""A network's inputs as columns of a table."""

import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.arrays import bounds_of
from lengthwise.networks.inputs import Sequences

CUT = arrow.INTERNAL + "cut"  # marks the rows that were too long to be read in full

_INPUTS, _TYPES = arrow.INTERNAL + "inputs", arrow.INTERNAL + "types"


def with_sequences(table: pa.Table, sequences: Sequences) -> pa.Table:
    table = arrow.without_internal(table).append_column(_INPUTS, arrow.lists(sequences.bounds, sequences.ids))
    return table.append_column(_TYPES, arrow.lists(sequences.bounds, sequences.types))


def stored_sequences(table: pa.Table) -> Sequences:
    bounds = bounds_of(arrow.list_lengths(table[_INPUTS]))
    return Sequences(bounds, arrow.flat(table[_INPUTS]), arrow.flat(table[_TYPES]))


def for_learning(table: pa.Table) -> pa.Table:
    """Keep the columns that a network learns from, and those that order the rows."""
    return table.select(["part", "key", "label", "weight", _INPUTS, _TYPES])
