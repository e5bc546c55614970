"""Keeping the best share of all rows. Each row is scored once, and only the scores come together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lengthwise.actors.arrow import ROW_NUMBER
from lengthwise.actors.filtering import IS_DROPPED, RANK, best_share, marked, ranks_of
from lengthwise.core.arrays import Mask, bounds_of
from lengthwise.corpus.parts import Parts
from lengthwise.engines.base import Engine, Rows


@dataclass
class BestShare:
    """The share of the rows to keep, by their column `RANK`."""

    share: float
    counted_columns: Sequence[str]
    totals: Callable[[pa.Table], dict[str, float]]  # of those columns, once `IS_DROPPED` is known
    lowest_rank: float | None = None  # that was kept

    def dropped(self, ranks: np.ndarray) -> Mask:
        is_kept = best_share(ranks, self.share)
        lowest = ranks.min(where=is_kept & np.isfinite(ranks), initial=np.inf)
        self.lowest_rank = float(lowest) if np.isfinite(lowest) else None
        return ~is_kept

    def of_parts(self, parts: Parts) -> dict[int, Mask]:
        """Return each part's dropped rows, and correct its totals."""
        numbers = sorted(parts.committed())
        ranks = [ranks_of(table) for table in parts.tables(numbers, [RANK, IS_DROPPED])]
        ends = bounds_of(list(map(len, ranks)))[1:-1]
        joined = np.concatenate([np.zeros(0), *ranks])
        del ranks
        masks = dict(zip(numbers, np.split(self.dropped(joined), ends), strict=False))
        for number, table in zip(numbers, parts.tables(numbers, self.counted_columns), strict=True):
            mask = masks[number]
            parts.totals_by_part[number] |= self.totals(marked(table, mask)) | {"rows": int((~mask).sum())}
        return masks

    def of_rows(self, rows: Rows, engine: Engine) -> Rows:
        """Return the rows with `IS_DROPPED`. They are computed now, and held by the engine."""
        rows = rows.map_batches(_unnumbered).materialize().numbered()
        ranks = np.concatenate([np.zeros(0), *map(ranks_of, rows.map_batches(_ranks).tables())])
        return rows.map_batches(partial(_marked_by_number, engine.shared(self.dropped(ranks))))


def _unnumbered(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if name != ROW_NUMBER])


def _ranks(table: pa.Table) -> pa.Table:
    return table.select([name for name in (RANK, IS_DROPPED) if name in table.column_names])


def _marked_by_number(is_dropped: Callable[[], Mask], table: pa.Table) -> pa.Table:
    return marked(table, is_dropped()[table[ROW_NUMBER].to_numpy()])
