"""A Hub that refuses a model, played by a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from lengthwise import Classifier, Shortener, UsageError


class Gated(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()


@pytest.mark.parametrize("load", [lambda name: Shortener(model=name), Classifier.load])
def test_a_gated_model_names_the_token(load, monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        try:
            with pytest.raises(UsageError, match=r"'someone/guarded' is gated.* HF_TOKEN"):
                load("someone/guarded")
        finally:
            server.shutdown()
