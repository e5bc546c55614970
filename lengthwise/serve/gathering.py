"""Sending small requests to a replica together, since Serve's hand-over costs more than a short text does."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

_BUSY_REQUESTS = 8  # in flight. With fewer, nobody waits.
_WAIT_SECONDS = 0.03
_MAX_REQUESTS = 16


class Gatherer:
    """It waits by the clock and not for the replica, so that Serve still sees a queue grow."""

    def __init__(self, send: Callable[[list[Any]], Awaitable[list[Any]]]) -> None:
        self.send = send
        self.in_flight = 0
        self.open: tuple[list[Any], asyncio.Task[list[Any]]] | None = None

    async def ask(self, body: Any) -> Any:
        self.in_flight += 1
        try:
            if self.in_flight <= _BUSY_REQUESTS:
                return (await self.send([body]))[0]
            if self.open is None or len(self.open[0]) == _MAX_REQUESTS:
                self.open = (fresh := list[Any]()), asyncio.create_task(self._send_soon(fresh))
            bodies, answers = self.open
            bodies.append(body)
            place = len(bodies) - 1
            return (await asyncio.shield(answers))[place]  # a client that hangs up ends no other's request
        finally:
            self.in_flight -= 1

    async def _send_soon(self, bodies: list[Any]) -> list[Any]:
        await asyncio.sleep(_WAIT_SECONDS)
        if self.open and self.open[0] is bodies:
            self.open = None
        return await self.send(bodies)
