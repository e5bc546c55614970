"""A step drops rows by marking them, so that they can be counted before they go."""

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors.arrow import INTERNAL

IS_DROPPED = INTERNAL + "is_dropped"


def without_dropped(table: pa.Table) -> pa.Table:
    return table.filter(pc.invert(table[IS_DROPPED])) if IS_DROPPED in table.column_names else table
