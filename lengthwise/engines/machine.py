"""What both engines know of the process that runs a job."""

import os


def usable_cores() -> int:
    """Count the cores that this process may use, which `taskset` or a batch scheduler can restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_submitted_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def training_threads(cores: int) -> int:
    """Return the number of threads to train with.

    Both engines use it, since the thread count changes floating-point rounding.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "")  # in a submitted job it is Ray's, and not the user's
    return min(cores, int(asked) or cores) if asked.isdecimal() and not in_submitted_job() else cores
