"""The papers' recipes, on small stand-ins for their data and models."""

import json
import runpy
import sys
from pathlib import Path

import pytest
from support import BERT_TINY, ROOT, biased_rows, topic_rows, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


@pytest.fixture
def recipe(monkeypatch, capsys):
    def run(name, rows, *words):
        Path("data").mkdir()
        for split, own in (("train", rows[60:]), ("test", rows[:60])):
            write_jsonl(f"data/{split}.jsonl", own)
        monkeypatch.setattr(sys, "argv", [name, *map(str, words), "--model", BERT_TINY, "--epochs", "1"])
        runpy.run_path(str(ROOT / "pipelines" / f"{name}.py"), run_name="__main__")
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    return run


def test_imdb(recipe):
    found = recipe("imdb", topic_rows(150), "out", "--data", "data", "--keep", 0.5, "--methods", "attention")
    assert all(Path(found[name]["output"], "report.html").is_file() for name in ("shortening", "layers"))


def test_arxiv(recipe):
    assert recipe("arxiv", topic_rows(150), "data", "out").keys() == {"whole", "half"}
    assert json.loads(Path("out/half/lengthwise.json").read_text())["shortener"]["paper"]


def test_fever(recipe):
    verdicts = {"cooking": "SUPPORTS", "sport": "REFUTES", "weather": "NOT ENOUGH INFO"}
    rows = [
        {"claim": r["text"], "evidence": "so it is", "label": verdicts[r["label"]]} for r in topic_rows(150)
    ]
    assert recipe("fever", rows, "data", "out").keys() == {"whole", "half"}
    record = json.loads(Path("out/half/lengthwise.json").read_text())
    assert (record["sides"], record["labels"]) == (2, ["REFUTES", "SUPPORTS"])


def test_generation(recipe, random_generator):
    small = ["--generator", random_generator, "--keep", 0.1, "--layer", 2, "--max-new-tokens", 10]
    found = recipe("generation", topic_rows(150), "out", "--data", "data", *small)
    assert [(name, of["rows"], of["f1"] > 0) for name, of in found.items()] == [
        ("0.1 with label", 30, True),
        ("0.1 without label", 30, True),
    ]


@pytest.mark.parametrize("corpus", ["amazon", "yelp"])
def test_length_bias(recipe, corpus):
    rows = biased_rows(400, cooking=(6, 30), sport=(8, 32))
    found = recipe(
        "length_bias", rows, corpus, "out", "--data", "data", "--overlap", 0.5, "--methods", "overlap"
    )
    assert found["audit"]["overlap"] > 0.7 and Path(found["overlap 0.5"]["output"], "report.html").is_file()
