"""Setting up the worker process that a stage runs in."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def limit_threads(threads: int) -> None:
    """Left alone, torch and the tokenizer would each start a thread for every core, in every actor."""
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)


@contextmanager
def loading_for_good() -> Iterator[None]:
    """What loads here lasts as long as the process. Searching it for garbage would cost seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def assigned_device() -> str | None:
    """The CPU unless Ray gave this worker a GPU, since on a GPU node every worker sees all of them.

    With a GPU the choice is left to torch, as a cluster's GPUs may be logical only.
    """
    import ray

    # Outside a worker, asking for the ids would start a Ray without our guards.
    return None if ray.is_initialized() and ray.get_gpu_ids() else "cpu"
