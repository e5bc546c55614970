"""Servers for tests, all on loopback."""

import ipaddress
import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import requests
import uvicorn
from processes import job

from lengthwise.serve.answering import answers
from lengthwise.serve.application import Offer
from lengthwise.serve.dispatch import Dispatcher
from lengthwise.serve.gate import Access, Traffic
from lengthwise.serve.routes import build_api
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


class LocalServer:
    """What `lengthwise serve` offers, without Ray."""

    def __init__(self, key=None, port=0, **settings):
        offer = Offer.prepare(ServeSettings.of(**settings))
        self.info = offer.info
        self.traffic = Traffic()
        self.models = {name: offer.services[name].load("cpu") for name in offer.deployments}
        self.dispatchers = {
            name: Dispatcher(service, partial(self.send, name)) for name, service in offer.services.items()
        }
        self.sent = []  # the inputs that a replica would have got
        self.sent_to_classify = []
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.server = uvicorn.Server(
            uvicorn.Config(build_api(self, Access.of(key, False)), log_level="error")
        )
        self.thread = threading.Thread(target=self.server.run, args=([self.listener],), daemon=True)

    async def send(self, name, body, large):
        self.sent += body.inputs
        if name == "classify":
            self.sent_to_classify += body.inputs
        return answers(self.models[name], [body])[0]

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()
