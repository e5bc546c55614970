"""Middleware that checks each request before it is parsed: authorization, size, load and shutdown."""

import hashlib
import hmac
import ipaddress
import time
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lengthwise.serve.errors import OVERLOADED, error_response
from lengthwise.serve.settings import API_KEY_VARIABLE, MAX_BODY_BYTES, MAX_OPEN_REQUESTS

MODEL_ROUTES = ("/v1/shorten", "/v1/classify", "/v1/generate")
_TOO_LARGE = f"A body holds at most {MAX_BODY_BYTES:,} bytes. Send fewer texts at a time."


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@dataclass(frozen=True)
class Access:
    """Who may call the server.

    Only the API key's hash is kept, because others on a cluster can read a deployment's arguments.
    """

    digest: bytes | None
    open_to_all: bool

    @classmethod
    def of(cls, key: str | None, open_to_all: bool) -> Self:
        return cls(
            hashlib.sha256(key.strip().encode()).digest() if key and key.strip() else None, open_to_all
        )

    def refusal(self, scope: Scope, headers: Headers) -> str | None:
        """Return why a request is unauthorized, or None if it is allowed."""
        if self.digest is not None:
            kind, _, key = headers.get("authorization", "").partition(" ")
            given = hashlib.sha256(key.strip().encode("latin-1")).digest()
            allowed = hmac.compare_digest(given, self.digest) and kind.lower() == "bearer"
            return None if allowed else "Send the API key as: Authorization: Bearer KEY"
        if self.open_to_all or (is_loopback((scope.get("client") or [None])[0]) and _names_loopback(headers)):
            return None
        return (
            f"Without a key, this server only answers its own machine. Start it with {API_KEY_VARIABLE} set."
        )


def _names_loopback(headers: Headers) -> bool:
    """Return whether the Host and Origin headers both name a loopback address.

    The client's address is not enough: a page from any site can make a local browser call loopback.
    """
    try:
        urls = ["//" + headers.get("host", "localhost"), headers.get("origin", "//localhost")]
        return all(is_loopback(urlsplit(url).hostname) for url in urls)
    except ValueError:
        return False


class Traffic:
    """The Prometheus metrics, the number of requests in flight, and whether the server is draining."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "lengthwise_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "lengthwise_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.inputs = Counter("lengthwise_inputs", "Inputs answered.", ["route"], registry=registry)
        self.in_flight = 0
        self.draining = False
        gauge = Gauge("lengthwise_requests_in_flight", "Requests being answered.", registry=registry)
        gauge.set_function(lambda: self.in_flight)


@dataclass
class Gate:
    app: ASGIApp
    access: Access
    traffic: Traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        traffic = self.traffic
        started = time.perf_counter()
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        route = path if path in MODEL_ROUTES else "other"
        status = 0

        async def send_and_count(message: Message) -> None:
            nonlocal status
            if starts := message["type"] == "http.response.start":
                status = message["status"]
                traffic.requests.labels(route, status).inc()
                traffic.seconds.labels(route).observe(time.perf_counter() - started)
            if status != 413:
                await send(message)
            elif starts:  # Starlette's own reply is not in the form of our errors
                await error_response(413, _TOO_LARGE)(scope, receive, send)

        traffic.in_flight += 1
        try:
            answer = self._refusal(scope, path) or RequestBodyLimitMiddleware(self.app, MAX_BODY_BYTES)
            await answer(scope, receive, send_and_count)
        finally:
            traffic.in_flight -= 1

    def _refusal(self, scope: Scope, path: str) -> Response | None:
        headers = Headers(scope=scope)
        if path.startswith(("/v1", "/metrics")) and (problem := self.access.refusal(scope, headers)):
            return error_response(401, problem)
        if self.traffic.draining:
            return error_response(503, "The server is shutting down.")
        if path in MODEL_ROUTES and self.traffic.in_flight > MAX_OPEN_REQUESTS:
            return error_response(429, OVERLOADED)
        return None
