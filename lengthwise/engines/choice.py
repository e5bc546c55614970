"""Which engine a job gets."""

import os
from collections.abc import Sequence
from importlib.util import find_spec

from lengthwise.core.errors import UsageError
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import Progress
from lengthwise.corpus.reader import Corpus
from lengthwise.engines.base import Engine
from lengthwise.engines.local import LocalEngine
from lengthwise.engines.machine import in_submitted_job, usable_cores
from lengthwise.engines.ray.start import connect_core, has_joined_cluster

LARGE_BYTES = 2**25  # about a minute of shortening on one core, enough to repay Ray's start-up

_SAMPLE_ROWS = 256


def choose_engine(
    asked: EngineOptions,
    corpora: Sequence[Corpus],
    has_ray_dataset: bool,
    uses_gpus: bool,
    unread_bytes: int = 0,
    cost: float = 1,
) -> str:
    """Return "local" or "ray", from the user's options and the size of the inputs.

    `unread_bytes` is the size of the files that are not scanned yet. `cost` is the job's work per byte,
    relative to shortening.
    """
    only_on_ray = {
        "a Ray dataset": has_ray_dataset,
        "--address": asked.address is not None,
        "several --workers": (asked.workers or 1) > 1,
        "a share of a GPU": 0 < (asked.gpus_per_worker or 0) < 1,
    }
    reasons = [reason for reason, holds in only_on_ray.items() if holds]
    if asked.engine == "local" and reasons:
        raise UsageError(f"--engine local runs in this process alone. Leave it out, or {reasons[0]}.")
    if asked.engine != "auto":
        return asked.engine
    if reasons or os.environ.get("RAY_ADDRESS") or in_submitted_job() or has_joined_cluster():
        return "ray"
    if asked.workers == 1 or not find_spec("ray"):  # the light install has none
        return "local"
    is_large = usable_cores() > 1 and cost * sum(map(_estimated_bytes, corpora), unread_bytes) >= LARGE_BYTES
    return "ray" if is_large or (uses_gpus and asked.gpus_per_worker != 0 and _gpus() > 1) else "local"


def start_engine(name: str, asked: EngineOptions, progress: Progress) -> Engine:
    if name == "local":
        return LocalEngine(asked)
    progress.step("Starting Ray")
    connect_core(asked.address, None, asked.verbose)
    from lengthwise.engines.ray.engine import RayEngine  # not before: Ray reads its guards when imported

    return RayEngine(asked)


def _estimated_bytes(corpus: Corpus) -> float:
    """Estimate the uncompressed size of a corpus from its first rows."""
    sample = corpus.head(_SAMPLE_ROWS)
    return corpus.rows * sample.nbytes / max(1, len(sample))


def _gpus() -> int:
    from lengthwise.networks.devices import usable_gpus

    return usable_gpus()
