"""The server in one process, without Ray. As in a replica, each model has two queues and two threads."""

import asyncio
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from lengthwise.serve import settings as limits
from lengthwise.serve.answering import Answer, Model, answers
from lengthwise.serve.dispatch import Dispatcher
from lengthwise.serve.errors import OVERLOADED, Refusal
from lengthwise.serve.gate import Traffic
from lengthwise.serve.listening import http_server
from lengthwise.serve.offer import Offer
from lengthwise.serve.routes import build_api


class _Queue:
    """Answers requests on one thread. A batch forms from those that arrive during the last one."""

    def __init__(self, model: Model, max_waiting: int) -> None:
        self.model, self.max_waiting = model, max_waiting
        self.waiting: list[tuple[Any, asyncio.Future[Answer]]] = []
        self.thread = ThreadPoolExecutor(1)
        self.working: asyncio.Task[None] | None = None

    async def ask(self, body: Any) -> Answer:
        if len(self.waiting) >= self.max_waiting:
            return Refusal(429, OVERLOADED)
        self.waiting.append((body, answer := asyncio.get_running_loop().create_future()))
        if self.working is None or self.working.done():
            self.working = asyncio.create_task(self._work())
        return await answer

    async def _work(self) -> None:
        # A future is done early if its client has gone.
        while wanted := [(body, answer) for body, answer in self.waiting if not answer.done()]:
            batch, self.waiting = wanted[: limits.BATCH_REQUESTS], wanted[limits.BATCH_REQUESTS :]
            bodies = [body for body, _ in batch]
            results = await asyncio.get_running_loop().run_in_executor(
                self.thread, answers, self.model, bodies
            )
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    answer.set_result(result)
        self.waiting = []


class LocalServer:
    """Loads the models, and serves them from a thread of this process."""

    def __init__(self, offer: Offer, device: str | None) -> None:
        self.info, self.traffic = offer.info, Traffic()
        self._queues: dict[tuple[str, bool], _Queue] = {}
        for name, service in offer.services.items():
            if service.load:
                model = service.load(device)
                room = limits.MAX_LARGE_REQUESTS + limits.MAX_QUEUED[name]
                self._queues |= {(name, large): _Queue(model, room) for large in (False, True)}
        self.dispatchers = {
            name: Dispatcher(service, partial(self.send, name)) for name, service in offer.services.items()
        }
        self._server = http_server(build_api(self, offer.access))

    async def send(self, name: str, body: Any, large: bool) -> Answer:
        return await self._queues[name, large].ask(body)

    async def unready(self) -> list[str]:
        return []

    def start(self, listener: socket.socket) -> None:
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def drain(self) -> None:
        """Take no more requests, and return when those in flight are answered."""
        self.traffic.draining = True
        deadline = time.monotonic() + limits.DRAIN_SECONDS
        while self.traffic.in_flight and time.monotonic() < deadline:
            time.sleep(0.05)
        self._server.should_exit = True
        self._thread.join(max(deadline - time.monotonic(), 1))
