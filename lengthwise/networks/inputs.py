"""Building model inputs from flat token ids: special tokens, truncation and windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of, positions_within
from lengthwise.networks.tokenizer import Template

# A CPU is fastest on a batch that fits its cache; a GPU needs far more tokens to be busy.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 65536


@dataclass(frozen=True)
class Sequences:
    """Model inputs, flat, special tokens included."""

    bounds: Ints
    ids: Ints
    types: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @classmethod
    def join(cls, parts: Sequence["Sequences"]) -> "Sequences":
        lengths, ids, types = zip(*((part.lengths, part.ids, part.types) for part in parts), strict=True)
        return cls(bounds_of(np.concatenate(lengths)), np.concatenate(ids), np.concatenate(types))

    def take(self, chosen: Ints) -> "Sequences":
        lengths = self.lengths[chosen]
        bounds = bounds_of(lengths)
        indices = np.repeat(self.bounds[chosen], lengths) + positions_within(bounds)
        return Sequences(bounds, self.ids[indices], self.types[indices])

    def layout(self, chosen: Ints, width: int = 0) -> tuple[Mask, Ints]:
        """Return the chosen sequences' padding mask, and the index in `ids` of each unmasked token."""
        lengths = self.bounds[chosen + 1] - self.bounds[chosen]
        columns = np.arange(width or lengths.max())
        mask = columns < lengths[:, None]
        return mask, (self.bounds[chosen, None] + columns)[mask]

    def padded(self, chosen: Ints, pad_id: int, width: int = 0) -> tuple[Ints, Ints, Mask, Ints]:
        """Return the ids and types of the chosen sequences, and their `layout`."""
        mask, indices = self.layout(chosen, width)
        ids, types = np.full(mask.shape, pad_id, np.int64), np.zeros(mask.shape, np.int64)
        ids[mask], types[mask] = self.ids[indices], self.types[indices]
        return ids, types, mask, indices


def frame(ids: Ints, starts: Ints, lengths: Ints, template: Template) -> tuple[Sequences, Ints, Ints]:
    """Add special tokens around `ids[starts[i, side]:][:lengths[i, side]]` to make sequence i.

    `side` is 0 for a text and 1 for its pair. Also return each text token's index in `ids`, and its index in
    the result.
    """
    bounds = bounds_of(lengths.sum(axis=1) + template.size)
    framed, types = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.int8)
    cursor = bounds[:-1].copy()
    origins, indices = [], []
    for side, specials in enumerate(template.special_ids):
        for token, kind in zip(specials, template.special_types[side], strict=True):
            framed[cursor], types[cursor] = token, kind
            cursor += 1
        if side < lengths.shape[1]:
            within = positions_within(bounds_of(lengths[:, side]))
            origins.append(np.repeat(starts[:, side], lengths[:, side]) + within)
            indices.append(np.repeat(cursor, lengths[:, side]) + within)
            framed[indices[-1]], types[indices[-1]] = ids[origins[-1]], template.side_types[side]
            cursor += lengths[:, side]
    return Sequences(bounds, framed, types), np.concatenate(origins), np.concatenate(indices)


def windows(bounds: Ints, texts_per_row: int, room: int) -> tuple[Ints, Ints]:
    """Return the starts and lengths of the fewest equal windows that hold every token once.

    Even windows keep scores comparable, since a short last one would share its attention among few
    tokens. Each window of a pair has the same share of both sides.
    """
    lengths = np.diff(bounds).reshape(-1, texts_per_row)
    totals = lengths.sum(axis=1)
    # Rounding can give a pair's window one token more than its share.
    counts = np.where(totals <= room, totals > 0, -(-totals // (room - texts_per_row + 1)))
    number, window_count = positions_within(bounds_of(counts))[:, None], np.repeat(counts, counts)[:, None]
    whole = np.repeat(lengths, counts, axis=0)
    first, last = whole * number // window_count, whole * (number + 1) // window_count
    return np.repeat(bounds[:-1].reshape(-1, texts_per_row), counts, axis=0) + first, last - first


def truncated_lengths(bounds: Ints, texts_per_row: int, room: int) -> Ints:
    """Return each text's length after its row is truncated to `room` tokens.

    Of a pair, the longer text is cut first.
    """
    lengths = np.diff(bounds).reshape(-1, texts_per_row)
    if texts_per_row == 1:
        return np.minimum(lengths, room)
    first, second = lengths.T
    fair_share = np.where(first > second, room - room // 2, room // 2)
    kept = np.minimum(first, np.maximum(fair_share, room - second))
    return np.stack([kept, np.minimum(second, room - kept)], axis=1)
