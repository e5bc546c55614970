"""Encoding rows for a network. Rows that exceed its limit are truncated or split into windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of, positions_within
from lengthwise.networks.inputs import Sequences, frame, truncated_lengths
from lengthwise.networks.settings import LongText
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.tokens import interleave

MAX_WINDOWS = 16  # of a row. Those of a longer one are spread over it, with gaps between them.


@dataclass(frozen=True)
class EncodedRows(Sequences):
    cut: Mask  # the rows that were too long to be read in full
    windows: Ints  # how many sequences each row has

    def pooled(self, outputs: np.ndarray) -> np.ndarray:
        """Return each row the mean of its windows' outputs."""
        if len(outputs) == len(self.windows):
            return outputs
        sums = np.add.reduceat(outputs, bounds_of(self.windows)[:-1])
        return sums / self.windows[:, None].astype(outputs.dtype)

    @property
    def row_tokens(self) -> Ints:
        return np.diff(self.bounds[bounds_of(self.windows)])


@dataclass(frozen=True)
class RowEncoder:
    tokenizer: Tokenizer
    max_length: int
    long_text: LongText = "head"

    def room(self, texts_per_row: int) -> int:
        """Return how many of a row's tokens fit beside the special tokens."""
        return min(self.max_length, self.tokenizer.limit) - self.tokenizer.template(texts_per_row).size

    def texts(self, texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> EncodedRows:
        return self.tokens(
            *self.tokenizer.encode(interleave(texts, pairs)), texts_per_row=1 if pairs is None else 2
        )

    def tokens(self, bounds: Ints, ids: Ints, texts_per_row: int) -> EncodedRows:
        """Frame texts that are tokenised already. Text t has `ids[bounds[t]:bounds[t + 1]]`."""
        windows, indices, lengths = self._token_indices(bounds, texts_per_row)
        starts = bounds_of(lengths.reshape(-1))[:-1].reshape(-1, texts_per_row)
        framed = frame(ids[indices], starts, lengths, self.tokenizer.template(texts_per_row))[0]
        unread = bounds_of(~self._flags(indices, bounds))[bounds[::texts_per_row]]
        return EncodedRows(framed.bounds, framed.ids, framed.types, np.diff(unread) > 0, windows)

    def is_read(self, bounds: Ints, texts_per_row: int) -> Mask:
        """Mark the tokens that reach the network."""
        return self._flags(self._token_indices(bounds, texts_per_row)[1], bounds)

    @staticmethod
    def _flags(indices: Ints, bounds: Ints) -> Mask:
        flags = np.zeros(bounds[-1], bool)
        flags[indices] = True
        return flags

    def _token_indices(self, bounds: Ints, texts_per_row: int) -> tuple[Ints, Ints, Ints]:
        """Return each row's number of windows, the index of every token in them, and each window's text
        lengths.
        """
        whole, starts = np.diff(bounds).reshape(-1, texts_per_row), bounds[:-1].reshape(-1, texts_per_row)
        lengths = truncated_lengths(bounds, texts_per_row, self.room(texts_per_row))
        windows = np.ones(len(whole), np.int64)
        if self.long_text == "all":
            # A text that fits is in every window. A longer one is divided evenly among them.
            needed = -(-whole // np.maximum(lengths, 1))
            windows = needed.max(axis=1).clip(1, MAX_WINDOWS)
            lengths = np.minimum(lengths, -(-whole // np.maximum(needed, 1)))
            whole, starts, lengths = (
                np.repeat(values, windows, axis=0) for values in (whole, starts, lengths)
            )
            number, last = (
                positions_within(bounds_of(windows)),
                np.repeat(np.maximum(windows - 1, 1), windows),
            )
            starts = starts + (whole - lengths) * number[:, None] // last[:, None]
        flat_lengths = lengths.reshape(-1)
        within = positions_within(bounds_of(flat_lengths))
        indices = np.repeat(starts.reshape(-1), flat_lengths) + within
        if self.long_text == "head-tail":  # a quarter of the room goes to the start, and the rest to the end
            in_tail = within >= np.repeat(flat_lengths // 4, flat_lengths)
            indices += np.where(in_tail, np.repeat((whole - lengths).reshape(-1), flat_lengths), 0)
        return windows, indices, lengths
