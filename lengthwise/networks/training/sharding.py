"""Sharding batches. Workers take turns to read a window of rows, and send each other their shards of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from torch import distributed

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.networks.training.examples import Examples

Item = TypeVar("Item")


@dataclass(frozen=True)
class BatchInfo:
    """One worker's rows of a batch, and statistics of the whole batch."""

    rows: Ints
    is_idle: bool  # the worker has no row, and repeats another's to take part in averaging gradients
    longest: int
    tokens: int
    targets: int


@dataclass(frozen=True)
class Shard:
    """One worker's rows of a window, batch after batch."""

    examples: Examples
    bounds: Ints
    figures: Ints  # each whole batch's rows, longest row, tokens and targets
    rank: int

    def batches(self) -> Iterator[BatchInfo]:
        for number, (rows, *figures) in enumerate(self.figures.tolist()):
            yield BatchInfo(np.arange(*self.bounds[number : number + 2]), rows <= self.rank, *figures)


def shards_of(
    window: Examples, batches: list[Ints], targets: Callable[[Examples, Ints], int], workers: int
) -> list[Shard]:
    lengths = window.sequences.lengths
    figures = np.array([(len(b), lengths[b].max(), lengths[b].sum(), targets(window, b)) for b in batches])

    def shard(rank: int) -> Shard:
        parts = [batch[rank::workers] if rank < len(batch) else batch[:1] for batch in batches]
        return Shard(window.take(np.concatenate(parts)), bounds_of([*map(len, parts)]), figures, rank)

    return list(map(shard, range(workers)))


def scatter(own_windows: Iterable[list[Item]], rank: int, workers: int) -> Iterator[Item]:
    """Yield this worker's shard of every window, in order.

    `own_windows` has a list of shards, one for each worker, for every window that this worker reads: with n
    workers, every nth, starting at its rank.
    """
    if workers == 1:
        yield from (shards[0] for shards in own_windows)
        return
    remaining = iter(own_windows)
    while True:
        shards: list[Any] = next(remaining, [None] * workers)  # all prepare theirs at the same time
        for sender in range(workers):
            received: list[Any] = [None]
            distributed.scatter_object_list(received, shards if sender == rank else None, src=sender)
            if received[0] is None:
                return
            yield received[0]
