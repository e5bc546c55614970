"""The deployment that handles HTTP. It runs no neural network, and sends such work to replicas."""

import asyncio
import time
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, RayServeException

from lengthwise.serve.answering import Answer
from lengthwise.serve.dispatch import Dispatcher, Service
from lengthwise.serve.errors import OVERLOADED, Refusal
from lengthwise.serve.gate import Access, Traffic
from lengthwise.serve.gathering import Gatherer
from lengthwise.serve.listening import http_server, listening_socket
from lengthwise.serve.replica import bind_to_node_address
from lengthwise.serve.routes import build_api
from lengthwise.serve.schemas import Info

_STATUS_SECONDS = 0.5


@serve.ingress()
class Ingress:
    async def __init__(  # type: ignore[misc]
        self,
        handles: dict[str, Any],
        services: dict[str, Service],
        info: Info,
        access: Access,
        address: tuple[str, int] | None,
    ) -> None:
        """Listen at `address` if there is one. Otherwise Serve's proxy forwards the requests."""
        bind_to_node_address()
        self.handles = handles
        self.info = info
        self.traffic = Traffic()
        self.gatherers = {name: Gatherer(partial(_call, each.answer_small)) for name, each in handles.items()}
        self.dispatchers = {
            name: Dispatcher(service, partial(self._send, name)) for name, service in services.items()
        }
        context = serve.get_replica_context()
        self.application = context.app_name
        # /health waits for the ingress too. It listens before Serve knows that it is up, and until then a
        # signal would cut requests off.
        self.deployments = [*handles, context.deployment]
        self.checked = 0.0
        self.waiting = self.deployments
        self.api = build_api(self, access)
        self.listening = self._listen(*address) if address else None

    def __serve_build_asgi_app__(self) -> Any:
        return self.api

    def _listen(self, host: str, port: int) -> asyncio.Task[None]:
        self.server = http_server(self.api)
        # Use a fresh context, or Serve would treat every call as part of one request.
        return asyncio.create_task(self.server.serve([listening_socket(host, port)]), context=Context())

    async def _send(self, name: str, body: Any, large: bool) -> Answer:
        """Send a request to a replica. If the replica dies, retry once, so no request kills more than two."""
        method = self.handles[name].answer_large if large else self.handles[name].answer_small
        try:
            with suppress(RayActorError):
                if large or name == "generate":
                    return (await _call(method, [body]))[0]
                return await self.gatherers[name].ask(body)
            return (await _call(method, [body]))[0]  # alone, in case another request killed the replica
        except BackPressureError:
            return Refusal(429, OVERLOADED)
        except (RayActorError, RayServeException):
            return Refusal(503, "The model's replica was lost. Try again once /health is ready.")

    async def unready(self) -> list[str]:
        """Return the deployments that aren't ready.

        It asks Serve's controller, since a call to a busy replica would wait in its queue.
        """
        if time.monotonic() - self.checked > _STATUS_SECONDS:
            self.checked = time.monotonic()
            statuses = (await asyncio.to_thread(serve.status)).applications[self.application].deployments
            self.waiting = [name for name in self.deployments if not _is_ready(statuses.get(name))]
        return self.waiting

    async def drain(self) -> None:
        """Take no more requests, and return when those in flight are answered."""
        self.traffic.draining = True
        while self.traffic.in_flight:
            await asyncio.sleep(0.05)
        if self.listening:
            self.server.should_exit = True
            await self.listening  # which sends what is left of the last responses


async def _call(method: Any, bodies: list[Any]) -> list[Answer]:
    response = method.remote(bodies)
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()  # so that the replica drops it from its queue
        raise


def _is_ready(deployment: Any) -> bool:
    """Return whether a deployment can take requests. One that was scaled to zero starts on demand."""
    if deployment is None:
        return False
    return bool(deployment.replica_states.get("RUNNING")) or deployment.status == "HEALTHY"
