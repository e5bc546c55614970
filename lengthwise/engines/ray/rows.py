"""Rows as a Ray dataset, and laying steps over actor pools."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from lengthwise.actors import Step, Transform
from lengthwise.actors.arrow import with_row_numbers
from lengthwise.core.errors import UsageError
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import SILENT, Progress
from lengthwise.engines.base import GPU_BATCH_ROWS, MODEL_BATCH_ROWS, PLAIN_BATCH_ROWS, Rows, Value
from lengthwise.engines.ray.errors import RETRIES, plain_errors
from lengthwise.engines.ray.pools import Cluster, Pool, assign_pools, gpus_per_worker
from lengthwise.engines.ray.start import load_ray_data
from lengthwise.engines.ray.workers import StepActor, run_task


@dataclass(frozen=True)
class RayRows(Rows):
    """Rows as a Ray dataset. Materialised rows are kept in Ray's object store, which spills to disk."""

    dataset: ray.data.Dataset
    resources: EngineOptions

    def map(
        self, steps: Sequence[Step], rows: int | None = None, batch_rows: int = MODEL_BATCH_ROWS
    ) -> "RayRows":
        if not any(step.runs_model for step in steps):  # tasks reuse idle workers, where actors start afresh
            dataset, task = self._in_blocks(PLAIN_BATCH_ROWS), partial(run_task, steps)
            return self._of(_mapped(dataset, task, batch_size=PLAIN_BATCH_ROWS, max_retries=RETRIES))
        if gpus_per_worker(Cluster.current(), self.resources):
            batch_rows = GPU_BATCH_ROWS
        placed = assign_pools(steps, self.resources, most=None if rows is None else -(-rows // batch_rows))
        dataset = self._in_blocks(batch_rows)
        for group, pool in placed:
            dataset = on_pool(dataset, group, pool, batch_rows)
        return self._of(dataset)

    def map_batches(self, transform: Transform, batch_rows: int | None = None) -> "RayRows":
        return self._of(_mapped(self.dataset, transform, batch_size=batch_rows))

    def concat(self, others: Sequence["RayRows"]) -> "RayRows":
        return self._of(self.dataset.union(*(rows.dataset for rows in others))) if others else self

    def tables(self) -> Iterator[pa.Table]:
        with plain_errors():
            blocks = self.dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
            yield from filter(len, blocks)

    def materialize(self, progress: Progress = SILENT) -> "RayRows":
        blocks = []
        for block, rows in self._blocks():
            blocks.append(block)
            progress.advance(rows)
        return self._of(ray.data.from_arrow_refs(blocks) if blocks else ray.data.from_items([]))

    def numbered(self) -> "RayRows":
        number = ray.remote(with_row_numbers)
        blocks, reached = [], 0
        as_arrow = self.map_batches(lambda table: table)  # it may hold pandas blocks
        for block, rows in as_arrow._blocks():
            blocks.append(number.remote(block, reached))
            reached += rows
        if not blocks:
            raise UsageError("The input has no rows.")
        return self._of(ray.data.from_arrow_refs(blocks))

    def sorted_by(self, columns: list[str]) -> "RayRows":
        with plain_errors():
            return self._of(self.dataset.sort(columns).materialize())

    def gathered(self, function: Callable[..., Value]) -> Callable[[], Value]:
        made = ray.remote(max_retries=RETRIES)(function).remote(*(block for block, _ in self._blocks()))
        ray.wait([made], fetch_local=False)
        return partial(ray.get, made)

    def schema(self) -> pa.Schema:
        with plain_errors():
            schema = self.dataset.schema()
            if schema is None:
                return pa.schema([])
            if isinstance(schema.base_schema, pa.Schema):
                return schema.base_schema
            return self.dataset.take_batch(MODEL_BATCH_ROWS, batch_format="pyarrow").schema  # pandas blocks

    def _in_blocks(self, rows: int) -> ray.data.Dataset:
        """Repartition the dataset.

        Ray reads a small file as one block, which would leave all workers but one idle.
        """
        return self.dataset.repartition(target_num_rows_per_block=rows, strict=True)

    def _blocks(self) -> Iterator[tuple[ray.ObjectRef, int]]:
        """Yield each non-empty block with its row count as it is computed.

        Ray's `materialize` reports no progress.
        """
        with plain_errors():
            for bundle in self.dataset.iter_internal_ref_bundles():
                sizes = (metadata.num_rows for metadata in bundle.metadata)
                yield from (
                    (block, rows) for block, rows in zip(bundle.block_refs, sizes, strict=True) if rows
                )

    def _of(self, dataset: ray.data.Dataset) -> "RayRows":
        dataset.context.execution_options.preserve_order = True
        return RayRows(dataset, self.resources)


def on_pool(
    dataset: ray.data.Dataset, steps: Sequence[Step], pool: Pool, batch_rows: int
) -> ray.data.Dataset:
    return _mapped(
        dataset,
        StepActor,
        fn_constructor_args=(steps, pool.threads),
        # A short queue, so that no actor is left with a backlog while the others are done.
        compute=ray.data.ActorPoolStrategy(size=pool.actors, max_tasks_in_flight_per_actor=2),
        batch_size=batch_rows,
        num_cpus=pool.cpus,
        num_gpus=pool.gpus or None,
        max_task_retries=RETRIES,
    )


def _mapped(dataset: ray.data.Dataset, work: Callable[..., object], **options: Any) -> ray.data.Dataset:
    # Ray 2.61 calls the limit on retries deprecated, and has no other way to set it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        dataset = dataset.map_batches(work, batch_format="pyarrow", **options)
    dataset.context.raise_original_map_exception = True  # Ray's wrapper loses the cause on its way back
    return dataset


class _Reads(ray.data.Datasource):
    def __init__(self, reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None) -> None:
        super().__init__()
        self.reads, self.schema = reads, schema

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ray.data.ReadTask(read, unknown, schema=self.schema) for read in self.reads]


def dataset_of(
    reads: Sequence[Callable[[], Iterable[pa.Table]]], schema: pa.Schema | None
) -> ray.data.Dataset:
    load_ray_data()
    dataset = ray.data.read_datasource(_Reads(reads, schema), override_num_blocks=len(reads))
    dataset.context.execution_options.preserve_order = schema is not None  # chunks carry their numbers
    return dataset
