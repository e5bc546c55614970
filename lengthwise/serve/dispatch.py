"""Dispatching one model's requests, so that a small request never waits for a large one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from lengthwise.serve.answering import Answer, Model, answers
from lengthwise.serve.drift_metrics import DriftMetrics
from lengthwise.serve.errors import OVERLOADED, Refusal
from lengthwise.serve.settings import MAX_LARGE_REQUESTS
from lengthwise.serve.work import SMALL_WORK, reading_work, slices

# Sends a request, or a slice of one, to a model. The flag selects the queue for large requests.
Send = Callable[[Any, bool], Awaitable[Answer]]


@dataclass(frozen=True)
class Service:
    """The cost estimate and the model loaders behind one route. Each loader takes a device."""

    work: Callable[[Any], list[float]]  # estimates each input's cost, and refuses a request that is too large
    load: Callable[[str | None], Model] | None  # the replicas' model, if any input can need one
    load_quick: Callable[[str | None], Model] | None = None  # a cheap model that the ingress tries first
    make_drift_metrics: Callable[[], DriftMetrics] | None = None


class Dispatcher:
    """Sends one route's requests to its model.

    A large request is sent one slice at a time, so that large requests take turns with each other.
    """

    def __init__(self, service: Service, send: Send) -> None:
        self.service = service
        self.send = send
        self.quick_model = service.load_quick("cpu") if service.load_quick else None
        self.drift_metrics = service.make_drift_metrics() if service.make_drift_metrics else None
        self.thread = ThreadPoolExecutor(1)
        self.large_requests = 0

    async def results(self, body: Any) -> bytes:
        """Return the response's JSON, or raise a `Refusal`. If cancelled, it starts no further slice."""
        work = self.service.work(body)
        if sum(work) <= SMALL_WORK:
            return await self._results(body, work)
        if self.large_requests >= MAX_LARGE_REQUESTS:  # keep the replicas' other slots for small requests
            raise Refusal(429, OVERLOADED)
        self.large_requests += 1
        try:
            return await self._results(body, work)
        finally:
            self.large_requests -= 1

    async def _results(self, body: Any, work: list[float]) -> bytes:
        results: list[Any] = [None] * len(work)
        if self.quick_model:
            await _fill_missing(results, body, reading_work(body), self._answer_in_ingress)
        await _fill_missing(results, body, work, self.send)
        if self.drift_metrics:
            self.drift_metrics.add(body, results)
        return b'{"results":[%b]}' % b",".join(results)

    async def _answer_in_ingress(self, body: Any, large: bool) -> Answer:
        assert self.quick_model is not None
        if not large:  # handing it to a thread would take longer than answering it
            return answers(self.quick_model, [body])[0]
        loop = asyncio.get_running_loop()
        return (await loop.run_in_executor(self.thread, answers, self.quick_model, [body]))[0]


async def _fill_missing(results: list[bytes | None], body: Any, work: list[float], send: Send) -> None:
    """Send the inputs that have no result yet, and store their results in `results`."""
    waiting = [row for row, result in enumerate(results) if result is None]
    large = sum(work[row] for row in waiting) > SMALL_WORK
    for rows in slices(waiting, work):
        answer = await send(body if len(rows) == len(results) else body.only(rows), large)
        if isinstance(answer, Refusal):
            raise answer
        for row, result in zip(rows, answer, strict=True):
            results[row] = result
