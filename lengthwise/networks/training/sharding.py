"""Workers take turns to read a window of rows, and deal each other their shares of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from torch import distributed

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.networks.training.examples import Examples

Hand = TypeVar("Hand")


@dataclass(frozen=True)
class BatchInfo:
    """A worker's rows of it, and figures of the whole."""

    rows: Ints
    is_idle: bool  # its one row is then another's, since it must still take part in averaging gradients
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

    def share(rank: int) -> Shard:
        parts = [batch[rank::workers] if rank < len(batch) else batch[:1] for batch in batches]
        return Shard(window.take(np.concatenate(parts)), bounds_of([*map(len, parts)]), figures, rank)

    return list(map(share, range(workers)))


def scatter(deals: Iterable[list[Hand]], rank: int, workers: int) -> Iterator[Hand]:
    """This worker's hand of every deal. `deals` are its own: of n workers, every nth from its rank on."""
    if workers == 1:
        yield from (hands[0] for hands in deals)
        return
    to_deal = iter(deals)
    while True:
        hands: list[Any] = next(to_deal, [None] * workers)  # all prepare theirs at the same time
        for dealer in range(workers):
            received: list[Any] = [None]
            distributed.scatter_object_list(received, hands if dealer == rank else None, src=dealer)
            if received[0] is None:
                return
            yield received[0]
