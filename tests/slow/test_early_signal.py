"""A server answers a moment before its command knows that it is up."""

import json
import signal
import sys

import pytest
from processes import job
from servers import free_port, is_healthy

pytestmark = pytest.mark.slow

# The command, with that moment drawn out.
LATE_TO_NOTICE = """
import time
from lengthwise.cli import main
from lengthwise.engines.ray import start

def connect(*args, connect=start.connect, **options):
    connect(*args, **options)
    from ray import serve
    serve.run = lambda *args, run=serve.run, **options: (run(*args, **options), time.sleep(600))

start.connect = connect
main()
"""


def test_sigterm_just_after_the_first_answer_ends_the_server_in_good_order():
    port, program = free_port(), (sys.executable, "-c", LATE_TO_NOTICE)
    with job("serve", "--port", port, "--methods", "head", "--json", program=program) as server:
        server.wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}"))
        server.process.send_signal(signal.SIGTERM)
        status, output, errors = server.finish()
        assert (status, server.survivors()) == (0, []), errors
        assert json.loads(output)["url"].endswith(f":{port}") and "requests in flight" in errors
