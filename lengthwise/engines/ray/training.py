"""Running the training workers on Ray Train."""

import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray.data
import ray.train
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue

from lengthwise.actors.training import TrainingJob, TrainingWorker
from lengthwise.core.locations import filesystem, is_uri
from lengthwise.engines.machine import training_threads
from lengthwise.engines.ray.errors import plain_errors
from lengthwise.engines.ray.pools import Pool
from lengthwise.engines.ray.workers import limit_threads, loading_for_good

_LEAST_CPUS = 0.01  # a placement group refuses an empty request


def fit(
    job: TrainingJob, datasets: dict[str, ray.data.Dataset], pool: Pool, tell: Callable[[int, str], None]
) -> None:
    in_order, on_gpu = ray.data.ExecutionOptions(preserve_order=True), pool.gpus > 0
    resources = {"CPU": max(pool.cpus, _LEAST_CPUS)} | ({"GPU": pool.gpus} if on_gpu else {})
    with _relayed(tell) as news, _interruptible(), plain_errors():
        TorchTrainer(
            _work,
            train_loop_config={
                "job": job,
                "threads": training_threads(pool.threads),
                "gpu": on_gpu,
                "news": news,
            },
            datasets=datasets,
            # Split datasets lose rows to make equal shards. Each worker takes its share of a batch itself.
            dataset_config=ray.train.DataConfig(datasets_to_split=[], execution_options=in_order),
            # NCCL refuses two workers on one GPU.
            torch_config=TorchConfig(backend="nccl" if pool.gpus == 1 else "gloo"),
            scaling_config=ray.train.ScalingConfig(
                num_workers=pool.actors, use_gpu=on_gpu, resources_per_worker=resources
            ),
            # Under a new name, since the job keeps its own checkpoints, which either engine continues.
            run_config=ray.train.RunConfig(name=f"ray-{uuid.uuid4().hex}", **_storage(job.workspace)),
        ).fit()


def _work(config: dict[str, Any]) -> None:
    def batches(name: str, rows: int) -> Iterator[pa.Table]:
        return ray.train.get_dataset_shard(name).iter_batches(batch_size=rows, batch_format="pyarrow")

    limit_threads(config["threads"])
    device = get_device() if config["gpu"] else torch.device("cpu")
    with loading_for_good():
        worker = TrainingWorker(config["job"], device, batches, lambda *news: config["news"].put_nowait(news))
    worker.run()


def _storage(workspace: Path) -> dict[str, Any]:
    """The same client as for every other file, so that one set of credentials and endpoints serves."""
    if not is_uri(workspace):
        return {"storage_path": str(workspace)}
    store, name = filesystem(workspace)
    return {"storage_path": name, "storage_filesystem": PyFileSystem(FSSpecHandler(store))}


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train takes over Ctrl-C for good, and answers it by exiting as if all were well."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


@contextmanager
def _relayed(tell: Callable[[int, str], None]) -> Iterator[Queue]:
    """A queue for the first worker's news, which a thread passes on while `fit` blocks."""
    news, over = Queue(actor_options={"num_cpus": 0}), threading.Event()

    def relay() -> None:
        while not over.is_set():
            with suppress(Empty):
                tell(*news.get(timeout=0.5))

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield news
    finally:
        over.set()
        thread.join(timeout=5)
        news.shutdown(force=True)
