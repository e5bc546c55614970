"""The interface between a job and an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa

from lengthwise.actors import Step, Transform
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import SILENT, Progress
from lengthwise.corpus.reader import Corpus

if TYPE_CHECKING:
    from lengthwise.actors.fine_tuning.worker import TrainingJob

Value = TypeVar("Value")

# Both engines batch alike. The order of training rows depends on the second size.
MODEL_BATCH_ROWS, PLAIN_BATCH_ROWS, GPU_BATCH_ROWS = 256, 4096, 2048


class WorkerLost(LengthwiseError):
    """A worker died again and again, or its node is gone."""


class Rows(ABC):
    """A lazy, ordered sequence of tables.

    Nothing is computed until `tables` or a method that materialises the rows is called.
    """

    @abstractmethod
    def map(self, steps: Sequence[Step], rows: int | None = None, batch_rows: int = MODEL_BATCH_ROWS) -> Self:
        """Apply the steps to every batch.

        `rows` is the number of rows, if known, so that a small input starts no idle workers. `batch_rows` is
        the batch size for steps that run a model on CPUs.
        """

    @abstractmethod
    def map_batches(self, transform: Transform, batch_rows: int | None = None) -> Self:
        """Apply a transform to batches of at most `batch_rows`. Its result must not depend on batching."""

    @abstractmethod
    def concat(self, others: Sequence[Self]) -> Self: ...

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """Compute the tables and yield them in this process, skipping empty ones."""

    @abstractmethod
    def materialize(self, progress: Progress = SILENT) -> Self:
        """Compute the rows now and cache them, on disk if necessary, for repeated passes."""

    @abstractmethod
    def numbered(self) -> Self:
        """Add the column `ROW_NUMBER`, which is the same in every pass."""

    @abstractmethod
    def sorted_by(self, columns: list[str]) -> Self:
        """Sort the rows by these columns, and materialise the result."""

    @abstractmethod
    def gathered(self, function: Callable[..., Value]) -> Callable[[], Value]:
        """Call `function` on all the tables in one worker, and return a getter for its result, as
        `Engine.shared` does.
        """

    def apply(self, transform: Transform) -> Self:
        return self.map([Step.ready(transform)])

    def tallies(self, progress: Progress) -> Iterator[dict[str, Any]]:
        """Yield the rows of a counting step as dicts.

        Each stands for as many input rows as its `rows` says.
        """
        for table in self.tables():
            yield from table.to_pylist()
            progress.advance(sum(table["rows"].to_pylist()))


class Engine(ABC):
    def __init__(self, resources: EngineOptions) -> None:
        self.resources = resources

    @abstractmethod
    def read(self, corpus: Corpus) -> Rows: ...

    @abstractmethod
    def map_chunks(
        self,
        corpus: Corpus,
        numbers: Set[int],
        steps: Sequence[Step],
        first_rows: Sequence[int] | None,
        commit: Callable[[int, pa.Table], None],
    ) -> tuple[int, Iterator[int]]:
        """Run the steps on the chunks with these `numbers`, and call `commit` on each result.

        Return the number of workers, and an iterator over the numbers of the committed chunks. If
        `first_rows` gives the index of each chunk's first row, the steps also get the column `ROW_NUMBER`.
        """

    @abstractmethod
    def training_workers(self) -> int:
        """Return the number of training workers that was requested, or else the number that fits."""

    @abstractmethod
    def train(self, job: "TrainingJob", workers: int, tell: Callable[[int, str], None]) -> None:
        """Run a training job.

        `tell(step, message)` reports progress, with an empty message at each start or restart.
        """

    @abstractmethod
    def run_all(self, build: Callable[..., Callable[..., Value]], calls: Sequence[tuple]) -> Iterator[Value]:
        """Run the calls on workers that each `build` the function once for their device.

        Results may come in any order.
        """

    @abstractmethod
    def spread(self, function: Callable[..., Value], calls: Iterable[tuple]) -> Iterator[Value]:
        """Run a function that needs no model on the workers, like `itertools.starmap`."""

    @abstractmethod
    def shared(self, value: Value) -> Callable[[], Value]:
        """Store a large value once, and return a getter that transforms can hold instead of a copy."""

    @abstractmethod
    def require_visible(self, paths: Sequence[Path]) -> None:
        """Refuse paths that a worker can't see, before any model is loaded there."""


def shuffle_batch_rows(rows: int) -> int:
    """Return the batch size for a shuffle.

    Every window of the result reads from every batch, so batches should be few, but enough to keep the
    workers busy.
    """
    return min(max(rows // 256, 1024), 2**17)


def is_ray_dataset(value: object) -> bool:
    return any(kind.__module__ == "ray.data.dataset" for kind in type(value).__mro__)
