"""A killed command, repeated, ends with what an undisturbed one gives."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from processes import job
from safetensors.numpy import load_file, save_file
from support import QUICK_TRAINING, read_jsonl, real_reviews, topic_rows, write_jsonl

from lengthwise import Shortener

pytestmark = pytest.mark.slow

ON_RAY = ("--engine", "ray")  # and what is left is done in one process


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
    with job(*words, *ON_RAY) as running:
        running.wait_until(lambda: len(list(Path().glob(".out.jsonl.unfinished/part-*"))) >= 3)
        running.process.send_signal(sent)
        assert running.process.wait(60) == status
        # After kill -9, Ray's two agents try for a minute to tell the dead head that their raylet is gone.
        assert running.survivors(120 if sent == signal.SIGKILL else 30) == []
    assert not Path("out.jsonl").exists()
    assert "Continuing an interrupted run" in finished(*words)[1]
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]


def test_a_killed_actor_and_a_full_disk_lose_and_double_nothing(tiny_model):
    texts = [text for text, _ in real_reviews(4000)]
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    words = ["shorten", "in.jsonl", "-o", "out.jsonl", "--model", tiny_model()]
    with job(*words, *ON_RAY) as running:
        running.wait_until(lambda: len(list(Path().glob(".out.jsonl.unfinished/part-*"))) >= 3)
        # The system then refuses to write the whole output, as a full disk would. The parts are smaller.
        psutil.Process(running.process.pid).rlimit(psutil.RLIMIT_FSIZE, (2**22, 2**22))
        next(child for child in running.children() if _is_actor(child)).kill()
        status, _, errors = running.finish()
    assert status == 1 and "File too large" in errors and "Traceback" not in errors, errors
    assert not Path("out.jsonl").exists() and not list(Path().glob(".out.jsonl.unfinished/.*draft"))
    assert "4,000 of 4,000 rows are done" in finished(*words)[1]
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]


def _is_actor(process, kind="MapWorker"):
    with suppress(psutil.Error):
        return kind in " ".join(process.cmdline())


DEADLY_ROW = """
import os
from dataclasses import replace
from lengthwise.cli import main
from lengthwise.actors import Step
from lengthwise.shortening import job as shorten

def deadly(table):
    return os._exit(1) if "deadly" in table["text"].to_pylist() else table

own = shorten.shorten_job
shorten.shorten_job = lambda *given: replace(job := own(*given), steps=[Step.ready(deadly), *job.steps])
main()
"""


def test_a_row_that_always_kills_its_worker_ends_the_job():
    write_jsonl("in.jsonl", [{"text": "deadly" if number == 40 else "plain"} for number in range(100)])
    words = ["shorten", "in.jsonl", "-o", "out.csv", "--method", "head", "--limit", 100, *ON_RAY]
    with job(*words, program=(sys.executable, "-c", DEADLY_ROW)) as running:
        status, _, errors = running.finish()
    assert status == 1 and "died 4 times" in errors and "are 33 to 48" in errors, errors


def test_training_outlives_a_killed_worker_and_ends_with_the_same_weights(tiny_model):
    words = ["train", write_jsonl("in.jsonl", topic_rows(900)), "--model", tiny_model(), "--batch-size", 8]
    with job(*words, "-o", "model", "--checkpoint-steps", 20, *ON_RAY, "--json") as running:
        running.wait_until(Path(".model.unfinished/run/latest").exists)
        next(child for child in running.children() if _is_actor(child, "RayTrainWorker")).kill()
        status, output, errors = running.finish()
    assert status == 0 and "A worker was lost" in errors, errors
    assert 0 < json.loads(output)["resumed_from_step"] < json.loads(output)["steps"]
    finished(*words, "-o", "undisturbed")
    assert Path("model/model.safetensors").read_bytes() == Path("undisturbed/model.safetensors").read_bytes()


def test_a_training_that_diverges_is_not_tried_again(tiny_model):
    weights = load_file(file := Path(shutil.copytree(tiny_model(), "broken"), "model.safetensors"))
    save_file({name: own + float("nan") for name, own in weights.items()}, file, {"format": "pt"})
    words = ["train", write_jsonl("in.jsonl", topic_rows(200)), "-o", "model", "--model", "broken"]
    with job(*words, *ON_RAY) as running:
        status, _, errors = running.finish()
    assert status == 1 and "Lower --learning-rate" in errors and "was lost" not in errors, errors


@pytest.mark.parametrize(
    ("engine", "sent", "status"), [("ray", signal.SIGINT, 130), ("local", signal.SIGKILL, -9)]
)
def test_train_continues_from_its_checkpoint_to_the_same_weights(engine, sent, status):
    words = ["train", write_jsonl("in.jsonl", topic_rows(1600)), *QUICK_TRAINING, "--checkpoint-steps", 40]
    words += ["--epochs", 12]  # so that the run is still going when the signal arrives
    with job(*words, "-o", "model", "--engine", engine) as running:
        running.wait_until(Path(".model.unfinished/run/latest").exists)
        os.killpg(running.process.pid, sent)
        assert (running.finish()[0], running.survivors()) == (status, [])
    resumed, errors = finished(*words, "-o", "model")
    assert 0 < resumed["resumed_from_step"] < resumed["steps"] and "Continuing" in errors
    finished(*words, "-o", "undisturbed")
    assert Path("model/model.safetensors").read_bytes() == Path("undisturbed/model.safetensors").read_bytes()
