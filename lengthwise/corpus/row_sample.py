"""Random rows that are set aside during the scan, so that a compressed file isn't unpacked again for them."""

import heapq
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa


class SampledRow(NamedTuple):
    key: float  # random. The rows with the highest keys are a random sample, of one file or of several.
    number: int  # in its file
    records: Any  # a batch of only this row


class RowSample:
    def __init__(self, size: int, seed: int) -> None:
        self.size, self.rows = size, list[SampledRow]()  # a heap
        self._random, self._seen = np.random.default_rng(seed), 0

    def add(self, records: list[Any] | pa.Table) -> None:
        keys = self._random.random(len(records))
        lowest = self.rows[0].key if len(self.rows) == self.size else -1
        highest = np.argsort(-keys)[: self.size]
        for at in highest[keys[highest] > lowest].tolist():
            alone = [records[at]] if isinstance(records, list) else records.take([at])
            push = heapq.heappushpop if len(self.rows) == self.size else heapq.heappush
            push(self.rows, SampledRow(keys[at], self._seen + at, alone))
        self._seen += len(records)
