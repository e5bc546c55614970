"""Running a job's steps on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.util import ActorPool
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lengthwise.actors import Step
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri
from lengthwise.corpus.reader import Corpus
from lengthwise.engines.base import Engine, Value
from lengthwise.engines.machine import training_threads
from lengthwise.engines.ray.pools import Cluster, size_pools
from lengthwise.engines.ray.rows import RayRows, on_pool, place, plain_errors
from lengthwise.engines.ray.workers import Caller, OnChunk, packed_chunks

if TYPE_CHECKING:
    from lengthwise.actors.training import TrainingJob

_WAIT_SECONDS = 60


class RayEngine(Engine):
    def rows_of(self, dataset: ray.data.Dataset) -> RayRows:
        return RayRows(dataset, self.resources)

    def read(self, corpus: Corpus) -> RayRows:
        if not corpus.readings:
            return self.rows_of(ray.data.from_arrow(corpus.schema.empty_table()))
        return self.rows_of(_dataset([reading.tables for reading in corpus.readings], corpus.schema))

    def map_chunks(
        self,
        corpus: Corpus,
        numbers: Set[int],
        steps: Sequence[Step],
        first_rows: Sequence[int] | None,
        commit: Callable[[int, pa.Table], None],
    ) -> tuple[int, Iterator[int]]:
        wanted = [(own, {number for number in own.numbers if number in numbers}) for own in corpus.readings]
        chunks = _dataset([partial(packed_chunks, reading, own) for reading, own in wanted if own], None)
        chunks.context.target_max_block_size = 1  # a block for each chunk
        placed = place(steps, self.resources, most=len(numbers))
        for number, (own, pool) in enumerate(placed, start=1):
            ends = (first_rows if number == 1 else None, commit if number == len(placed) else None)
            chunks = on_pool(chunks, [Step(partial(OnChunk, own, *ends), has_model=True)], pool, batch_rows=1)
        done = (number for table in self.rows_of(chunks).tables() for number in table["chunk"].to_pylist())
        return sum(pool.actors for _, pool in placed), done

    def train(self, job: "TrainingJob", rows: dict[str, Any], tell: Callable[[int, str], None]) -> None:
        from lengthwise.engines.ray.training import fit  # not before: it loads torch and Ray Train

        most = job.settings.batch_size
        pool = size_pools(Cluster.current(), self.resources, wants_gpu=True, most=most, one_a_node=True).model
        fit(job, {name: own.dataset for name, own in rows.items()}, pool, tell)

    def run_all(self, build: Callable[..., Callable[..., Value]], calls: Sequence[tuple]) -> Iterator[Value]:
        pool = size_pools(Cluster.current(), self.resources, wants_gpu=True, most=len(calls)).model
        remote = ray.remote(num_cpus=pool.cpus, num_gpus=pool.gpus, max_restarts=1, max_task_retries=1)(
            Caller
        )
        actors = [remote.remote(build, training_threads(pool.threads)) for _ in range(pool.actors)]
        try:
            with plain_errors():
                yield from ActorPool(actors).map_unordered(
                    lambda actor, call: actor.call.remote(*call), calls
                )
        finally:
            for actor in actors:
                ray.kill(actor)

    def shared(self, value: Value) -> Callable[[], Value]:
        return partial(ray.get, ray.put(value))

    def require_visible(self, paths: Sequence[Path]) -> None:
        names, own = (
            [str(path) for path in paths if not is_uri(path)],
            ray.get_runtime_context().get_node_id(),
        )
        others = [n for n in ray.nodes() if n["Alive"] and n["NodeID"] != own and n["Resources"].get("CPU")]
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


class _Reads(ray.data.Datasource):
    def __init__(self, reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None) -> None:
        super().__init__()
        self.reads, self.schema = reads, schema

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ray.data.ReadTask(read, unknown, schema=self.schema) for read in self.reads]


def _dataset(reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None) -> ray.data.Dataset:
    dataset = ray.data.read_datasource(_Reads(reads, schema), override_num_blocks=len(reads))
    dataset.context.execution_options.preserve_order = schema is not None  # chunks carry their numbers
    return dataset
