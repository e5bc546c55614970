"""Translating errors from Ray workers into lengthwise's own."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray

from lengthwise.core.errors import LengthwiseError
from lengthwise.engines.base import WorkerLost

RETRIES = 3  # Ray's own default retries a row that kills its worker for ever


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
            f"A worker died {RETRIES + 1} times on the same rows, or its node is gone. The usual cause is "
            "too little memory: try fewer --workers, or look for a very long text."
        )
    inner = [getattr(error, "cause", None), *getattr(error, "worker_failures", {}).values(), error.__cause__]
    return next(filter(None, map(_known_cause, inner)), None)
