"""Laying a job's stages over actor pools."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data

from lengthwise.actors.arrow import Stage, with_row_numbers
from lengthwise.actors.host import Host, run_task
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Resources
from lengthwise.runtime.pools import Cluster, Pool, size_pools

_CPU_BATCH_ROWS, _GPU_BATCH_ROWS, _TASK_BATCH_ROWS = 256, 2048, 4096
_RETRIES = 3  # Ray's own default retries a row that kills its worker for ever


class WorkerLost(LengthwiseError):
    def __init__(self) -> None:
        super().__init__(
            f"A worker died {_RETRIES + 1} times on the same rows, or its node is gone. The usual cause is "
            "too little memory: try fewer --workers, or look for a very long text."
        )


@dataclass(frozen=True)
class Step:
    build: Callable[[], Stage]
    has_model: bool = False

    @classmethod
    def ready(cls, stage: Stage) -> "Step":
        """For a stage that has nothing to load."""
        return cls(partial(partial, stage))


Placed = list[tuple[list[Callable[[], Stage]], Pool]]


def place(steps: Sequence[Step], resources: Resources, most: int | None = None) -> Placed:
    """One pool for all steps on CPUs. With GPUs, the steps before and after the models get CPU pools."""
    with_model = [number for number, step in enumerate(steps) if step.has_model]
    first, last = (with_model[0], with_model[-1] + 1) if with_model else (0, len(steps))
    builders = [step.build for step in steps]
    before, middle, after = builders[:first], builders[first:last], builders[last:]
    pools = size_pools(
        Cluster.current(),
        resources,
        wants_gpu=bool(with_model),
        most=most,
        helper_pools=bool(before) + bool(after),
    )
    if pools.helpers is None:
        return [(builders, pools.model)]
    groups = [(before, pools.helpers), (middle, pools.model), (after, pools.helpers)]
    return [(group, pool) for group, pool in groups if group]


def on_pool(
    dataset: ray.data.Dataset, builders: Sequence[Callable[[], Stage]], pool: Pool, batch_rows: int
) -> ray.data.Dataset:
    return _mapped(
        dataset,
        Host,
        fn_constructor_args=(builders, pool.threads),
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


def map_steps(
    dataset: ray.data.Dataset,
    steps: Sequence[Step],
    resources: Resources,
    rows: int | None = None,
    cpu_batch_rows: int = _CPU_BATCH_ROWS,
) -> ray.data.Dataset:
    """Run the steps over a dataset, lazily and in its order. `rows` spares a small one idle actors."""
    placed = place(steps, resources, most=None if rows is None else -(-rows // cpu_batch_rows))
    batch_rows = _GPU_BATCH_ROWS if any(pool.gpus for _, pool in placed) else cpu_batch_rows
    # Ray reads a small file as one block, which would keep one actor busy and the rest idle.
    dataset = dataset.repartition(target_num_rows_per_block=batch_rows, strict=True)
    for builders, pool in placed:
        dataset = on_pool(dataset, builders, pool, batch_rows)
    dataset.context.execution_options.preserve_order = True
    return dataset


def map_tasks(dataset: ray.data.Dataset, stage: Stage) -> ray.data.Dataset:
    """Run a stage that loads no model. Tasks reuse Ray's idle workers, where actors would start afresh."""
    dataset = dataset.repartition(target_num_rows_per_block=_TASK_BATCH_ROWS, strict=True)
    dataset.context.execution_options.preserve_order = True
    return _mapped(dataset, partial(run_task, stage), batch_size=_TASK_BATCH_ROWS, max_retries=_RETRIES)


def map_lightly(
    dataset: ray.data.Dataset, steps: Sequence[Step], resources: Resources, rows: int
) -> ray.data.Dataset:
    """`map_steps`, but in tasks when no step has a model."""
    if any(step.has_model for step in steps):
        return map_steps(dataset, steps, resources, rows)
    return map_tasks(dataset, Host([step.build for step in steps], threads=None))


def tables(dataset: ray.data.Dataset) -> Iterator[pa.Table]:
    """Run the dataset, and give its blocks as they come. For small summaries only."""
    with plain_errors():
        yield from filter(
            len, dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
        )


def materialized(dataset: ray.data.Dataset, progress: Progress) -> ray.data.Dataset:
    """Run the dataset into the object store, which spills to disk, and count its rows as they come."""
    blocks = []
    with plain_errors():
        for bundle in dataset.iter_internal_ref_bundles():
            if rows := bundle.num_rows():
                blocks += bundle.block_refs
                progress.advance(rows)
        return ray.data.from_arrow_refs(blocks)


def numbered(dataset: ray.data.Dataset) -> ray.data.Dataset:
    """Held in the object store, each row with its number, so that every pass sees the same rows."""
    dataset = _mapped(dataset, lambda table: table, batch_size=None)  # to Arrow, if it holds pandas blocks
    dataset.context.execution_options.preserve_order = True
    number, blocks, reached = ray.remote(with_row_numbers), [], 0
    with plain_errors():
        for bundle in dataset.iter_internal_ref_bundles():
            for block, metadata in zip(bundle.block_refs, bundle.metadata, strict=True):
                if metadata.num_rows:
                    blocks.append(number.remote(block, reached))
                    reached += metadata.num_rows
        if not blocks:
            raise UsageError("The input has no rows.")
        return ray.data.from_arrow_refs(blocks)


def arrow_schema(dataset: ray.data.Dataset) -> pa.Schema:
    with plain_errors():
        schema = dataset.schema()
        if schema is None:
            return pa.schema([])
        if isinstance(schema.base_schema, pa.Schema):
            return schema.base_schema
        return dataset.take_batch(_CPU_BATCH_ROWS, batch_format="pyarrow").schema  # it holds pandas blocks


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
        return WorkerLost()
    inner = [getattr(error, "cause", None), *getattr(error, "worker_failures", {}).values(), error.__cause__]
    return next(filter(None, map(_known_cause, inner)), None)
