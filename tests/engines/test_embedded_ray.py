"""The command's own Ray: on loopback, behind a token, quiet, and gone after Ctrl-C."""

import ipaddress
import os
import signal
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from processes import job
from support import real_reviews, write_jsonl


@pytest.fixture
def proxy():
    """A proxy on loopback that forwards nothing, and records what it was asked for."""
    requests = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        names = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        yield requests, names | {name.upper(): value for name, value in names.items()}
        server.shutdown()


def is_loopback(address):
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def answers_with_token(address, environment):
    script = "import sys, ray; ray._raylet.GcsClient(address=sys.argv[1]).get_all_node_info(timeout=5)"
    limits = {"RAY_py_gcs_connect_timeout_s": "2", "RAY_gcs_rpc_server_connect_timeout_s": "2"}
    return not subprocess.run(
        [sys.executable, "-c", script, address], env=environment | limits, capture_output=True, timeout=90
    ).returncode


def test_it_stays_on_loopback_behind_a_token_and_ctrl_c_leaves_nothing(proxy, tiny_model):
    requests, through_proxy = proxy
    write_jsonl("in.jsonl", [{"text": text} for text, _ in real_reviews(20_000)] * 4)
    words = ["shorten", "in.jsonl", "-o", "out.csv", "--model", tiny_model(), "--engine", "ray"]
    with job(*words, **through_proxy) as running:
        addresses = set()

        def two_parts_are_done():
            for process in [psutil.Process(running.process.pid), *running.children()]:
                with suppress(psutil.Error):
                    addresses.update(
                        end.ip
                        for link in process.net_connections()
                        for end in (link.laddr, link.raddr)
                        if end
                    )
            return len(list(Path().glob(".out.csv.unfinished/part-*"))) >= 2

        running.wait_until(two_parts_are_done, pause=0.25)
        assert addresses and all(map(is_loopback, addresses)), addresses
        assert requests == []

        raylet = next(process for process in running.children() if process.name() == "raylet")
        head = next(word for word in raylet.cmdline() if word.startswith("--gcs-address=")).partition("=")[2]
        assert answers_with_token(head, raylet.environ())
        assert not answers_with_token(head, raylet.environ() | {"RAY_AUTH_TOKEN": "wrong"})

        os.killpg(running.process.pid, signal.SIGINT)
        status, output, errors = running.finish()
        assert (status, output, running.survivors()) == (130, "", [])
    steps = [line.split(":")[0].split(".")[0] for line in errors.splitlines() if not line.startswith("  ")]
    assert steps == ["Starting Ray", "Scanning in", "Loading the model", "Shortening", "Interrupted"]
    assert not Path("out.csv").exists()

    # The proxy would have heard of a request, had there been one.
    probe = f"import requests; requests.get('{through_proxy['http_proxy']}/probe', timeout=5)"
    subprocess.run(
        [sys.executable, "-c", probe],
        env=os.environ | through_proxy | {"no_proxy": "", "NO_PROXY": ""},
        capture_output=True,
    )
    assert len(requests) == 1 and requests[0].startswith(b"GET http://127.0.0.1")
