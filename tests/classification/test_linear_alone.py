"""The linear model by itself: what it imports and fetches, and the ways in which texts reach it."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from processes import fresh_environment
from support import BERT_TINY, ROOT, biased_rows, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, UsageError
from lengthwise.engines import choice

TRAIN_AND_PREDICT = """import json, sys, lengthwise
lengthwise.train("in.jsonl", "model", linear=True)
lengthwise.predict("in.jsonl", "model", "out.jsonl")
print(json.dumps(lengthwise.evaluate("in.jsonl", "model")))
assert not {"torch", "transformers", "ray"} & set(sys.modules)"""


@pytest.mark.parametrize("hub", [pytest.param("reachable", marks=pytest.mark.slow), "offline"])
def test_it_needs_no_torch_transformers_or_ray_with_an_empty_cache(hub, tmp_path):
    write_jsonl("in.jsonl", rows := biased_rows(120))
    environment = fresh_environment(HF_HOME=str(tmp_path / "empty"), HF_HUB_OFFLINE=str(hub == "offline"))
    ran = subprocess.run(
        [sys.executable, "-c", TRAIN_AND_PREDICT], env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    judged = json.loads(ran.stdout)
    assert judged["length_unit"] == "words" and not (tmp_path / "empty").exists()
    longest_short = max(len(row["text"].split()) for row in rows if row["label"] == "cooking")
    shortest_long = min(len(row["text"].split()) for row in rows if row["label"] == "sport")
    assert judged["accuracy"] == 1 and longest_short <= judged["length_split"] <= shortest_long + 1


def test_the_light_install_asks_for_the_versions_that_the_whole_one_does():
    lines = (ROOT / "requirements-predict.txt").read_text().splitlines()
    whole = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {line for line in lines if not line.startswith("#")} < set(whole)


def test_it_stays_in_one_process_on_an_input_that_is_large_for_a_network(monkeypatch):
    path = write_jsonl("in.jsonl", topic_rows(150))
    monkeypatch.setattr(choice, "LARGE_BYTES", Path(path).stat().st_size // 10)
    monkeypatch.setattr(choice, "usable_cores", lambda: 8)
    assert lengthwise.train(path, "model", linear=True, model=BERT_TINY)["engine"] == "local"
    assert lengthwise.predict(path, "model", "out.jsonl")["engine"] == "local"
    assert lengthwise.evaluate(path, "model")["engine"] == "local"


@pytest.fixture(scope="module")
def model():
    rows = pd.DataFrame(topic_rows(150))
    return Classifier(linear=True, model=BERT_TINY).fit(rows["text"], rows["label"])


@pytest.mark.parametrize(
    "holder",
    [
        tuple,
        iter,
        pd.Series,
        pa.array,
        lambda texts: np.array(texts, object),
        lambda x: pd.Series(x, dtype=object),
    ],
)
def test_every_holder_of_texts_gives_the_answers_of_one_text_at_a_time(model, holder):
    texts = [*(row["text"] for row in topic_rows(20, 1)), "Café\0 storm", "", None]
    assert model.predict(holder(texts)).tolist() == [model.predict([text])[0] for text in texts]
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(holder(texts)), alone)


@pytest.mark.parametrize(
    ("wrong", "message"), [(b"rain", "is bytes"), (7, "is int"), ("\ud83d", "holds half of a surrogate")]
)
def test_what_is_no_text_is_named_by_its_place(model, wrong, message):
    with pytest.raises(UsageError, match=rf"texts\[1\] {message}"):
        model.predict(["storm", wrong])
