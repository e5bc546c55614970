"""The one deployment that speaks HTTP. It holds no model."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, RayServeException
from starlette.responses import JSONResponse, Response

from lengthwise.serve.errors import error_response
from lengthwise.serve.gate import Access, Traffic
from lengthwise.serve.gathering import Gatherer
from lengthwise.serve.routes import build_api
from lengthwise.serve.schemas import Info

_OPTIONS = {"classify": "classifier", "generate": "generator"}
_TRIES = 2  # a request outlives a killed replica, and can't kill more than two
_STATUS_SECONDS = 0.5


@serve.ingress()
class Ingress:
    def __init__(self, handles: dict[str, Any], info: Info, access: Access) -> None:
        self.handles, self.info, self.access, self.traffic = handles, info, access, Traffic()
        self.gatherers = {name: Gatherer(handle.answer.remote) for name, handle in handles.items()}
        self.application = serve.get_replica_context().app_name
        self.checked, self.waiting = 0.0, list(handles)

    def __serve_build_asgi_app__(self) -> Any:
        return build_api(self, self.access)

    async def ask(self, name: str, body: Any) -> Response:
        if name not in self.handles:
            option = _OPTIONS[name]
            return error_response(
                503,
                f"This server has no {option}. Start it with --{option} MODEL, or add it to its config.",
            )
        if not body.inputs:
            return JSONResponse({"results": []})
        for tried in range(_TRIES):
            try:
                with suppress(RayActorError):
                    # A second try goes alone, in case a neighbour killed the replica.
                    alone = bool(tried) or name == "generate"
                    status, content = await self.gatherers[name].ask(body, alone)
                    self.traffic.inputs.labels(f"/v1/{name}").inc(len(body.inputs) * (status == 200))
                    return Response(content, status, media_type="application/json")
            except BackPressureError:
                return error_response(429, "Too many requests are waiting. Try again shortly.")
            except RayServeException:
                break
        return error_response(503, "The model's replica was lost. Try again once /health is ready.")

    async def unready(self) -> list[str]:
        """Asked of the controller, since a question to a busy replica would wait in its queue."""
        if time.monotonic() - self.checked > _STATUS_SECONDS:
            self.checked = time.monotonic()
            found = (await asyncio.to_thread(serve.status)).applications[self.application].deployments
            self.waiting = [name for name in self.handles if not _is_ready(found.get(name))]
        return self.waiting

    async def drain(self) -> None:
        """Take no more requests, and return when those in flight are answered."""
        self.traffic.draining = True
        while self.traffic.in_flight:
            await asyncio.sleep(0.05)


def _is_ready(deployment: Any) -> bool:
    """One that was scaled to nothing on purpose is healthy, and starts with the next request."""
    if deployment is None:
        return False
    return bool(deployment.replica_states.get("RUNNING")) or deployment.status == "HEALTHY"
