"""The address that a server listens on."""

import os
import socket

import uvicorn
from starlette.types import ASGIApp

from lengthwise.core.errors import UsageError
from lengthwise.serve.gate import Access, is_loopback
from lengthwise.serve.settings import API_KEY_VARIABLE

HOST, PORT = "127.0.0.1", 8000  # by default

_KEEP_ALIVE_SECONDS = 90  # the same as Serve's proxy


def check_access(host: str, no_auth: bool) -> None:
    has_key = Access.of(os.environ.get(API_KEY_VARIABLE), False).digest is not None
    if not (is_loopback(host) or has_key or no_auth):
        raise UsageError(
            f"Others can reach {host}. Put a key in the environment variable {API_KEY_VARIABLE}, or let "
            "anyone in with --no-auth."
        )


def listening_socket(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UsageError(
            f"{host}:{port} can't be listened on ({error.strerror}). Check --port and --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a body waits 40 ms after its headers
    return listener


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def http_server(api: ASGIApp) -> uvicorn.Server:
    """Return a server that logs no request, since a query string is the user's text too."""
    return uvicorn.Server(
        uvicorn.Config(
            api, lifespan="off", log_config=None, access_log=False, timeout_keep_alive=_KEEP_ALIVE_SECONDS
        )
    )
