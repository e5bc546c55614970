"""The first layer's attention on a CPU, without torch: the compiled kernel, and the table that it reads."""

import threading

import numpy as np

from lengthwise.core.arrays import Ints, positions_within
from lengthwise.networks.inputs import Sequences
from lengthwise.shortening.scoring import kernel
from lengthwise.shortening.scoring.tables import MAX_TABLE_BYTES, FirstLayer, centred
from lengthwise.shortening.scoring.vectors import LANES
from lengthwise.text.tokens import Scores

_TOKENS_PER_APPEND = 32 * kernel.ROWS  # their embeddings stay in a core's own cache


class FusedFirstLayer:
    """Computes the first layer's attention from a table that caches each token's queries and keys.

    A token's row is computed when it is first seen. A text's scores never depend on its batch.
    """

    def __init__(self, layer: FirstLayer) -> None:
        self.words = layer.words
        self.position_embeddings, self.position_variance = layer.position_embeddings, layer.position_variance
        self.positions, self.segments = layer.positions, layer.segments
        width = len(layer.projection)
        size = width // layer.heads
        filler = (0, -size % LANES)
        self.query_bias = np.pad(layer.query_bias.reshape(-1, size), [(0, 0), filler])
        by_head = layer.projection.reshape(width, 2, layer.heads, size).swapaxes(1, 2)
        projection = np.pad(by_head, [(0, 0)] * 3 + [filler]).reshape(width, -1)
        # A row has the queries and keys, and then the covariances.
        self.first_covariance = projection.shape[1]
        self.panels = kernel.in_panels(np.hstack([projection, layer.partners]))
        self.columns = self.panels.size // width
        self.max_cached_tokens = min(
            len(self.words), max(self.positions, MAX_TABLE_BYTES // (4 * self.columns))
        )
        self.lock = threading.Lock()
        self._reset_table()

    def __call__(self, sequences: Sequences) -> Scores:
        assert sequences.lengths.max(initial=0) <= self.positions  # the kernel checks no index
        with self.lock:
            rows = self._rows(sequences.ids)
            table, variance = self.table, self.variance
        if rows is None:
            halves = np.array_split(np.arange(len(sequences.lengths)), 2)
            return np.concatenate([self(sequences.take(half)) for half in halves])
        positions = positions_within(sequences.bounds)
        segments = np.minimum(sequences.types, self.segments - 1, dtype=np.int64)
        position_ids = segments * self.positions + positions
        covariances = rows * self.columns + self.first_covariance
        covariance = table.take(covariances + positions) + table.take(covariances + self.positions + segments)
        scales = 1 / np.sqrt(variance.take(rows) + self.position_variance.take(position_ids) + covariance)
        return kernel.column_sums(table, self.query_bias, sequences.bounds, rows, position_ids, scales)

    def _reset_table(self) -> None:
        """Start an empty table, whose first rows are those of the positions.

        It is a new array, since another thread may still be reading the old one.
        """
        self.table = kernel.aligned(
            len(self.position_embeddings) + self.max_cached_tokens + kernel.ROWS, self.columns
        )
        self.variance = np.empty(len(self.table), np.float32)
        self.row_of = np.full(len(self.words), -1, np.int64)
        self.filled = 0
        self._append(self.position_embeddings)

    def _append(self, embeddings: Scores) -> None:
        kernel.multiply(embeddings, self.panels, self.table[self.filled :])
        self.variance[self.filled :][: len(embeddings)] = np.square(embeddings).mean(1)
        self.filled += len(embeddings)

    def _rows(self, ids: Ints) -> Ints | None:
        """Return each token's row of the table, or None if even an empty table can't hold them all."""
        rows = self.row_of.take(ids)
        new = np.unique(ids[rows < 0])
        if not len(new):
            return rows
        if self.filled + len(new) > len(self.position_embeddings) + self.max_cached_tokens:
            if len(new := np.unique(ids)) > self.max_cached_tokens:
                return None
            self._reset_table()
        for start in range(0, len(new), _TOKENS_PER_APPEND):
            some, first = new[start : start + _TOKENS_PER_APPEND], self.filled
            self._append(centred(self.words[some]))
            self.row_of[some] = np.arange(first, self.filled)
        return self.row_of.take(ids)
