"""The little that a job asks of an engine."""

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
    """Tables in order. Nothing is computed before `tables`, or a method that holds the rows."""

    @abstractmethod
    def map(self, steps: Sequence[Step], rows: int | None = None, batch_rows: int = MODEL_BATCH_ROWS) -> Self:
        """`rows` spares few rows idle workers. `batch_rows` is for steps with a model, on CPUs."""

    @abstractmethod
    def map_batches(self, transform: Transform, batch_rows: int | None = None) -> Self:
        """For a transform whose result doesn't depend on its batches. They have at most `batch_rows`."""

    @abstractmethod
    def concat(self, others: Sequence[Self]) -> Self: ...

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]:
        """They come to this process, and none is empty."""

    @abstractmethod
    def materialize(self, progress: Progress = SILENT) -> Self:
        """Computed now and kept, on disk if need be, for many passes."""

    @abstractmethod
    def numbered(self) -> Self:
        """Each row with its `ROW_NUMBER`, the same in every pass."""

    @abstractmethod
    def sorted_by(self, columns: list[str]) -> Self:
        """Held, too."""

    @abstractmethod
    def gathered(self, function: Callable[..., Value]) -> Callable[[], Value]:
        """As `Engine.shared`, for what one worker makes of all the tables."""

    def apply(self, transform: Transform) -> Self:
        return self.map([Step.ready(transform)])

    def tallies(self, progress: Progress) -> Iterator[dict[str, Any]]:
        """The entries of a step that counts, each of which stands for its `rows`."""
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
        """Gives the number of workers, and each chunk's number once a worker has committed its result.

        With `first_rows`, which go by chunk, the steps get each row's `ROW_NUMBER`.
        """

    @abstractmethod
    def training_workers(self) -> int:
        """How many were asked for, or else how many there is room for."""

    @abstractmethod
    def train(self, job: "TrainingJob", workers: int, tell: Callable[[int, str], None]) -> None:
        """`tell` hears of the step that is reached, with a few words. It hears none at each start."""

    @abstractmethod
    def run_all(self, build: Callable[..., Callable[..., Value]], calls: Sequence[tuple]) -> Iterator[Value]:
        """Each worker builds a function for its device, and takes calls as it gets free."""

    @abstractmethod
    def spread(self, function: Callable[..., Value], calls: Iterable[tuple]) -> Iterator[Value]:
        """As `starmap`, for a function without a model."""

    @abstractmethod
    def shared(self, value: Value) -> Callable[[], Value]:
        """A way for transforms to fetch something large, without each carrying a copy."""

    @abstractmethod
    def require_visible(self, paths: Sequence[Path]) -> None:
        """Refuse paths that a worker can't see, before any model is loaded there."""


def shuffle_batch_rows(rows: int) -> int:
    """Each batch of a shuffle meets every part of its result. So there are few, yet enough to share."""
    return min(max(rows // 256, 1024), 2**17)


def is_ray_dataset(value: object) -> bool:
    return any(kind.__module__ == "ray.data.dataset" for kind in type(value).__mro__)
