"""Running the training workers on Ray Train."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray.data
import ray.train
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from lengthwise.actors.training_worker import TrainingJob, run_worker
from lengthwise.core.locations import children, filesystem, is_uri
from lengthwise.core.progress import Progress
from lengthwise.pipelines.stages import plain_errors
from lengthwise.runtime.pools import Pool

_RUN_NAME = "run"  # Ray resumes by name and folder, and only the same job ever gets the same folder
_LEAST_CPUS = 0.01  # a placement group refuses an empty request


def has_checkpoint(workspace: Path) -> bool:
    return any(
        path.name.startswith("checkpoint_") and path.is_dir() for path in children(workspace / _RUN_NAME)
    )


def fit(job: TrainingJob, datasets: dict[str, ray.data.Dataset], pool: Pool, workspace: Path) -> Path:
    """Returns the folder of the last checkpoint."""
    in_order = ray.data.ExecutionOptions(preserve_order=True)
    trainer = TorchTrainer(
        run_worker,
        train_loop_config={"job": job},
        datasets=datasets,
        # Split datasets lose rows to make equal shards. Each worker takes its share of a batch itself.
        dataset_config=ray.train.DataConfig(datasets_to_split=[], execution_options=in_order),
        # NCCL refuses two workers on one GPU.
        torch_config=TorchConfig(backend="nccl" if pool.gpus == 1 else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=pool.actors,
            use_gpu=job.on_gpu,
            resources_per_worker={"CPU": max(pool.cpus, _LEAST_CPUS)}
            | ({"GPU": pool.gpus} if job.on_gpu else {}),
        ),
        run_config=ray.train.RunConfig(
            name=_RUN_NAME,
            **_storage(workspace),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    with _interruptible(), plain_errors():
        return workspace / _RUN_NAME / Path(trainer.fit().checkpoint.path).name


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
def relayed_news(progress: Progress, total_steps: int) -> Iterator[Queue]:
    """A queue for the first worker's news, which a thread passes on while `fit` blocks."""
    news, over = Queue(actor_options={"num_cpus": 0}), threading.Event()

    def relay() -> None:
        reached = None
        while not over.is_set():
            with suppress(Empty):
                step, words = news.get(timeout=0.5)
                if reached is None:
                    if step:
                        progress.notice(
                            f"Continuing an interrupted run from step {step:,} of {total_steps:,}."
                        )
                    progress.step("Training", total_steps, "steps", done=step)
                else:
                    progress.advance(step - reached, words)
                reached = step

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield news
    finally:
        over.set()
        thread.join(timeout=5)
        news.shutdown(force=True)
