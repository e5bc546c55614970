"""Batching small requests in the ingress, since a call to a replica costs more than a short text does."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

_BUSY_REQUESTS = 8  # up to this many requests in flight, each is sent at once
_WAIT_SECONDS = 0.03
_MAX_REQUESTS = 16


class Gatherer:
    """Collects requests for a moment when the server is busy, and sends them in one call.

    It waits for a fixed time and not until the replica is free, so that Serve still sees its queue grow.
    """

    def __init__(self, send: Callable[[list[Any]], Awaitable[list[Any]]]) -> None:
        self.send = send
        self.in_flight = 0
        self.pending: tuple[list[Any], asyncio.Task[list[Any]]] | None = None

    async def ask(self, body: Any) -> Any:
        self.in_flight += 1
        try:
            if self.in_flight <= _BUSY_REQUESTS:
                return (await self.send([body]))[0]
            if self.pending is None or len(self.pending[0]) == _MAX_REQUESTS:
                self.pending = (fresh := list[Any]()), asyncio.create_task(self._send_soon(fresh))
            bodies, answers = self.pending
            bodies.append(body)
            index = len(bodies) - 1
            # Shielded, so that a client that disconnects doesn't cancel the others' requests.
            return (await asyncio.shield(answers))[index]
        finally:
            self.in_flight -= 1

    async def _send_soon(self, bodies: list[Any]) -> list[Any]:
        await asyncio.sleep(_WAIT_SECONDS)
        if self.pending and self.pending[0] is bodies:
            self.pending = None
        return await self.send(bodies)
