"""`label` with a real chat model on loopback: SmolLM2 behind `transformers serve`."""

import sys
from pathlib import Path

import pytest
from processes import job
from servers import free_port, is_healthy
from support import TOPICS, cli_json, read_jsonl, topic_rows, write_jsonl

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def test_a_real_server_teaches_and_no_answer_is_paid_for_twice():
    program, port = (str(Path(sys.executable).with_name("transformers")),), free_port()
    words = [
        "label",
        write_jsonl("in.jsonl", topic_rows(60, filler=lambda label, draw: 2)),
        "-o",
        "out.jsonl",
    ]
    words += ["--labels", ",".join(TOPICS), "--stages", "linear", "--max-calls", 24, "--concurrency", 2]
    words += ["--teacher", MODEL, "--teacher-url", f"http://127.0.0.1:{port}/v1"]
    with job("serve", MODEL, "--host", "127.0.0.1", "--port", port, program=program) as server:
        server.wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}"), pause=0.5)
        first = cli_json(*words)
    taught = [row for row in read_jsonl("out.jsonl") if row["answered_by"] == "teacher"]
    assert 0 < len(taught) <= first["calls"] <= 24 and first["prompt_tokens"] > 50 * first["calls"]
    assert {row["prediction"] for row in taught} <= {*TOPICS, None}
    assert sum(row["prediction"] is not None for row in taught) > len(taught) / 2
    assert cli_json(*words, "--overwrite")["calls"] == 0  # the server has ended
