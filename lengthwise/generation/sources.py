"""Filling out classes: how many rows each one wants, and a different prompt for every attempt."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import UNEVEN
from lengthwise.generation.spec import Request

_BORROWED_SHARE = 1 / 3


@dataclass(frozen=True)
class Source:
    """A real row that texts are written from."""

    number: int
    label: str
    fold: int
    keywords: list[str]


def rows_wanted(
    sizes: Mapping[str, int], named: Sequence[str], fill_to: int | None, per_row: float
) -> dict[str, int]:
    """Return the number of rows to add, for each class that gains any."""
    largest = max(sizes.values())
    chosen = named or [label for label, size in sizes.items() if fill_to or UNEVEN * size < largest]
    wanted = {
        label: min((fill_to or largest) - sizes[label], round(per_row * sizes[label])) for label in chosen
    }
    return {label: rows for label, rows in wanted.items() if rows > 0}


def attempts(sources: Sequence[Source], label: str, seed: int) -> Iterator[tuple[Source, Request]]:
    """Yield requests endlessly, from each of one class's sources in turn.

    `label` is spelled as the generator knows it. A prompt swaps some of its keywords for another row's. That
    row is from the same fold, so that the model which checks the text's label has seen neither.
    """
    ordered = sorted(sources, key=lambda source: stable_hash(seed, source.number))
    by_fold = defaultdict(list)
    for source in ordered:
        by_fold[source.fold].append(source)
    for turn in count():
        for source in ordered:
            row_seed = stable_hash(seed, source.number, turn)
            draw, others = np.random.default_rng(row_seed), by_fold[source.fold]
            keywords, lent = (
                [row.keywords[at] for at in draw.permutation(len(row.keywords))]
                for row in (source, others[draw.integers(len(others))])
            )
            swapped = round(_BORROWED_SHARE * len(keywords))
            kept = keywords[swapped:]
            borrowed = [word for word in lent if word not in kept][:swapped]
            yield source, Request(label, kept + borrowed, row_seed)
