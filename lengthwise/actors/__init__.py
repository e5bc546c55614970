"""The work that an engine runs. A step loads its model once, and maps an Arrow table to an Arrow table.

- `arrow`, `encoding`: texts, tokens and a network's inputs as columns of a table
- `labelled_rows`: the columns that rows have while a model is trained or evaluated on them
- `filtering`: dropping rows, and counting them
- `fine_tuning/`: a training worker
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce

import numpy as np
import pyarrow as pa

from lengthwise.networks.inputs import Sequences

Transform = Callable[[pa.Table], pa.Table]
Forward = Callable[[Sequences], np.ndarray]  # a network's output, with a row for each sequence


@dataclass(frozen=True)
class Step:
    """A recipe for a transform, which an engine builds in the process that runs it.

    A step with a model is built for a `device`.

    A step may name its `networks` instead, each with a function that loads it on a device. It is then built
    with a `Forward` for each, which an engine may serve from another process, such as a GPU's.
    """

    build: Callable[..., Transform]
    has_model: bool = False
    networks: Mapping[str, Callable[[str | None], Forward]] = field(default_factory=dict)

    @classmethod
    def ready(cls, transform: Transform) -> "Step":
        """Wrap a transform that has nothing to load as a step."""
        return cls(partial(partial, transform))

    @property
    def runs_model(self) -> bool:
        return self.has_model or bool(self.networks)

    def with_networks(self, forwards: Mapping[str, Forward]) -> "Step":
        """Return the CPU part of this step, which calls `forwards` instead of loading its networks."""
        return Step(partial(self.build, networks=forwards))

    def built(self, device: str | None = None) -> Transform:
        if self.networks:
            return self.build(networks={name: lazily(load, device) for name, load in self.networks.items()})
        return self.build(device=device) if self.has_model else self.build()


def lazily(load: Callable[[str | None], Forward], device: str | None) -> Forward:
    """Load a network at its first call, since a cascade may never reach it."""
    loaded = cache(partial(load, device))
    return lambda sequences: loaded()(sequences)


def chained(steps: Sequence[Step], device: str | None) -> Transform:
    """Build the steps, and return one transform that applies them in order."""
    return partial(reduce, lambda table, transform: transform(table), [step.built(device) for step in steps])
