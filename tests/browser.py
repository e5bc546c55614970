"""Headless Chromium, and the server's routes over models in this process, all on loopback."""

import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import sync_playwright
from starlette.responses import Response

from lengthwise.core.serve_settings import ServeSettings
from lengthwise.serve.application import Offer
from lengthwise.serve.gate import Access, Traffic
from lengthwise.serve.replica import answers
from lengthwise.serve.routes import build_api

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


class LocalServer:
    """What `lengthwise serve` offers, without Ray."""

    def __init__(self, key=None, **settings):
        offer = Offer.prepare(ServeSettings.of(**settings))
        self.info, self.traffic = offer.info, Traffic()
        self.models = {name: load("cpu") for name, load in offer.loaders.items()}
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.server = uvicorn.Server(
            uvicorn.Config(build_api(self, Access.of(key, False)), log_level="error")
        )
        self.thread = threading.Thread(target=self.server.run, args=([self.listener],), daemon=True)

    async def ask(self, name, body):
        ((status, content),) = answers(self.models[name], [body])
        return Response(content, status, media_type="application/json")

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()
