"""The FastAPI application."""

import asyncio
from collections.abc import Callable
from importlib.resources import files
from typing import Any, Protocol

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from lengthwise.core.stored import package_version
from lengthwise.serve import schemas
from lengthwise.serve.dispatch import Dispatcher
from lengthwise.serve.errors import ERROR_TYPES, Refusal, error_response
from lengthwise.serve.gate import Access, Gate, Traffic
from lengthwise.shortening.settings import METHODS

_OPTIONS = {"classify": "classifier", "generate": "generator"}
_CLIENT_DISCONNECTED = 499  # nginx's status for it. Only the metrics see it.
_SHOWN_PROBLEMS = 5
_PLAYGROUND = {
    "/": ("playground.html", "text/html"),
    "/playground.css": ("playground.css", "text/css"),
    "/playground.js": ("playground.js", "text/javascript"),
    "/playground.results.js": ("playground.results.js", "text/javascript"),
}
# The page loads nothing from elsewhere, and runs no script that a text could smuggle into it.
_PLAYGROUND_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "Cache-Control": "no-cache",
}


class Backend(Protocol):
    info: schemas.Info
    traffic: Traffic
    dispatchers: dict[str, Dispatcher]

    async def unready(self) -> list[str]: ...


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schemas.Error, "description": ERROR_TYPES[status]} for status in statuses}


def build_api(backend: Backend, access: Access) -> FastAPI:
    # FastAPIOffline bundles the scripts of /docs, so that the page works without internet access.
    api = FastAPIOffline(
        title="lengthwise", version=package_version(), redoc_url=None, redirect_slashes=False
    )
    api.add_middleware(Gate, access=access, traffic=backend.traffic)
    api.exception_handler(RequestValidationError)(_on_validation_error)
    api.exception_handler(HTTPException)(_on_http_error)
    auth_options: dict[str, Any] = {"openapi_extra": {"security": [{"key": []}]}} if access.digest else {}
    post_options: dict[str, Any] = auth_options | {"responses": _errors(401, 413, 422, 429, 503)}

    @api.post("/v1/shorten", response_model=schemas.ShortTexts, **post_options)
    async def shorten(body: schemas.ShortenBody, request: Request) -> Response:
        """Shorten each text to the words that matter."""
        if not (methods := backend.info.methods):
            return error_response(
                503, "This server shortens nothing. That needs the whole install, and --methods."
            )
        body.method = body.method or methods[0]
        if body.method in methods:
            return await _respond(backend, "shorten", body, request)
        hint = f"{body.method} in --methods"
        if METHODS[body.method].learns:
            hint = f"--shortener DIR, such as a model from `lengthwise train --shorten {body.method}`"
        return error_response(422, f"This server offers {', '.join(methods)}. Start it with {hint}.")

    @api.post("/v1/classify", response_model=schemas.Predictions, **post_options)
    async def classify(body: schemas.ClassifyBody, request: Request) -> Response:
        """Classify each text. Needs `--classifier`."""
        return await _respond(backend, "classify", body, request)

    @api.post("/v1/generate", response_model=schemas.GeneratedTexts, **post_options)
    async def generate(body: schemas.GenerateBody, request: Request) -> Response:
        """Write a text from keywords, or from another text's. Needs `--generator`."""
        return await _respond(backend, "generate", body, request)

    @api.get("/v1/info", responses=_errors(401, 503), **auth_options)
    async def info() -> schemas.Info:
        """The methods, labels and limits of this server."""
        return backend.info

    @api.get("/health", response_model=schemas.Health, responses=_errors(503))
    async def health() -> Response:
        """200 once every model has a replica that is loaded."""
        if waiting := await backend.unready():
            return error_response(503, f"No replica is ready for: {', '.join(waiting)}.")
        return JSONResponse({"status": "ready"})

    for dispatcher in backend.dispatchers.values():
        if dispatcher.drift_metrics:
            backend.traffic.registry.register(dispatcher.drift_metrics)

    @api.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(backend.traffic.registry), media_type=CONTENT_TYPE_LATEST)

    for path, (name, media_type) in _PLAYGROUND.items():
        api.add_route(path, _static_file(name, media_type), include_in_schema=False)

    components = api.openapi()["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    if backend.info.classifier_reads_pairs:
        components["schemas"]["ClassifyBody"]["examples"][0]["pairs"] = ["The film was well acted."]
    return api


async def _respond(backend: Backend, name: str, body: Any, request: Request) -> Response:
    """Answer a request with the named model, and cancel the work if the client disconnects."""
    if name not in backend.dispatchers:
        option = _OPTIONS[name]
        return error_response(
            503, f"This server has no {option}. Start it with --{option} MODEL, or add it to its config."
        )
    results = asyncio.ensure_future(backend.dispatchers[name].results(body))
    disconnected = asyncio.ensure_future(request.receive())  # after the body, only a disconnect can arrive
    try:
        await asyncio.wait([results, disconnected], return_when=asyncio.FIRST_COMPLETED)
        if not results.done():
            return Response(status_code=_CLIENT_DISCONNECTED)
        response = Response(results.result(), media_type="application/json")
    except Refusal as refusal:
        return error_response(refusal.status, refusal.message)
    finally:
        results.cancel()
        disconnected.cancel()
    backend.traffic.inputs.labels(f"/v1/{name}").inc(len(body.inputs))
    return response


def _static_file(name: str, media_type: str) -> Callable[[Request], Response]:
    content = (files("lengthwise.serve") / name).read_bytes()
    return lambda request: Response(content, headers=_PLAYGROUND_HEADERS, media_type=media_type)


async def _on_validation_error(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        return error_response(422, "Send JSON, with the header Content-Type: application/json")
    problems = []
    for problem in error.errors()[:_SHOWN_PROBLEMS]:
        location = "" if problem["type"] == "json_invalid" else ".".join(map(str, problem["loc"][1:]))[:100]
        problems.append(f"{location or 'body'}: {problem['msg'].removeprefix('Value error, ')}")
    return error_response(422, "; ".join(problems))


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    status = error.status_code if error.status_code in ERROR_TYPES else 422
    response = error_response(status, f"{error.detail}. The routes are described at /docs.")
    response.headers.update(error.headers or {})
    return response
