"""Getting one model's requests answered, so that a small one never waits for a large one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from lengthwise.serve.answering import Answer, Model, answers
from lengthwise.serve.errors import OVERLOADED, Refusal
from lengthwise.serve.settings import MAX_LARGE_REQUESTS
from lengthwise.serve.work import SMALL_WORK, reading_work, slices

# It takes a request or a slice of one, and whether that goes with the large ones.
Send = Callable[[Any, bool], Awaitable[Answer]]


@dataclass(frozen=True)
class Service:
    """What stands behind a route. Each loader takes a device."""

    work: Callable[[Any], list[float]]  # of each input; it refuses a request of too much
    load: Callable[[str | None], Model] | None  # the replicas' model, if any input can need one
    load_quick: Callable[[str | None], Model] | None = None  # one that is tried first, in the ingress


class Dispatcher:
    """A large request has one slice under way at a time, so large requests take turns with each other."""

    def __init__(self, service: Service, send: Send) -> None:
        self.service = service
        self.send = send
        self.quick_model = service.load_quick("cpu") if service.load_quick else None
        self.thread = ThreadPoolExecutor(1)
        self.large_requests = 0

    async def results(self, body: Any) -> bytes:
        """The response's JSON. It raises a `Refusal`, and if it is cancelled, begins no further slice."""
        work = self.service.work(body)
        if sum(work) <= SMALL_WORK:
            return await self._results(body, work)
        if self.large_requests >= MAX_LARGE_REQUESTS:  # the replicas' other places stay free for small ones
            raise Refusal(429, OVERLOADED)
        self.large_requests += 1
        try:
            return await self._results(body, work)
        finally:
            self.large_requests -= 1

    async def _results(self, body: Any, work: list[float]) -> bytes:
        results: list[Any] = [None] * len(work)
        if self.quick_model:
            await _fill(results, body, reading_work(body), self._answer_here)
        await _fill(results, body, work, self.send)
        return b'{"results":[%b]}' % b",".join(results)

    async def _answer_here(self, body: Any, large: bool) -> Answer:
        assert self.quick_model is not None
        if not large:  # handing it to a thread would take longer than answering it
            return answers(self.quick_model, [body])[0]
        loop = asyncio.get_running_loop()
        return (await loop.run_in_executor(self.thread, answers, self.quick_model, [body]))[0]


async def _fill(results: list[bytes | None], body: Any, work: list[float], send: Send) -> None:
    """Sends the inputs that have no result yet."""
    waiting = [row for row, result in enumerate(results) if result is None]
    large = sum(work[row] for row in waiting) > SMALL_WORK
    for rows in slices(waiting, work):
        answer = await send(body if len(rows) == len(results) else body.only(rows), large)
        if isinstance(answer, Refusal):
            raise answer
        for row, result in zip(rows, answer, strict=True):
            results[row] = result
