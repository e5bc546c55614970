"""A step drops rows by marking them, so that they can be counted, or written elsewhere, before they go."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors.arrow import INTERNAL
from lengthwise.core.arrays import Mask

IS_DROPPED = INTERNAL + "is_dropped"
RANK = INTERNAL + "rank"  # a float; the rows with the highest are the best


def without_dropped(table: pa.Table) -> pa.Table:
    return table.filter(pc.invert(table[IS_DROPPED])) if IS_DROPPED in table.column_names else table


def marked(table: pa.Table, is_dropped: Mask) -> pa.Table:
    others = [name for name in table.column_names if name != IS_DROPPED]
    return table.select(others).append_column(IS_DROPPED, pa.array(is_dropped))


def ranks_of(table: pa.Table) -> np.ndarray:
    """Return the rows' ranks, with NaN for those that are dropped already."""
    ranks = table[RANK].to_numpy()
    return (
        np.where(table[IS_DROPPED].to_numpy(), np.nan, ranks)
        if IS_DROPPED in table.column_names
        else ranks.copy()
    )


def best_share(ranks: np.ndarray, share: float) -> Mask:
    """Mark that share of all rows, to the nearest row: the highest ranks, and of equal ones the first."""
    wanted = min(int(share * len(ranks) + 0.5), int((~np.isnan(ranks)).sum()))
    if not wanted:
        return np.zeros(len(ranks), bool)
    negated = -ranks
    negated.partition(wanted - 1)  # NaN goes last
    is_kept = ranks > (lowest := -negated[wanted - 1])
    is_kept[np.flatnonzero(ranks == lowest)[: wanted - is_kept.sum()]] = True
    return is_kept
