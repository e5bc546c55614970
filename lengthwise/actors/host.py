"""The actor that runs a pool's stages."""

from collections.abc import Callable, Sequence
from functools import cached_property

import pyarrow as pa

from lengthwise.actors.arrow import Stage
from lengthwise.actors.process import limit_threads


class Host:
    def __init__(self, builders: Sequence[Callable[[], Stage]], threads: int | None) -> None:
        if threads is not None:
            limit_threads(threads)
        self.builders = builders

    # Built at the first batch: Ray would restart, for ever, an actor whose constructor fails.
    @cached_property
    def stages(self) -> list[Stage]:
        return [build() for build in self.builders]

    def __call__(self, table: pa.Table) -> pa.Table:
        for stage in self.stages:
            table = stage(table)
        return table


def run_task(stage: Stage, table: pa.Table) -> pa.Table:
    limit_threads(1)
    return stage(table)
