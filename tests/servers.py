"""Servers for tests, all on loopback."""

import socket
from contextlib import contextmanager, suppress

import requests
from processes import job


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_healthy(url):
    with suppress(requests.ConnectionError, requests.Timeout):
        return requests.get(f"{url}/health", timeout=10).status_code == 200
    return False


@contextmanager
def served(*options, key=""):
    port = free_port()
    with job("serve", "--port", port, *options, LENGTHWISE_API_KEY=key) as running:
        running.url = f"http://127.0.0.1:{port}"
        running.wait_until(lambda: is_healthy(running.url), pause=0.5)
        yield running
