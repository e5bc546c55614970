"""A model's answers agree with each other under label maps, filters and edits of its folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BERT_TINY, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier
from lengthwise.classification.commands import Train
from lengthwise.corpus.writer import Parts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LINEAR = {"linear": True, "quiet": True}


def vague_rows(count, seed=0):
    """Each text keeps its first half, which may lack the words of its topic."""
    return [row | {"text": row["text"][: len(row["text"]) // 2]} for row in topic_rows(count, seed)]


NEW = pd.DataFrame(vague_rows(300, 1))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consistent") / "model"
    lengthwise.train(vague_rows(600), folder, **LINEAR)
    return folder


def test_labels_are_merged_before_the_decision(model):
    label_map = {"cooking": "indoors", "sport": "outdoors", "weather": "outdoors"}
    plain = pd.DataFrame(lengthwise.predict(NEW, model, all_scores=True)["scores"].tolist())
    expected = pd.DataFrame({"indoors": plain["cooking"], "outdoors": plain["sport"] + plain["weather"]})
    assert (plain.idxmax(axis=1).map(label_map) != expected.idxmax(axis=1)).any()

    found = lengthwise.predict(NEW, model, label_map=label_map, top=2, explain=True)
    assert found["prediction"].tolist() == expected.idxmax(axis=1).tolist()
    assert found["prediction"].tolist() == [labels[0] for labels in found["top_labels"]]
    np.testing.assert_allclose(found["score"], expected.max(axis=1), atol=2e-6)
    y_true = NEW["label"].map(label_map)
    evaluated = lengthwise.evaluate(NEW.assign(label=y_true), model, label_map=label_map)
    assert evaluated["accuracy"] == pytest.approx((found["prediction"] == y_true).mean())


def test_a_filter_says_how_many_rows_of_each_label_it_dropped(model):
    whole = lengthwise.predict(NEW, model)
    command = "predict", model, write_jsonl("in.jsonl", NEW.to_dict("records")), "--only", "sport"
    found = cli_json(*command, "--min-score", 0.6, "-o", "out.jsonl")
    passes = (whole["prediction"] == "sport") & (whole["score"] >= 0.6)
    assert found["dropped"] == whole["prediction"][~passes].value_counts().to_dict()
    assert [row["text"] for row in read_jsonl("out.jsonl")] == whole["text"][passes].tolist()
    ran = cli(*command, "--min-score", 1, "-o", "none.jsonl")
    assert f"{(whole['prediction'] == 'sport').sum()} with the prediction 'sport'" in ran.stdout
    assert "dropped every row whose prediction is 'sport'" in " ".join(ran.stderr.split())
    for nothing in ("", ",", " "):
        assert "names no label" in refusal(*command[:-1], nothing, "-o", "all.jsonl")


def test_min_score_compares_the_scores_before_they_are_rounded(model):
    classifier = Classifier.load(model)
    exact = classifier.predict_proba(NEW["text"]).max(axis=1)
    for least in exact[exact.round(6) > exact + 1e-8][:3].round(6).tolist():
        kept = lengthwise.predict(NEW, model, min_score=least)
        assert kept.index.tolist() == np.flatnonzero(exact >= least).tolist()
        assert len(kept) == pd.notna(classifier.predict(NEW["text"], min_score=least)).sum()


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["labels"].reverse(),
        lambda record: record["stages"][0]["mix"].update(scales=[3.0]),
        lambda record: record["decision"].update(min_score=0.5),
    ],
)
def test_an_edited_record_is_refused_but_a_reformatted_one_is_not(model, edit):
    path = Path(shutil.copytree(model, "copy"), "lengthwise.json")
    record = json.loads(path.read_text())
    path.write_bytes(json.dumps(record, indent=4, sort_keys=True).replace("\n", "\r\n").encode())
    cli("predict", "copy", "--text", "an oven")
    edit(record)
    path.write_text(json.dumps(record))
    assert "changed after training" in refusal("predict", "copy", "--text", "an oven")


def test_a_resumed_run_refuses_a_model_that_differs_only_in_its_calibration(monkeypatch):
    rows, write = vague_rows(300), Parts.write
    command = "predict", "model", write_jsonl("in.jsonl", vague_rows(9000, 1)), "-o", "out.jsonl"

    def interrupted(parts, number, *more):
        if number:
            raise KeyboardInterrupt
        write(parts, number, *more)

    lengthwise.train(rows, "model", validation=vague_rows(90, 2), **LINEAR)
    weights = Path("model/linear.safetensors").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Parts, "write", interrupted)
        cli(*command, status=130)
    lengthwise.train(rows, "model", validation=topic_rows(90, 3), overwrite=True, **LINEAR)
    assert Path("model/linear.safetensors").read_bytes() == weights
    assert "differs from this one" in refusal(*command)


def test_one_text_gets_the_answer_of_a_row(model):
    text, options = "Heat the oven, and add the butter.", ("--top", 2, "--explain")
    (row,) = lengthwise.predict([{"text": text}], model, top=2, explain=True)
    found = cli_json("predict", model, "--text", text, *options)
    assert {name: found[name] for name in row if name != "text"} | {"text": text} == row
    assert cli("predict", model, "--text", text, "-q").stdout == f"cooking (score {row['score']:.3f})\n"
    assert lengthwise.predict(model=model, text=text)["prediction"] == "cooking"
    for words, message in [
        ((), "or else one --text"),
        (("--text", " "), "blank"),
        (("--text", text, "-o", "out.csv"), "--output is for a file"),
        (("--text", text, "--pair", text), "single texts"),
    ]:
        assert message in refusal("predict", model, *words)


@pytest.mark.parametrize(
    ("options", "is_cascade"),
    [
        ({}, True),
        ({"seed": 1, "min_precision": 0.9}, True),
        ({"budget": 0.2, "model": BERT_TINY}, True),
        ({"embedding_model": BERT_TINY}, True),
        ({"model": BERT_TINY}, False),
        ({"preset": "imdb"}, False),
        ({"epochs": 1}, False),
        ({"shorten": "head"}, False),
        ({"linear": True}, False),
        ({"stages": "transformer"}, False),
    ],
    ids=str,
)
def test_the_cascade_is_the_default_unless_only_a_transformer_is_described(options, is_cascade):
    assert Train.of(data="in.csv", output="model", **options).cascade == is_cascade


def test_a_plain_classifier_tries_every_stage():
    frame = pd.DataFrame(topic_rows(150))
    stages = Classifier(quiet=True).fit(frame["text"], frame["label"]).result_["stages"]
    assert [stage["name"] for stage in stages] == ["linear", "embeddings", "transformer"]


def test_a_validation_share_that_is_given_is_not_capped(monkeypatch):
    monkeypatch.setattr("lengthwise.jobs.model_output.MAX_VALIDATION_ROWS", 10)
    found = lengthwise.train(topic_rows(900), "model", validation_share=0.1, **LINEAR)
    assert 60 < found["rows"]["validation"] < 120


def multi_label(count, seed):
    """A word always brings label 0. Label 1 goes with it in four rows of ten, which nothing foretells."""
    draw = np.random.default_rng(seed)
    texts = [row["text"] for row in topic_rows(count, seed)]
    return [f"{text} zero" for text in texts], [[0, 1] if draw.random() < 0.4 else [0] for _ in texts]


def test_with_several_labels_the_metric_accuracy_counts_whole_rows():
    texts, labels = multi_label(1200, 0)
    # Six labels come together, so that giving them raises micro-F1 but spoils most rows.
    labels = [[0, 1, 2, 3, 4, 5, 6] if 1 in row else row for row in labels]
    for_rows = Classifier(metric="accuracy", **LINEAR).fit(texts, labels).result_
    for_labels = Classifier(metric="micro-f1", **LINEAR).fit(texts, labels).result_
    assert (
        for_rows["accuracy"] > 0.55 > for_labels["accuracy"] and for_labels["micro_f1"] > for_rows["micro_f1"]
    )


def test_ids_are_not_taken_for_an_indicator_matrix():
    texts = [row["text"] for row in topic_rows(300)]
    model = Classifier(**LINEAR).fit(texts, [[0, 1], [1], [0]] * 100)
    assert model.score(texts[::3], [[0, 1]] * 100) == 1
    assert model.score(texts, np.array([[1, 1], [0, 1], [1, 0]] * 100)) == 1
