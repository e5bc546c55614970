"""What both engines know of the process that runs a job."""

import os


def usable_cores() -> int:
    """`taskset` and batch schedulers narrow them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_submitted_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def training_threads(cores: int) -> int:
    """Alike on both engines, since sums over other numbers of threads round otherwise."""
    asked = os.environ.get("OMP_NUM_THREADS", "")  # in a submitted job it is Ray's, and not the user's
    return min(cores, int(asked) or cores) if asked.isdecimal() and not in_submitted_job() else cores
