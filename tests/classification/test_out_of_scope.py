"""Rejecting rows that belong to no class, and passing on the rows that would get no answer."""

import random
from pathlib import Path

import numpy as np
import pytest
import requests
from classification.test_embeddings import KINDS, rare_word_rows
from servers import LocalServer
from support import FILLER, TOPICS, cli, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.embeddings import training

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OTHER_WORDS = ["mortgage", "loan", "guitar", "violin", "passport", "visa", "tooth", "doctor"]


def off_topic(count, seed):
    draw = random.Random(seed)
    texts = (" ".join(draw.choices(FILLER, k=6) + draw.sample(OTHER_WORDS, 2)) for _ in range(count))
    return [{"text": text, "label": "other"} for text in texts]


def short_rows(count, seed):
    return topic_rows(count, seed, filler=lambda label, draw: 6)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rejecting") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "MAX_REFERENCES", 200)
        lengthwise.train(short_rows(600, 0), folder, stages="linear,embeddings", reject_rate=0.05)
    return str(folder)


def test_it_rejects_unfamiliar_rows_at_the_stated_price_without_any_example(model):
    known, foreign = (lengthwise.predict(rows, model) for rows in (short_rows(600, 1), off_topic(100, 1)))
    assert 0.015 < np.mean([row["out_of_scope"] for row in known]) < 0.1
    assert np.mean([row["out_of_scope"] for row in foreign]) > 0.9
    assert all((row["prediction"] is None) == row["out_of_scope"] for row in known + foreign)
    assert np.mean([row["answered_by"] == "linear" for row in known]) > 0.5
    texts = [row["text"] for row in known[:50] + foreign]
    assert Classifier.load(model).predict(texts).tolist() == [
        row["prediction"] for row in known[:50] + foreign
    ]


def test_what_it_keeps_is_bounded_and_holds_no_text(model):
    assert len(ClassifierSpec.load(model).stages[1].references.vectors) <= 200 + 10 * len(TOPICS)
    small_files = (path for path in Path(model).rglob("*") if path.is_file() and path.stat().st_size < 10**7)
    stored = b"".join(path.read_bytes() for path in small_files)
    assert not any(row["text"].encode() in stored for row in short_rows(600, 0)[:50])


def test_the_command_the_export_and_the_server_reject_alike(model):
    text = "I would like a mortgage"
    assert "Out of scope" in cli("predict", model, "--text", text).stdout
    lengthwise.export(model, "exported")
    (answer,) = Classifier.load("exported").explain([text])
    assert answer.out_of_scope and answer.label is None and not answer.abstained
    with LocalServer(classifier=model, methods=[]) as server:
        body = {"inputs": [text, "the goal and the referee"]}
        results = requests.post(f"{server.url}/v1/classify", json=body).json()["results"]
    assert [(each["label"], each["out_of_scope"]) for each in results] == [(None, True), ("sport", False)]


def test_evaluate_counts_a_right_rejection_as_right(model):
    rows = short_rows(150, 2) + off_topic(50, 2)
    predicted = lengthwise.predict(rows, model)
    found = lengthwise.evaluate(rows, model, out_of_scope_label="other", report="report.html")
    assert found["accuracy"] == np.mean([(row["prediction"] or "other") == row["label"] for row in predicted])
    assert found["out_of_scope"]["caught"] == np.mean([row["out_of_scope"] for row in predicted[150:]])
    assert not found["unknown_labels"]


@pytest.mark.parametrize("options", [{}, {"reject_rate": 0.02}, {"min_precision": 0.9}])
def test_examples_of_other_rows_are_learnt_from_and_are_never_an_answer(options):
    rows, test = short_rows(450, 0) + off_topic(100, 0), short_rows(150, 1) + off_topic(50, 1)
    result = lengthwise.train(rows, "model", linear=True, out_of_scope_label="other", test=test, **options)
    assert result["test"]["out_of_scope"]["caught"] > 0.95 and result["accuracy"] > 0.94
    assert Classifier.load("model").classes_.tolist() == list(TOPICS)
    assert lengthwise.evaluate(test, "model")["accuracy"] == result["accuracy"]


def test_wrong_calls_name_the_cure():
    train = "train", write_jsonl("in.jsonl", short_rows(60, 0)), "-o", "model", "--linear"
    assert "No training row has" in " ".join(refusal(*train, "--out-of-scope-label", "other").split())
    assert "Give more rows" in " ".join(refusal(*train, "--reject-rate", 0.001).split())


def test_a_row_that_would_be_withheld_goes_to_the_next_stage_first():
    draw = random.Random(0)
    vague = (" ".join(draw.choices(FILLER, k=4)) for _ in range(200))
    rows = [row for half in (0, 1, 2) for row in rare_word_rows(half)]
    rows += [{"text": text, "label": draw.choice(list(KINDS))} for text in vague]
    result = lengthwise.train(rows, "model", stages="linear,embeddings", min_precision=0.9)
    answers = Classifier.load("model").explain([row["text"] for row in rows + rare_word_rows(3)])
    withheld = [answer for answer in answers if answer.abstained]
    assert result["kind"] == "cascade" and withheld
    assert {answer.answered_by for answer in withheld} == {"embeddings"}
