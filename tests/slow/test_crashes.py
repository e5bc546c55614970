"""A killed command, repeated, ends with what an undisturbed one gives."""

import json
import os
import signal
from pathlib import Path

import pytest
from processes import job
from support import QUICK_TRAINING, read_jsonl, real_reviews, topic_rows, write_jsonl

from lengthwise import Shortener

pytestmark = pytest.mark.slow


def finished(*words):
    with job(*words, "--json") as running:
        status, output, errors = running.finish()
    assert status == 0, errors
    return json.loads(output), errors


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)])
def test_shorten_continues_after_a_kill(tiny_model, sent, status):
    texts = [text for text, _ in real_reviews(4000)]
    words = [
        "shorten",
        write_jsonl("in.jsonl", [{"text": text} for text in texts]),
        "-o",
        "out.jsonl",
        "--model",
        tiny_model(),
    ]
    with job(*words) as running:
        running.wait_until(lambda: len(list(Path().glob(".out.jsonl.unfinished/part-*"))) >= 3)
        running.process.send_signal(sent)
        assert running.process.wait(60) == status
        assert sent == signal.SIGKILL or running.survivors() == []
    assert not Path("out.jsonl").exists()
    assert "Continuing an interrupted run" in finished(*words)[1]
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]


def test_train_continues_from_its_checkpoint_after_ctrl_c_to_the_same_weights():
    words = ["train", write_jsonl("in.jsonl", topic_rows(1600)), *QUICK_TRAINING, "--checkpoint-steps", 40]
    with job(*words, "-o", "model") as running:
        running.wait_until(
            lambda: (
                any(Path().glob(".model.unfinished/run/checkpoint_manager_snapshot.json"))
                and len({*Path().glob(".model.unfinished/run/checkpoint_*/state.pt")}) > 1
            )
        )
        os.killpg(running.process.pid, signal.SIGINT)
        assert (running.finish()[0], running.survivors()) == (130, [])
    resumed, errors = finished(*words, "-o", "model")
    assert 0 < resumed["resumed_from_step"] < resumed["steps"] and "Continuing" in errors
    finished(*words, "-o", "undisturbed")
    assert Path("model/model.safetensors").read_bytes() == Path("undisturbed/model.safetensors").read_bytes()
