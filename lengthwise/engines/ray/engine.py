"""Running a job's steps on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.util import ActorPool
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lengthwise.actors import Step
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri
from lengthwise.core.prefetch import prefetched
from lengthwise.corpus.reader import ChunkReader, Corpus
from lengthwise.engines.base import Engine, Value
from lengthwise.engines.machine import training_threads
from lengthwise.engines.ray.errors import RETRIES, plain_errors
from lengthwise.engines.ray.pools import Cluster, Pool, assign_pools, size_pools
from lengthwise.engines.ray.start import load_ray_data
from lengthwise.engines.ray.workers import Caller, MapWorker, OnChunk, packed_chunks

if TYPE_CHECKING:
    from lengthwise.actors.fine_tuning.worker import TrainingJob
    from lengthwise.engines.ray.rows import RayRows

_WAIT_SECONDS = 60


class RayEngine(Engine):
    """Runs steps on Ray.

    Ray Data is imported only where needed, since loading it would double a small job's time.
    """

    def rows_of(self, dataset: "ray.data.Dataset") -> "RayRows":
        from lengthwise.engines.ray.rows import RayRows

        load_ray_data()
        return RayRows(dataset, self.resources)

    def read(self, corpus: Corpus) -> "RayRows":
        from lengthwise.engines.ray.rows import dataset_of

        if not corpus.readings:
            return self.rows_of(ray.data.from_arrow(corpus.schema.empty_table()))
        return self.rows_of(dataset_of([reading.tables for reading in corpus.readings], corpus.schema))

    def map_chunks(
        self,
        corpus: Corpus,
        numbers: Set[int],
        steps: Sequence[Step],
        first_rows: Sequence[int] | None,
        commit: Callable[[int, pa.Table], None],
    ) -> tuple[int, Iterator[int]]:
        found = ((reader, {n for n in reader.numbers if n in numbers}) for reader in corpus.readings)
        wanted = [(reader, chunks) for reader, chunks in found if chunks]
        assignments = assign_pools(steps, self.resources, most=len(numbers))
        workers = sum(pool.actors for _, pool in assignments)
        if len(assignments) == 1 and Cluster.current().is_one_machine:
            group, pool = assignments[0]
            return workers, _on_actors(wanted, partial(OnChunk, group, first_rows, commit), pool)
        from lengthwise.engines.ray.rows import dataset_of, on_pool

        chunks = dataset_of([partial(packed_chunks, *part) for part in wanted], None)
        chunks.context.target_max_block_size = 1  # a block for each chunk
        for number, (group, pool) in enumerate(assignments, start=1):
            ends = (first_rows if number == 1 else None, commit if number == len(assignments) else None)
            step = Step(partial(OnChunk, group, *ends), has_model=True)
            chunks = on_pool(chunks, [step], pool, batch_rows=1)
        return workers, (n for table in self.rows_of(chunks).tables() for n in table["chunk"].to_pylist())

    def training_workers(self) -> int:
        return self._training_pool(None).actors

    def train(self, job: "TrainingJob", workers: int, tell: Callable[[int, str], None]) -> None:
        from lengthwise.engines.ray.training import fit  # not before: it loads torch and Ray Train

        fit(job, self._training_pool(workers), tell)

    def _training_pool(self, most: int | None) -> Pool:
        return size_pools(Cluster.current(), self.resources, wants_gpu=True, most=most, one_a_node=True).model

    def run_all(self, build: Callable[..., Callable[..., Value]], calls: Sequence[tuple]) -> Iterator[Value]:
        pool = size_pools(Cluster.current(), self.resources, wants_gpu=True, most=len(calls)).model
        with _actors(Caller, pool, 1, build, training_threads(pool.threads)) as actors:
            yield from ActorPool(actors).map_unordered(lambda actor, call: actor.call.remote(*call), calls)

    def spread(self, function: Callable[..., Value], calls: Iterable[tuple]) -> Iterator[Value]:
        task, cores = ray.remote(max_retries=RETRIES)(function), int(Cluster.current().cpus)
        with plain_errors():
            yield from map(ray.get, prefetched(starmap(task.remote, calls), 2 * max(1, cores)))

    def shared(self, value: Value) -> Callable[[], Value]:
        return partial(ray.get, ray.put(value))

    def require_visible(self, paths: Sequence[Path]) -> None:
        names = [str(path) for path in paths if not is_uri(path)]
        here = ray.get_runtime_context().get_node_id()
        others = [n for n in ray.nodes() if n["Alive"] and n["NodeID"] != here and n["Resources"].get("CPU")]
        if not names or not others:
            return
        missing = ray.remote(num_cpus=0)(lambda: [name for name in names if not Path(name).exists()])
        asked = {
            missing.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], True)).remote(): n
            for n in others
        }
        for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_WAIT_SECONDS)[0]:
            if lacking := ray.get(answer):
                raise UsageError(
                    f"The node {asked[answer]['NodeManagerHostname']} can't see {lacking[0]}. Use a disk "
                    "that every node mounts at the same path, or a URI such as s3://bucket/name."
                )


@contextmanager
def _actors(kind: type, pool: Pool, retries: int, *arguments: Any) -> Iterator[list[Any]]:
    resources = {"num_cpus": pool.cpus, "num_gpus": pool.gpus}
    remote = ray.remote(**resources, max_restarts=retries, max_task_retries=retries)(kind)
    actors = [remote.remote(*arguments) for _ in range(pool.actors)]
    try:
        with plain_errors():
            yield actors
    finally:
        for actor in actors:
            ray.kill(actor)


def _on_actors(
    wanted: Iterable[tuple[ChunkReader, Set[int]]], build: Callable[..., OnChunk], pool: Pool
) -> Iterator[int]:
    """Process chunks on plain actors, and yield the number of each committed chunk.

    An actor reads its own chunk. A piece of several chunks, such as a Parquet row group, is read here and
    streamed to the actors.
    """
    with _actors(MapWorker, pool, RETRIES, build, pool.threads) as actors:
        turns = ActorPool(actors * 2)  # each has its next chunk waiting
        for reading, numbers in wanted:
            for chunk in [reading] if len(reading.numbers) == 1 else packed_chunks(reading, numbers):
                if not turns.has_free():
                    yield turns.get_next_unordered()
                turns.submit(lambda actor, work: actor.commit.remote(work), chunk)
        while turns.has_next():
            yield turns.get_next_unordered()
