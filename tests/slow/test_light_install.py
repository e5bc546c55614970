"""What works with only the packages of requirements-predict.txt."""

import json
import platform
import shutil
import subprocess
import venv

import numpy as np
import pytest
import requests
from processes import job
from servers import free_port, is_healthy
from support import BERT_TINY, ROOT, read_jsonl, topic_rows, write_jsonl

import lengthwise

pytestmark = pytest.mark.slow

ROWS = [*topic_rows(30, 1), {"text": "Café. " * 400, "label": "cooking"}]
PREDICT = """import importlib.util, sys, lengthwise
assert not any(map(importlib.util.find_spec, ["torch", "transformers", "ray", "pandas"]))
print(lengthwise.Classifier.load("model").predict_proba(sys.argv[1:]).tolist())"""


@pytest.fixture(scope="module")
def light_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    shutil.copytree(ROOT, folder / "copy", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    venv.create(folder / "venv", with_pip=True)
    python = [folder / "venv/bin/python", "-I"]
    install = [*python, "-m", "pip", "install", "--no-compile", "-c", "constraints.txt"]
    for wanted in (["-r", "requirements-predict.txt"], ["--no-deps", "."]):
        subprocess.run([*install, *wanted], check=True, cwd=folder / "copy")
    return python


@pytest.fixture
def light_python(light_program):
    return lambda *words: subprocess.run([*light_program, *words], capture_output=True, text=True)


@pytest.mark.parametrize("stage", ["linear", "embeddings", "transformer"])
def test_it_predicts_and_evaluates_as_the_whole_install_does(light_python, stage):
    if stage == "transformer":
        lengthwise.train(topic_rows(150), "trained", model=BERT_TINY, epochs=1, learning_rate=1e-3)
        lengthwise.export("trained", "model")
    else:
        lengthwise.train(topic_rows(150), "model", stages=stage)
    write_jsonl("in.jsonl", ROWS)

    def succeeding(*words):
        ran = light_python(*words)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    succeeding("-m", "lengthwise", "predict", "model", "in.jsonl", "-o", "out.jsonl", "--explain")
    expected = [row["prediction"] for row in lengthwise.predict(ROWS, "model")]
    assert [row["prediction"] for row in read_jsonl("out.jsonl")] == expected
    judged = json.loads(succeeding("-m", "lengthwise", "evaluate", "model", "in.jsonl", "--json"))
    assert judged["accuracy"] == lengthwise.evaluate(ROWS, "model")["accuracy"]
    texts = [row["text"] for row in ROWS]
    found = np.array(json.loads(succeeding("-c", PREDICT, *texts)))
    assert found == pytest.approx(lengthwise.Classifier.load("model").predict_proba(texts), abs=1e-4)


def test_it_serves_a_cascade_with_the_code_that_a_dry_run_compiled(light_program, tmp_path):
    lengthwise.train(topic_rows(300), "model", stages="linear,embeddings", reject_rate=0.05)
    texts, port = ["the goal and the referee", "I would like a mortgage"], free_port()
    program, url = (*map(str, light_program), "-m", "lengthwise"), f"http://127.0.0.1:{port}"
    image = {"NUMBA_CACHE_DIR": str(tmp_path / "compiled"), "NUMBA_CPU_FEATURES": ""}
    image["NUMBA_CPU_NAME"] = "x86-64-v3" if platform.machine() == "x86_64" else "generic"
    with job("serve", "--classifier", "model", "--dry-run", program=program, **image) as building:
        assert building.finish()[0] == 0
    compiled = set((tmp_path / "compiled").rglob("*"))
    with job("serve", "--classifier", "model", "--port", port, program=program, **image) as running:
        running.wait_until(lambda: is_healthy(url), pause=0.5)
        results = requests.post(f"{url}/v1/classify", json={"inputs": texts, "explain": True}).json()[
            "results"
        ]
        assert "playground.js" in requests.get(url).text
    assert [(each["label"], each["answered_by"]) for each in results] == [
        ("sport", "linear"),
        (None, "embeddings"),
    ]
    assert compiled and compiled == set((tmp_path / "compiled").rglob("*"))


@pytest.mark.parametrize(
    "command",
    [
        "shorten in.jsonl -o out.jsonl",
        "train in.jsonl -o model",
        "train-generator in.jsonl -o model",
        "audit in.jsonl",
        "compare shortening in.jsonl --test in.jsonl -o comparison",
        "serve --methods attention",
    ],
)
def test_another_command_says_what_to_install(light_python, command):
    write_jsonl("in.jsonl", ROWS)
    ran = light_python("-m", "lengthwise", *command.split())
    assert ran.returncode == 1 and "run `pip install .`" in " ".join(ran.stderr.split()), ran.stderr
