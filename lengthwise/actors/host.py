"""The actor that runs a pool's stages."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property

import pyarrow as pa

from lengthwise.actors.arrow import Stage
from lengthwise.actors.process import limit_threads, loading_for_good


class Host:
    def __init__(self, builders: Sequence[Callable[[], Stage]], threads: int | None) -> None:
        """Without `threads`, it runs in tasks, whose process is not its own."""
        if threads is not None:
            limit_threads(threads)
        self.builders, self.owns_process = builders, threads is not None

    # Built at the first batch: Ray would restart, for ever, an actor whose constructor fails.
    @cached_property
    def stages(self) -> list[Stage]:
        with loading_for_good() if self.owns_process else nullcontext():
            return [build() for build in self.builders]

    def __call__(self, table: pa.Table) -> pa.Table:
        for stage in self.stages:
            table = stage(table)
        return table


def run_task(stage: Stage, table: pa.Table) -> pa.Table:
    limit_threads(1)
    return stage(table)
