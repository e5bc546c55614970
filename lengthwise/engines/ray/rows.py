"""Rows as a Ray dataset, and laying steps over actor pools."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import ray.data

from lengthwise.actors import Stage, Step
from lengthwise.actors.arrow import with_row_numbers
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.options import Running
from lengthwise.core.progress import SILENT, Progress
from lengthwise.engines.base import GPU_BATCH_ROWS, MODEL_BATCH_ROWS, PLAIN_BATCH_ROWS, Rows, WorkerLost
from lengthwise.engines.ray.pools import Cluster, Pool, size_pools
from lengthwise.engines.ray.workers import StepActor, run_task

_RETRIES = 3  # Ray's own default retries a row that kills its worker for ever


@dataclass(frozen=True)
class RayRows(Rows):
    """Held rows lie in Ray's object store, which spills to disk."""

    dataset: ray.data.Dataset
    resources: Running

    def map(
        self, steps: Sequence[Step], rows: int | None = None, batch_rows: int = MODEL_BATCH_ROWS
    ) -> "RayRows":
        if not any(step.has_model for step in steps):  # tasks reuse idle workers, where actors start afresh
            dataset, task = self._in_blocks(PLAIN_BATCH_ROWS), partial(run_task, steps)
            return self._of(_mapped(dataset, task, batch_size=PLAIN_BATCH_ROWS, max_retries=_RETRIES))
        placed = place(steps, self.resources, most=None if rows is None else -(-rows // batch_rows))
        batch_rows = GPU_BATCH_ROWS if any(pool.gpus for _, pool in placed) else batch_rows
        dataset = self._in_blocks(batch_rows)
        for own, pool in placed:
            dataset = on_pool(dataset, own, pool, batch_rows)
        return self._of(dataset)

    def each(self, stage: Stage) -> "RayRows":
        return self._of(_mapped(self.dataset, stage, batch_size=None))

    def then(self, others: Sequence["RayRows"]) -> "RayRows":
        return self._of(self.dataset.union(*(rows.dataset for rows in others))) if others else self

    def tables(self) -> Iterator[pa.Table]:
        with plain_errors():
            blocks = self.dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
            yield from filter(len, blocks)

    def held(self, progress: Progress = SILENT) -> "RayRows":
        blocks = []
        for block, rows in self._blocks():
            blocks.append(block)
            progress.advance(rows)
        return self._of(ray.data.from_arrow_refs(blocks) if blocks else ray.data.from_items([]))

    def numbered(self) -> "RayRows":
        number, blocks, reached = ray.remote(with_row_numbers), [], 0
        for block, rows in self.each(lambda table: table)._blocks():  # to Arrow, if it holds pandas blocks
            blocks.append(number.remote(block, reached))
            reached += rows
        if not blocks:
            raise UsageError("The input has no rows.")
        return self._of(ray.data.from_arrow_refs(blocks))

    def sorted_by(self, columns: list[str]) -> "RayRows":
        with plain_errors():
            return self._of(self.dataset.sort(columns).materialize())

    def split(self, sizes: Sequence[int]) -> list["RayRows"]:
        edges = list(accumulate(sizes))[:-1]
        return list(map(self._of, self.dataset.split_at_indices(edges))) if edges else [self]

    def schema(self) -> pa.Schema:
        with plain_errors():
            schema = self.dataset.schema()
            if schema is None:
                return pa.schema([])
            if isinstance(schema.base_schema, pa.Schema):
                return schema.base_schema
            return self.dataset.take_batch(MODEL_BATCH_ROWS, batch_format="pyarrow").schema  # pandas blocks

    def _in_blocks(self, rows: int) -> ray.data.Dataset:
        """Ray reads a small file as one block, which would keep one worker busy and the rest idle."""
        return self.dataset.repartition(target_num_rows_per_block=rows, strict=True)

    def _blocks(self) -> Iterator[tuple[ray.ObjectRef, int]]:
        """As they come, which `materialize` doesn't tell."""
        with plain_errors():
            for bundle in self.dataset.iter_internal_ref_bundles():
                sizes = (metadata.num_rows for metadata in bundle.metadata)
                yield from (own for own in zip(bundle.block_refs, sizes, strict=True) if own[1])

    def _of(self, dataset: ray.data.Dataset) -> "RayRows":
        dataset.context.execution_options.preserve_order = True
        return RayRows(dataset, self.resources)


def place(steps: Sequence[Step], resources: Running, most: int | None) -> list[tuple[Sequence[Step], Pool]]:
    """One pool for all steps on CPUs. With GPUs, the steps before and after the models get CPU pools."""
    with_model = [number for number, step in enumerate(steps) if step.has_model]
    first, last = (with_model[0], with_model[-1] + 1) if with_model else (0, len(steps))
    before, middle, after = steps[:first], steps[first:last], steps[last:]
    helpers = bool(before) + bool(after)
    pools = size_pools(
        Cluster.current(), resources, wants_gpu=bool(with_model), most=most, helper_pools=helpers
    )
    if pools.helpers is None:
        return [(steps, pools.model)]
    groups = [(before, pools.helpers), (middle, pools.model), (after, pools.helpers)]
    return [(group, pool) for group, pool in groups if group]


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
        max_task_retries=_RETRIES,
    )


def _mapped(dataset: ray.data.Dataset, work: Callable[..., object], **options: Any) -> ray.data.Dataset:
    # Ray 2.61 calls the limit on retries deprecated, and has no other way to set it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        dataset = dataset.map_batches(work, batch_format="pyarrow", **options)
    dataset.context.raise_original_map_exception = True  # Ray's wrapper loses the cause on its way back
    return dataset


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise a worker's own error, without the layers that Ray wraps around it."""
    try:
        yield
    except Exception as error:
        if (cause := _known_cause(error)) is None:
            raise
        raise cause from None


def _known_cause(error: BaseException | None) -> Exception | None:
    if error is None:
        return None
    if isinstance(error, LengthwiseError | OSError) and not isinstance(error, ray.exceptions.RayError):
        return error
    lost = ray.exceptions.RayActorError, ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError
    if isinstance(error, lost):
        return WorkerLost(
            f"A worker died {_RETRIES + 1} times on the same rows, or its node is gone. The usual cause is "
            "too little memory: try fewer --workers, or look for a very long text."
        )
    inner = [getattr(error, "cause", None), *getattr(error, "worker_failures", {}).values(), error.__cause__]
    return next(filter(None, map(_known_cause, inner)), None)
