"""Jobs on clusters of other shapes, each in a process of its own."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
from processes import job
from support import BERT_TINY, read_jsonl, topic_rows, write_jsonl

import lengthwise
from lengthwise import Shortener

pytestmark = pytest.mark.slow

ON_OWN_RAY = """
import json, sys
from lengthwise.cli import app
from lengthwise.engines.ray.start import start_embedded
start_embedded(**json.loads(sys.argv[1]))
app(sys.argv[2:])
"""
AFTER_IMPORTING_RAY = """
import ray, lengthwise
lengthwise.connect(cpus=1)
print(ray.nodes()[0]["NodeManagerAddress"], ray._raylet.get_authentication_mode())
"""


def run_on(shape, *words):
    with job(
        json.dumps(shape), *words, "--engine", "ray", "--json", program=(sys.executable, "-c", ON_OWN_RAY)
    ) as running:
        status, output, errors = running.finish()
    assert status == 0, errors
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize(
    ("shape", "workers"),
    # Ray's GPUs are only a count, so the last shape runs the pools of a GPU job on the CPU.
    [({"num_cpus": 1}, 1), ({"num_cpus": 5}, 5), ({"num_cpus": 2, "num_gpus": 1}, 3)],
)
def test_shorten_neither_stalls_nor_changes(tiny_model, reviews, shape, workers):
    texts = [text for text, _ in reviews]
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    assert (
        run_on(shape, "shorten", "in.jsonl", "-o", "out.jsonl", "--model", tiny_model())["workers"] == workers
    )
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]


def test_a_carried_scorer_and_the_classifier_share_one_gpu(tiny_model):
    model, rows = "model", topic_rows(200)
    lengthwise.train(
        rows, model, model=tiny_model(), shorten="attention", scorer_model=tiny_model(), epochs=1
    )
    words = ["predict", model, write_jsonl("in.jsonl", rows), "-o", "out.jsonl"]
    run_on({"num_cpus": 2, "num_gpus": 1}, *words)
    expected = [row["score"] for row in lengthwise.predict(rows, model)]
    assert [row["score"] for row in read_jsonl("out.jsonl")] == pytest.approx(expected, abs=1e-5)


def test_train_does_not_stall_on_one_cpu():
    options = ["--model", BERT_TINY, "--epochs", 2, "--shorten", "guided", "--scorer-model", BERT_TINY]
    result = run_on(
        {"num_cpus": 1}, "train", write_jsonl("in.jsonl", topic_rows(90)), "-o", "model", *options
    )
    assert result["steps"] == 6


def test_connect_guards_a_ray_that_was_imported_first():
    with job(program=(sys.executable, "-c", AFTER_IMPORTING_RAY)) as running:
        status, output, errors = running.finish()
    assert status == 0, errors
    address, mode = output.split()
    assert address == "127.0.0.1" and mode in ("1", "AuthenticationMode.TOKEN")


def test_a_gpu_that_torch_cant_use_is_left_alone_and_ray_leaves_no_session_folder():
    words = ["train", write_jsonl("in.jsonl", topic_rows(60)), "-o", "model", "--model", BERT_TINY]
    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 characters
        found = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "0", "RAY_TMPDIR": short}
        with job(*words, "--epochs", 1, "--engine", "ray", **found) as running:
            status, _, errors = running.finish()
        assert status == 0, errors
        assert [path.name for path in Path(short).rglob("*") if path.name != "ray"] == []
