"""Servers for tests, all on loopback."""

import ipaddress
import socket
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil
import requests
from processes import job

from lengthwise.serve import local
from lengthwise.serve.gate import Access
from lengthwise.serve.offer import Offer
from lengthwise.serve.settings import ServeSettings


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_healthy(url):
    with suppress(requests.ConnectionError, requests.Timeout):
        return requests.get(f"{url}/health", timeout=10).status_code == 200
    return False


def listeners(running):
    """The name of each of a command's processes that listens on a port, and the address."""
    found = []
    for process in [psutil.Process(running.process.pid), *running.children()]:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    address = ipaddress.ip_address(connection.laddr.ip)
                    found.append((process.cmdline()[0], getattr(address, "ipv4_mapped", None) or address))
    return found


@contextmanager
def served(*options, key=""):
    port = free_port()
    with job("serve", "--port", port, *options, LENGTHWISE_API_KEY=key) as running:
        running.url = f"http://127.0.0.1:{port}"
        running.wait_until(lambda: is_healthy(running.url), pause=0.5)
        yield running


class LocalServer(local.LocalServer):
    """The server of `--engine local`, in this process. It notes the inputs that reach a model's queue."""

    def __init__(self, key=None, port=0, **settings):
        offer = Offer.prepare(ServeSettings.of(**settings))
        super().__init__(replace(offer, access=Access.of(key, False)), "cpu")
        self.sent, self.sent_to_classify = [], []
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def send(self, name, body, large):
        self.sent += body.inputs
        if name == "classify":
            self.sent_to_classify += body.inputs
        return await super().send(name, body, large)

    def __enter__(self):
        self.start(self.listener)
        return self

    def __exit__(self, *_):
        self.drain()
