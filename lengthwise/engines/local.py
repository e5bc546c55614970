"""The local engine: a loop in this process."""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from lengthwise.actors import Step, Transform, chained
from lengthwise.actors.arrow import with_row_numbers
from lengthwise.core.prefetch import in_background
from lengthwise.core.progress import SILENT, Progress
from lengthwise.corpus.reader import Corpus
from lengthwise.engines.base import (
    GPU_BATCH_ROWS,
    MODEL_BATCH_ROWS,
    PLAIN_BATCH_ROWS,
    Engine,
    Rows,
    Value,
)
from lengthwise.engines.gpu_sharing import map_in_threads
from lengthwise.engines.machine import training_threads, usable_cores
from lengthwise.networks.devices import means_cpu, pick_device

if TYPE_CHECKING:
    from lengthwise.actors.fine_tuning.worker import TrainingJob


@dataclass(frozen=True)
class LocalRows(Rows):
    source: Callable[[], Iterable[pa.Table]]
    device: str | None

    def map(
        self, steps: Sequence[Step], rows: int | None = None, batch_rows: int = MODEL_BATCH_ROWS
    ) -> "LocalRows":
        if _uses_gpu(steps, self.device):
            batch_rows = GPU_BATCH_ROWS
        elif not any(step.runs_model for step in steps):
            batch_rows = PLAIN_BATCH_ROWS

        def results() -> Iterator[pa.Table]:
            return (table for _, table in _mapped(steps, self.device, enumerate(self.batches(batch_rows))))

        return self._of(results)

    def map_batches(self, transform: Transform, batch_rows: int | None = None) -> "LocalRows":
        return self._of(lambda: map(transform, self.batches(batch_rows) if batch_rows else self.tables()))

    def concat(self, others: Sequence["LocalRows"]) -> "LocalRows":
        return self._of(lambda: chain.from_iterable(rows.tables() for rows in (self, *others)))

    def tables(self) -> Iterator[pa.Table]:
        return filter(len, self.source())

    def batches(self, size: int) -> Iterator[pa.Table]:
        waiting: list[pa.Table] = []
        for table in self.tables():
            waiting.append(table)
            while sum(map(len, waiting)) >= size:
                joined = pa.concat_tables(waiting)
                yield joined[:size]
                waiting = [joined[size:]]
        if sum(map(len, waiting)):
            yield pa.concat_tables(waiting)

    def materialize(self, progress: Progress = SILENT) -> "LocalRows":
        """Cache the rows in an anonymous temporary file, which disappears even if the process is killed."""
        file, sizes = tempfile.TemporaryFile(), []  # noqa: SIM115
        for table in self.tables():
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            sizes.append(file.tell())
            progress.advance(len(table))
        file.flush()
        with file:
            whole = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if sizes else b"")
        starts = [0, *sizes][:-1]
        return self._of(lambda: (pa.ipc.open_stream(whole[start:]).read_all() for start in starts))

    def numbered(self) -> "LocalRows":
        def with_numbers() -> Iterator[pa.Table]:
            first = 0
            for table in self.tables():
                yield with_row_numbers(table, first)
                first += len(table)

        return self._of(with_numbers)

    def sorted_by(self, columns: list[str]) -> "LocalRows":
        whole = pa.concat_tables(self.tables()).sort_by([(name, "ascending") for name in columns])
        return self._of(lambda: [whole]).materialize()

    def gathered(self, function: Callable[..., Value]) -> Callable[[], Value]:
        value = function(*self.tables())
        return lambda: value

    def _of(self, source: Callable[[], Iterable[pa.Table]]) -> "LocalRows":
        return LocalRows(source, self.device)


class LocalEngine(Engine):
    @property
    def device(self) -> str | None:
        """Return "cpu" if GPUs are turned off, or else None, which lets torch choose."""
        return "cpu" if self.resources.gpus_per_worker == 0 else None

    def read(self, corpus: Corpus) -> LocalRows:
        readers = corpus.readings
        return LocalRows(lambda: (table for reader in readers for table in reader.tables()), self.device)

    def map_chunks(
        self,
        corpus: Corpus,
        numbers: Set[int],
        steps: Sequence[Step],
        first_rows: Sequence[int] | None,
        commit: Callable[[int, pa.Table], None],
    ) -> tuple[int, Iterator[int]]:
        def chunks() -> Iterator[tuple[int, pa.Table]]:
            for reader in corpus.readings:
                if numbers.isdisjoint(reader.numbers):
                    continue
                for number, table in reader.chunks():
                    if number in numbers:
                        yield number, with_row_numbers(table, first_rows[number]) if first_rows else table

        def committed() -> Iterator[int]:
            for number, table in _mapped(steps, self.device, in_background(chunks())):
                commit(number, table)
                yield number

        return 1, committed()

    def training_workers(self) -> int:
        return 1

    def train(self, job: "TrainingJob", workers: int, tell: Callable[[int, str], None]) -> None:
        from lengthwise.actors.fine_tuning.worker import TrainingWorker

        with _borrowed_torch(self.device):
            TrainingWorker(job, pick_device(self.device), tell).run()

    def run_all(self, build: Callable[..., Callable[..., Value]], calls: Sequence[tuple]) -> Iterator[Value]:
        with _borrowed_torch(self.device):
            yield from starmap(build(self.device), calls)

    def spread(self, function: Callable[..., Value], calls: Iterable[tuple]) -> Iterator[Value]:
        return starmap(function, calls)

    def shared(self, value: Value) -> Callable[[], Value]:
        return lambda: value

    def require_visible(self, paths: Sequence[Path]) -> None:
        """Do nothing, since this process is the only worker."""


def _uses_gpu(steps: Sequence[Step], device: str | None) -> bool:
    return any(step.runs_model for step in steps) and not means_cpu(device)


def _mapped(
    steps: Sequence[Step], device: str | None, tables: Iterable[tuple[int, pa.Table]]
) -> Iterator[tuple[int, pa.Table]]:
    """Return each numbered table's result, in order."""
    if _uses_gpu(steps, device):
        return map_in_threads(steps, device, tables)
    transform = chained(steps, device)
    return ((number, transform(table)) for number, table in tables)


@contextmanager
def _borrowed_torch(device_name: str | None) -> Iterator[None]:
    """Set torch up for training, and afterwards restore the caller's thread count, random state and gradient
    mode.
    """
    import torch

    device = pick_device(device_name)
    gpus = [device] if device.type == "cuda" else []  # a card that isn't in use may not be usable
    threads = torch.get_num_threads()
    torch.set_num_threads(training_threads(usable_cores()))
    try:
        with torch.random.fork_rng(gpus), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
