"""A replica of one model: it gathers requests into batches, and keeps each one's failure to itself."""

import asyncio
import json
import logging
import math
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import ray
from ray import serve

from lengthwise.core.errors import UsageError
from lengthwise.engines.ray.workers import assigned_device, limit_threads, loading_for_good
from lengthwise.serve.errors import error_body
from lengthwise.serve.models import Model

Answer = tuple[int, bytes]  # a status and a JSON body

BATCH_REQUESTS = 32

_log = logging.getLogger("ray.serve")


class Replica:
    def __init__(self, load: Callable[[str | None], Model]) -> None:
        limit_threads(max(1, math.floor(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))))
        with loading_for_good():
            self.model = load(assigned_device())
        self.thread = ThreadPoolExecutor(1)  # so that the replica takes requests while it computes

    async def reconfigure(self, config: dict[str, Any]) -> None:
        self.answer.set_max_batch_size(config.get("max_batch_size", BATCH_REQUESTS))
        self.answer.set_batch_wait_timeout_s(config.get("batch_wait_timeout_s", 0))

    # No wait: a lone request goes at once, and batches form from those that arrive during the last one.
    # Counted in calls, since with `batch_size_fn` Serve sends one that doesn't fit to the queue's back.
    @serve.batch(max_batch_size=BATCH_REQUESTS, batch_wait_timeout_s=0)
    async def answer(self, calls: list[list[Any]]) -> list[list[Answer]]:
        """A call is one request, or a few small ones that the ingress has gathered."""
        bodies, loop = list(chain(*calls)), asyncio.get_running_loop()
        found = iter(await loop.run_in_executor(self.thread, answers, self.model, bodies))
        return [list(islice(found, len(call))) for call in calls]


def answers(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    groups = defaultdict(list)
    for number, body in enumerate(bodies):
        groups[model.group(body)].append(number)
    found: dict[int, Answer] = {}
    for numbers in groups.values():
        found.update(zip(numbers, _together(model, [bodies[number] for number in numbers]), strict=True))
    return [found[number] for number in range(len(bodies))]


def _together(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    try:
        results = iter(model.run(bodies))
        own = ({"results": list(islice(results, len(body.inputs)))} for body in bodies)
        return [(200, json.dumps(each, separators=(",", ":"), allow_nan=False).encode()) for each in own]
    except Exception as error:
        if len(bodies) > 1:
            return [answer for body in bodies for answer in _together(model, [body])]
        if isinstance(error, UsageError):
            return [(422, error_body(422, str(error)))]
        # Without the message, which may quote the user's text.
        _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return [(500, error_body(500, "The model failed on this request. The server's log says where."))]
