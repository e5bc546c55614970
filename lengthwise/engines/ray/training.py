"""Running the training workers on Ray Train."""

import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray.train
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lengthwise.actors.fine_tuning.worker import TrainingJob, TrainingWorker
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.locations import filesystem, is_uri
from lengthwise.engines.machine import training_threads
from lengthwise.engines.ray.errors import RETRIES, plain_errors
from lengthwise.engines.ray.pools import Cluster, Pool
from lengthwise.engines.ray.workers import limit_threads, loading_for_good
from lengthwise.networks.devices import pick_device

_MIN_CPUS = 0.01  # a placement group refuses an empty request


class _Trainer(TorchTrainer):
    """Leaves out the actor that frees the workers' resources if Ray Train's controller is killed.

    That actor polls the dashboard. Where there is none, it holds up Ctrl-C and the end of every run for 12
    seconds. Without it, a killed controller's resources are freed when this process leaves the cluster.
    """

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, PlacementGroupCleanerCallback)]


def fit(job: TrainingJob, pool: Pool, tell: Callable[[int, str], None]) -> None:
    on_gpu, threads = pool.gpus > 0, training_threads(pool.threads)
    # A lost node may never be replaced, and any number of workers goes on from a checkpoint.
    is_elastic = pool.actors > 1 and not Cluster.current().is_one_machine
    with _queue() as news, _queue() as errors, _relayed(news, tell), _interruptible(), plain_errors():
        _Trainer(
            _work,
            train_loop_config={"job": job, "threads": threads, "gpu": on_gpu, "news": news, "errors": errors},
            # NCCL refuses two workers on one GPU.
            torch_config=TorchConfig(backend="nccl" if pool.gpus == 1 else "gloo"),
            scaling_config=ray.train.ScalingConfig(
                num_workers=(1, pool.actors) if is_elastic else pool.actors,
                use_gpu=on_gpu,
                resources_per_worker={"CPU": max(pool.cpus, _MIN_CPUS)}
                | ({"GPU": pool.gpus} if on_gpu else {}),
                # A worker on CPUs reserves one, and uses all of its node's.
                placement_strategy="PACK" if on_gpu else "SPREAD",
            ),
            run_config=ray.train.RunConfig(
                # Under a new name, since the job keeps its own checkpoints, which either engine continues.
                name=f"ray-{uuid.uuid4().hex}",
                # A node that dies unannounced counts here, and more nodes die more often.
                failure_config=ray.train.FailureConfig(max_failures=RETRIES + pool.actors // 2),
                **_storage(job.workspace),
            ),
        ).fit()
        if not errors.empty():
            raise errors.get()


def _work(config: dict[str, Any]) -> None:
    """Run one training worker.

    Ray Train restarts workers after any error. A `LengthwiseError` would only recur, so after one the
    restarted worker returns at once.
    """
    if not config["errors"].empty():
        return
    limit_threads(config["threads"])
    device = pick_device(str(get_device()) if config["gpu"] else "cpu")
    try:
        with loading_for_good():
            worker = TrainingWorker(config["job"], device, lambda *news: config["news"].put_nowait(news))
        worker.run()
    except LengthwiseError as error:
        config["errors"].put(error)
        raise


def _storage(workspace: Path) -> dict[str, Any]:
    """Return Ray Train's storage options.

    A URI uses the same fsspec client as every other file, and so the same credentials.
    """
    if not is_uri(workspace):
        return {"storage_path": str(workspace)}
    store, name = filesystem(workspace)
    return {"storage_path": name, "storage_filesystem": PyFileSystem(FSSpecHandler(store))}


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make Ctrl-C raise KeyboardInterrupt.

    Ray Train replaces the signal handler permanently, with one that exits as if training had succeeded.
    """
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


@contextmanager
def _queue() -> Iterator[Queue]:
    """Yield a queue on the driver's node, so that it survives the loss of a worker's node."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    try:
        yield queue
    finally:
        queue.shutdown(force=True)


@contextmanager
def _relayed(news: Queue, tell: Callable[[int, str], None]) -> Iterator[None]:
    """Forward the first worker's progress reports to `tell` from a thread, while `fit` blocks."""
    over = threading.Event()

    def relay() -> None:
        while not over.is_set():
            with suppress(Empty):
                tell(*news.get(timeout=0.5))

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(timeout=5)
