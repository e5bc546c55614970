"""What runs in Ray's worker processes, around the steps."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray

from lengthwise.actors import Step, Transform, chained
from lengthwise.actors.arrow import with_row_numbers

if TYPE_CHECKING:
    from lengthwise.corpus.reader import ChunkReader


def limit_threads(threads: int) -> None:
    """Limit the threads of torch and the tokenizer.

    By default, each would start one per core in every actor.
    """
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)


@contextmanager
def loading_for_good() -> Iterator[None]:
    """Pause garbage collection while loading objects that last as long as the process.

    Scanning them would cost seconds.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def assigned_device() -> str | None:
    """Return the CPU unless Ray gave this worker a GPU, since on a GPU node every worker sees all of them.

    With a GPU the choice is left to torch, as a cluster's GPUs may be logical only.
    """
    return None if ray.get_gpu_ids() else "cpu"


class Caller:
    """An actor that builds a function for its device, and calls it."""

    def __init__(self, build: Callable[[str | None], Callable[..., Any]], threads: int) -> None:
        limit_threads(threads)
        self.build = build

    # Built at the first call: Ray would restart, for ever, an actor whose constructor fails.
    @cached_property
    def function(self) -> Callable[..., Any]:
        with loading_for_good():
            return self.build(assigned_device())

    def call(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class StepActor(Caller):
    def __init__(self, steps: Sequence[Step], threads: int) -> None:
        super().__init__(lambda device: chained(steps, device), threads)

    def __call__(self, table: pa.Table) -> pa.Table:
        return self.call(table)


class MapWorker(Caller):
    """An actor that runs an `OnChunk` function and commits each chunk's result."""

    def commit(self, chunk: "ChunkReader | pa.Table") -> int:
        (packed,) = [chunk] if isinstance(chunk, pa.Table) else packed_chunks(chunk, {*chunk.numbers})
        return self.call(packed)["chunk"][0].as_py()


def run_task(steps: Sequence[Step], table: pa.Table) -> pa.Table:
    limit_threads(1)
    return chained(steps, "cpu")(table)


class OnChunk:
    """Runs steps on a packed chunk. In the last pool it commits the result, and passes on its number."""

    def __init__(
        self,
        steps: Sequence[Step],
        first_rows: Sequence[int] | None,
        commit: Callable[[int, pa.Table], None] | None,
        device: str | None,
    ) -> None:
        self.transform: Transform = chained(steps, device)
        self.first_rows, self.commit = first_rows, commit

    def __call__(self, packed: pa.Table) -> pa.Table:
        number, table = (
            packed["chunk"][0].as_py(),
            pa.ipc.open_stream(packed["rows"][0].as_buffer()).read_all(),
        )
        table = self.transform(with_row_numbers(table, self.first_rows[number]) if self.first_rows else table)
        if self.commit is None:
            return pack(number, table)
        self.commit(number, table)
        return pa.table({"chunk": [number]})


def packed_chunks(reading: "ChunkReader", numbers: Set[int]) -> Iterator[pa.Table]:
    return (pack(number, table) for number, table in reading.chunks() if number in numbers)


def pack(number: int, table: pa.Table) -> pa.Table:
    """Serialise a chunk into one row, so that Ray Data can't split it, merge it or change its types."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.table({"chunk": [number], "rows": pa.array([sink.getvalue().to_pybytes()], pa.large_binary())})
