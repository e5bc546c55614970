"""The release itself, taken from git, is stopped half way. Today's code finishes its work without Ray."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from processes import job
from safetensors.numpy import load_file
from support import QUICK_TRAINING, ROOT, cli, cli_json, read_jsonl, real_reviews, topic_rows, write_jsonl

from lengthwise import Shortener

pytestmark = pytest.mark.slow

RELEASE = "5515b55"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "release.tar"
    if subprocess.run(["git", "archive", "-o", archive, RELEASE, "lengthwise"], cwd=ROOT).returncode:
        pytest.skip(f"This checkout lacks commit {RELEASE}.")
    shutil.unpack_archive(archive, folder, filter="data")
    return str(folder)


def interrupt(release, words, is_half_way):
    with job(*words, PYTHONPATH=release) as running:
        running.wait_until(is_half_way)
        os.killpg(running.process.pid, signal.SIGINT)
        assert running.finish()[0] == 130


def test_its_shortening_is_finished(release, tiny_model):
    texts = [text for text, _ in real_reviews(4000)]
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    words = ["shorten", "in.jsonl", "-o", "out.jsonl", "--model", tiny_model()]
    interrupt(release, words, lambda: len(list(Path().glob(".out.jsonl.unfinished/part-*"))) >= 3)
    done = pq.read_table(sorted(Path().glob(".out.jsonl.unfinished/part-*"))).to_pydict()
    assert "Continuing an interrupted run" in cli(*words, "--engine", "local").stderr
    # Its finished rows stay as it wrote them, though it could part a hashtag or a link.
    expected = dict(zip(texts, Shortener(model=tiny_model()).transform(texts), strict=True))
    expected |= zip(done["text"], done["short_text"], strict=True)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [expected[text] for text in texts]


def test_its_training_is_finished_with_the_weights_of_an_undisturbed_one(release):
    words = ["train", write_jsonl("in.jsonl", topic_rows(1600)), *QUICK_TRAINING, "--no-half"]
    words += ["--validation-share", 0, "--checkpoint-steps", 40]
    checkpoints = Path(".model.unfinished/run")
    interrupt(release, [*words, "-o", "model"], lambda: len({*checkpoints.glob("checkpoint_*/state.pt")}) > 1)
    assert json.loads(Path(".model.unfinished/_lengthwise.json").read_text())["format_version"] == 1
    resumed = cli_json(*words, "-o", "model", "--engine", "local")
    assert 0 < resumed["resumed_from_step"] < resumed["steps"]
    with job(*words, "-o", "undisturbed", PYTHONPATH=release) as running:  # it shuffles in its own order
        assert running.finish()[0] == 0
    weights, expected = (load_file(f"{name}/model.safetensors") for name in ("model", "undisturbed"))
    assert weights["classifier.weight"] == pytest.approx(expected["classifier.weight"], abs=1e-4)
