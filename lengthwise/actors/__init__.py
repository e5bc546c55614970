"""The steps: each loads its model once and maps an Arrow table to an Arrow table, on any engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa

Transform = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class Step:
    """A stage to be built wherever an engine runs it. One with a model is built for a `device`."""

    build: Callable[..., Transform]
    has_model: bool = False

    @classmethod
    def ready(cls, stage: Transform) -> "Step":
        """For a stage that has nothing to load."""
        return cls(partial(partial, stage))

    def built(self, device: str | None = None) -> Transform:
        return self.build(device=device) if self.has_model else self.build()


def chained(steps: Sequence[Step], device: str | None) -> Transform:
    return partial(reduce, lambda table, stage: stage(table), [step.built(device) for step in steps])
