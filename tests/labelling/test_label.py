"""`label` with a function, a model, the names alone and a person as the teacher."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from labelling.chat_server import topic_of
from support import (
    BERT_BASE,
    FILLER,
    TOPICS,
    cli,
    cli_json,
    read_jsonl,
    refusal,
    save_random_model,
    topic_rows,
    write_jsonl,
)

import lengthwise
from lengthwise import Classifier, UsageError
from lengthwise.labelling import pools

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEAD = "AutoModelForSequenceClassification"
QUICK = {"labels": list(TOPICS), "stages": "linear", "quiet": True}


def raw(count, seed=0):
    return [{"text": row["text"]} for row in topic_rows(count, seed)]


def knowing(texts):
    return list(map(topic_of, texts))


@pytest.fixture(scope="module")
def sentiment(reviews):
    """Real sentences, and a teacher that the student can only partly learn."""
    texts = list({part.strip(): 0 for text, _ in reviews for part in text.split(".") if len(part) > 30})[
        :2500
    ]
    model = Classifier(linear=True, quiet=True).fit(*zip(*reviews, strict=True))
    return texts, dict(zip(texts, model.predict(texts).tolist(), strict=True))


def test_the_bound_holds_and_the_saved_student_is_judged_on_random_rows(sentiment):
    texts, answers = sentiment
    asked = []

    def teacher(batch):
        asked.extend(batch)
        return [answers[text] for text in batch]

    options = {"labels": [0, 1], "teacher": teacher, "stages": "linear", "agreement": 0.9}
    result = lengthwise.label(pd.DataFrame({"text": texts}), "out.jsonl", save_model="model", **options)
    rows = read_jsonl("out.jsonl")
    assert np.mean([row["prediction"] == answers[row["text"]] for row in rows]) >= result["agreement"] >= 0.9
    assert result["calls"] == len(asked) == len(set(asked)) < 0.8 * len(texts)
    assert {type(row["prediction"]) for row in rows} == {int}
    validation = result["model"]["validation"]
    assert 200 <= validation["rows"] < 0.5 * len(asked)
    assert set(Classifier.load("model").predict(texts).tolist()) == {0, 1}


def test_a_frame_comes_back_with_its_index_and_the_figures():
    frame = pd.DataFrame([*raw(400), {"text": None}], index=range(1000, 1401))
    labelled = lengthwise.label(frame, teacher=knowing, **QUICK)
    assert labelled.index.equals(frame.index) and labelled.attrs["lengthwise.label"]["target_met"]
    assert labelled["prediction"][:-1].tolist() == knowing(frame["text"][:-1])
    assert labelled.iloc[-1].isna().all() and not list(Path().iterdir())


def test_a_rare_class_is_sought_and_one_that_is_absent_is_named():
    draw = random.Random(0)
    rare = [{"text": " ".join([*draw.choices(FILLER, k=9), "refund", "please"])} for _ in range(12)]

    def teacher(texts):
        return [topic_of(text) or "refund" for text in texts]

    options = QUICK | {"labels": [*TOPICS, "refund", "astronomy"], "teacher": teacher}
    with pytest.warns(UserWarning, match="no row the labels 'astronomy'"):
        result = lengthwise.label([*raw(6000), *rare], "out.jsonl", **options)
    assert result["never_found"] == ["astronomy"] and result["labels"]["refund"]["rows"] >= 10
    assert result["calls"] < 600


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_rounds_read_a_bounded_pool_and_mirrored_shards_get_every_label(engine, request, monkeypatch):
    if engine == "ray":
        request.getfixturevalue("cluster")
    monkeypatch.setattr(pools, "MAX_POOL_ROWS", 500)
    Path("shards").mkdir()
    for number in range(2):
        lines = "".join(json.dumps(row) + "\n" for row in raw(1500, number))
        Path(f"shards/{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    result = lengthwise.label("shards", "out", teacher=knowing, mirror=True, engine=engine, **QUICK)
    for number in range(2):
        rows = pd.read_json(f"out/{number}.jsonl.gz", lines=True)
        assert rows["text"].tolist() == [row["text"] for row in raw(1500, number)]
        assert rows["prediction"].tolist() == knowing(rows["text"])
    assert result["target_met"] and result["calls"] < 500


def test_the_student_goes_on_learning_when_its_pool_is_used_up(monkeypatch):
    """One of 600 words decides each row, and a pool of 300 rows holds under half of them."""
    draw = random.Random(0)
    words = ["".join(draw.choices("bcdfghklmnprstvz", k=8)) for _ in range(600)]
    label_of = {word: draw.choice(["yes", "no"]) for word in words}
    rows = [{"text": " ".join([draw.choice(words), *draw.sample(FILLER, 4)])} for _ in range(12_000)]
    options = QUICK | {"labels": ["yes", "no"], "teacher": lambda texts: [label_of[t[:8]] for t in texts]}
    in_one_pool = lengthwise.label(rows, "one.jsonl", **options)
    monkeypatch.setattr(pools, "MAX_POOL_ROWS", 300)
    in_many = lengthwise.label(rows, "many.jsonl", **options)
    assert in_many["calls"] < 2 * in_one_pool["calls"] < 6000
    agrees = [row["prediction"] == label_of[row["text"][:8]] for row in read_jsonl("many.jsonl")]
    assert np.mean(agrees) >= in_many["agreement"] >= 0.95


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_a_lengthwise_folder_teaches_with_its_own_labels(engine, request, monkeypatch):
    if engine == "ray":
        request.getfixturevalue("cluster")
        monkeypatch.setattr("lengthwise.labelling.teachers.models._POOL_SEQUENCES", 100)
    lengthwise.train(topic_rows(150, 1), "teacher", linear=True)
    options = "--teacher", "teacher", "--stages", "linear", "--engine", engine
    result = cli_json("label", write_jsonl("in.jsonl", raw(700)), "-o", "out.jsonl", *options)
    rows = read_jsonl("out.jsonl")
    expected = Classifier.load("teacher").predict([row["text"] for row in rows])
    assert np.mean(expected == [row["prediction"] for row in rows]) >= result["agreement"] >= 0.95


def test_an_nli_model_answers_as_the_zero_shot_pipeline_does():
    names = {0: "contradiction", 1: "neutral", 2: "entailment"}
    ids = {"id2label": names, "label2id": {name: number for number, name in names.items()}}
    nli = save_random_model(BERT_BASE, "nli", HEAD, **ids)
    texts = [row["text"][: 5 + number] for number, row in enumerate(raw(24))]
    rows = lengthwise.label([{"text": text} for text in texts], teacher=nli, **QUICK)
    with torch.no_grad():
        expected = transformers.pipeline("zero-shot-classification", nli)(texts, list(TOPICS))
    assert [row["prediction"] for row in rows] == [each["labels"][0] for each in expected]
    with pytest.raises(UsageError, match="Name them with --labels"):
        lengthwise.label(raw(5), teacher=nli, stages="linear")


def test_names_alone_label_the_rows_and_promise_nothing():
    rows = write_jsonl("in.jsonl", raw(150))
    ran = cli(
        "label", rows, "-o", "out.jsonl", "--labels", ",".join(TOPICS), "--save-model", "model", "--json"
    )
    assert "nothing is promised" in " ".join(ran.stderr.split())
    result = json.loads(ran.stdout)
    assert result["agreement"] is None and result["model"]["validation"] is None
    assert np.mean([row["prediction"] == topic_of(row["text"]) for row in read_jsonl("out.jsonl")]) > 0.85
    assert Classifier.load("model").predict(["the referee in the stadium"]).tolist() == ["sport"]


def test_a_person_gets_the_unclear_rows_next_and_train_counts_the_unlabelled_ones():
    unclear = [{"text": f"oven goal {word}", "label": ""} for word in FILLER[:5]]
    rows = [row | ({} if number < 90 else {"label": ""}) for number, row in enumerate(topic_rows(300))]
    pd.DataFrame([*rows, *unclear]).to_csv("partly.csv", index=False)
    result = cli_json("label", "partly.csv", "-o", "next.csv", "--next", 8, "--stages", "linear")
    chosen = pd.read_csv("next.csv")
    assert result["rows"] == len(chosen) == 8 and chosen["label"].isna().all()
    assert {row["text"] for row in unclear} <= set(chosen["text"])
    said = " ".join(cli("train", "partly.csv", "-o", "model", "--linear").output.split())
    assert "on 90 rows" in said and "215" in said


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["--teacher-url", "http://127.0.0.1:1/v1", "--labels", "a,b"], "Add --teacher"),
        (["--labels", "a"], "2 to"),
        (["--labels", "a,A"], "one name twice"),
        (["--labels", "a,b", "--agreement", "0.9"], "needs a --teacher"),
        (["--labels", "missing.yaml"], "can't be read"),
        ([], "Name the classes"),
    ],
)
def test_wrong_calls_name_the_cure(options, cure):
    said = refusal("label", write_jsonl("in.jsonl", raw(5)), "-o", "out.jsonl", *options)
    assert cure in " ".join(said.split())


def test_several_labels_a_row_are_refused():
    with pytest.raises(UsageError, match="one label a row"):
        lengthwise.label(raw(9), teacher=lambda texts: [["sport"]] * len(texts), **QUICK)
    lengthwise.train([row | {"label": [row["label"], "any"]} for row in topic_rows(60)], "model", linear=True)
    with pytest.raises(UsageError, match="one label a row"):
        lengthwise.label(raw(9), teacher="model", stages="linear")
