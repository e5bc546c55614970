"""A Hub that fails is told apart from a file that is missing. The Hub here is a server on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from lengthwise import Classifier, UsageError
from lengthwise.networks.model_files import find_file

MODEL, COMMIT = "someone/model", "1" * 40


class Hub(BaseHTTPRequestHandler):
    """It has a config.json alone, unless its server has a `failure` to answer with."""

    def do_HEAD(self):
        self.body = json.dumps({}).encode()
        status = self.server.failure or (200 if self.path.endswith("/config.json") else 404)
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": '"abc"', "Content-Length": len(self.body)}
        for name, value in (
            headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 and not self.server.failure else {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.failure, url = None, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the client's retries
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize("is_partly_cached", [False, True])
def test_a_failing_hub_is_named_as_the_cause(hub, status, is_partly_cached):
    if is_partly_cached:
        assert find_file(MODEL, "config.json")
    hub.failure = status
    with pytest.raises(UsageError, match=f"Hub answered with status {status}. Try again later"):
        Classifier.load(MODEL)


def test_what_the_cache_knows_outlasts_a_failure(hub):
    path = find_file(MODEL, "config.json")
    assert path and find_file(MODEL, "modules.json") is None
    hub.failure = 503
    assert find_file(MODEL, "config.json") == path and find_file(MODEL, "modules.json") is None


def test_offline_a_cached_model_has_the_files_that_are_cached(hub, monkeypatch):
    find_file(MODEL, "config.json")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_file(MODEL, "modules.json") is None
    with pytest.raises(UsageError, match="offline it must be in the cache"):
        find_file("someone/another", "modules.json")


def test_a_mirrors_plain_404_is_a_missing_file(hub):
    hub.failure = 404
    assert find_file(MODEL, "tokenizer.json") is None
