"""Rows with several labels, through every command that takes them, against scikit-learn."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer
from support import BERT_TINY, FILLER, QUICK_TRAINING, TOPICS, cli, cli_json, read_jsonl, refusal, write_jsonl

import lengthwise
from lengthwise import Classifier, Shortener, UsageError

BINARISER = MultiLabelBinarizer().fit([TOPICS])


def tagged_rows(count, seed=0, lost=0.1):
    """A row has a word of each of its topics, which may be none. Some of those words are lost."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        labels = [label for label in TOPICS if draw.random() < 0.45]
        words = draw.choices(FILLER, k=6) + [draw.choice(TOPICS[label]) for label in labels]
        draw.shuffle(words)
        text = " ".join(word for word in words if word in FILLER or draw.random() > lost)
        rows.append({"text": text, "label": labels})
    return rows


TRAINING, NEW = tagged_rows(300), tagged_rows(80, seed=1)
TEXTS, LISTS = ([row[name] for row in TRAINING] for name in ("text", "label"))
NEW_TEXTS, NEW_MATRIX = [row["text"] for row in NEW], BINARISER.transform(row["label"] for row in NEW)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several") / "model"
    lengthwise.train(TRAINING, folder, linear=True, quiet=True)
    return folder


def assert_scores_are_scikit_learns(scores, predictions):
    predicted = BINARISER.transform(predictions)
    assert scores["micro_f1"] == pytest.approx(f1_score(NEW_MATRIX, predicted, average="micro"))
    assert scores["macro_f1"] == pytest.approx(f1_score(NEW_MATRIX, predicted, average="macro"))
    assert scores["accuracy"] == pytest.approx(accuracy_score(NEW_MATRIX, predicted))


def assert_it_predicts_and_exports(model):
    rows = lengthwise.predict(NEW, model, all_scores=True, explain=True, quiet=True)
    scores = lengthwise.evaluate(NEW, model, quiet=True)
    assert_scores_are_scikit_learns(scores, [row["prediction"] for row in rows])
    probabilities = [list(row["scores"].values()) for row in rows]
    assert scores["auc"] == pytest.approx(roc_auc_score(NEW_MATRIX, probabilities), abs=0.01)
    assert scores["micro_f1"] > 0.85
    for row in filter(lambda row: row["prediction"], rows):
        assert row["evidence"][0]["weight"] > 0
    assert lengthwise.export(model, "exported", NEW, quiet=True)["check"]["agreement"] > 0.95
    assert lengthwise.evaluate(NEW, "exported", quiet=True)["micro_f1"] > 0.85


def test_the_linear_model(model):
    assert_it_predicts_and_exports(model)


@pytest.mark.slow
def test_a_transformer():
    files = write_jsonl("train.jsonl", tagged_rows(900)), "--test", write_jsonl("test.jsonl", NEW)
    trained = cli_json("train", *files, "-o", "model", *QUICK_TRAINING)
    assert trained["micro_f1"] == pytest.approx(cli_json("evaluate", "model", "test.jsonl")["micro_f1"])
    assert_it_predicts_and_exports("model")


def label_studio_task(number, row):
    choice = {"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": row["label"]}}
    return {"id": number, "data": {"text": row["text"]}, "annotations": [{"result": [choice]}]}


FORMS = {
    "doccano.jsonl": lambda rows: "\n".join(
        json.dumps({"id": number, **row, "Comments": []}) for number, row in enumerate(rows)
    ),
    "studio.json": lambda rows: json.dumps([label_studio_task(*task) for task in enumerate(rows)]),
    "spacy.jsonl": lambda rows: "\n".join(
        json.dumps({"text": row["text"], "cats": {label: float(label in row["label"]) for label in TOPICS}})
        for row in rows
    ),
    "fasttext.txt": lambda rows: "\n".join(
        " ".join([*(f"__label__{label}" for label in row["label"]), row["text"]]) for row in rows
    ),
    "pandas.csv": lambda rows: pd.DataFrame(rows).to_csv(index=False),
    "separated.csv": lambda rows: (
        "text,label\n" + "\n".join(f"{row['text']},{' | '.join(row['label'])}" for row in rows)
    ),
}


@pytest.fixture(scope="module")
def answers_from_lists(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists") / "model"
    lengthwise.train([row for row in TRAINING if row["label"]], folder, linear=True, quiet=True)
    return lengthwise.predict(NEW, folder, quiet=True)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_file_gives_the_model_that_lists_give(name, answers_from_lists):
    Path(name).write_text(FORMS[name]([row for row in TRAINING if row["label"]]))
    options = ["--label-separator", "|"] if name == "separated.csv" else []
    cli("train", name, "-o", "model", "--linear", *options)
    assert lengthwise.predict(NEW, "model", quiet=True) == answers_from_lists
    assert cli_json("evaluate", "model", name, *options)["micro_f1"] > 0.85


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_predictions_in_every_format_are_judged_as_the_model_is(ending, model):
    write_jsonl("new.jsonl", [*NEW, {"text": " ", "label": ["sport"]}])
    cli("predict", model, "new.jsonl", "-o", f"out.{ending}", "--top", 2, "--all-scores", "--explain")
    direct = cli_json("evaluate", model, "new.jsonl")
    written = cli_json("evaluate", f"out.{ending}", "--prediction-column", "prediction")
    for name in ("rows", "rows_without_text", "micro_f1", "macro_f1", "accuracy", "classes", "confusions"):
        assert written[name] == direct[name]
    assert "coverage" not in written
    if ending in ("jsonl", "parquet"):
        rows = read_jsonl("out.jsonl") if ending == "jsonl" else pq.read_table("out.parquet").to_pylist()
        assert rows.pop()["prediction"] is None
        assert_scores_are_scikit_learns(written, [row["prediction"] for row in rows])


def test_a_label_map_that_joins_labels_keeps_probabilities_below_one(model):
    row = {"text": "oven butter goal referee"}
    apart = lengthwise.predict([row], model, all_scores=True, quiet=True)[0]["scores"]
    joined = lengthwise.predict([row], model, all_scores=True, label_map={"cooking": "sport"}, quiet=True)[0]
    assert joined["scores"]["sport"] == max(apart["cooking"], apart["sport"])
    assert joined["prediction"] == ["sport"]


@pytest.mark.parametrize(
    "command",
    [
        "audit in.jsonl",
        "skew in.jsonl -o out.csv --overlap 0.5",
        "rebalance in.jsonl -o out.csv",
        "train-generator in.jsonl -o out",
        "augment in.jsonl -o out.csv --generator distilbert/distilgpt2",
        f"shorten in.jsonl -o out.csv --method guided --fit-on in.jsonl --model {BERT_TINY}",
        f"shorten in.jsonl -o out.csv --method evidence --fit-on in.jsonl --model {BERT_TINY}",
        f"train in.jsonl -o out --shorten guided --model {BERT_TINY} --scorer-model {BERT_TINY}",
        f"train in.jsonl -o out --shorten evidence --model {BERT_TINY}",
        "compare shortening in.jsonl --test in.jsonl -o out",
        "compare layers in.jsonl --test in.jsonl -o out",
        "compare remedies in.jsonl --test in.jsonl -o out",
        "compare augmentation in.jsonl --test in.jsonl -o out --generator distilbert/distilgpt2",
    ],
)
def test_a_command_that_cannot_take_them_says_so(command):
    write_jsonl("in.jsonl", TRAINING)
    assert "one label a row" in " ".join(refusal(*command.split()).split())


def test_a_shortener_and_a_model_of_one_label_say_so():
    with pytest.raises(UsageError, match="one label for each text"):
        Shortener("guided", model=BERT_TINY).fit(TEXTS, LISTS)
    lengthwise.train([row for row in TRAINING if len(row["label"]) == 1], "single", linear=True, quiet=True)
    assert "'cooking + sport'" in cli("evaluate", "single", write_jsonl("new.jsonl", NEW)).stderr


@pytest.mark.parametrize("collection", [set, np.array])
def test_the_classifier_answers_lists_as_the_command_does(collection, model):
    fitted = Classifier(linear=True, quiet=True).fit(pd.Series(TEXTS), pd.Series(map(collection, LISTS)))
    rows = lengthwise.predict(NEW, model, all_scores=True, quiet=True)
    for each in (fitted, pickle.loads(pickle.dumps(fitted)), Classifier.load(model)):
        assert each.classes_.tolist() == list(TOPICS)
        predictions = each.predict(NEW_TEXTS)
        assert predictions.tolist() == [row["prediction"] for row in rows]
        probabilities = np.array([list(row["scores"].values()) for row in rows])
        assert each.predict_proba(NEW_TEXTS) == pytest.approx(probabilities, abs=1e-6)
        expected = accuracy_score(NEW_MATRIX, BINARISER.transform(predictions))
        assert each.score(NEW_TEXTS, [collection(row["label"]) for row in NEW]) == expected
        assert each.score(NEW_TEXTS, NEW_MATRIX) == expected
    assert fitted.predict(["oven goal", None, "we saw"]).tolist() == [["cooking", "sport"], None, []]
    assert fitted.predict(["oven goal"]).tolist() == [["cooking", "sport"]]
    (explained,) = fitted.explain(["We saw it. The oven and butter had time."])
    assert explained.label == ["cooking"] and "oven" in explained.evidence[0]["text"]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, csr_array, np.ndarray.tolist])
def test_an_indicator_matrix_gives_one_back(container):
    """Its second column marks no row."""
    training, new = (np.insert(matrix, 1, 0, axis=1) for matrix in (BINARISER.transform(LISTS), NEW_MATRIX))
    fitted = Classifier(linear=True, quiet=True).fit(TEXTS, container(training))
    for each in (fitted, pickle.loads(pickle.dumps(fitted))):
        predicted, probabilities = each.predict(NEW_TEXTS), each.predict_proba(NEW_TEXTS)
        assert each.classes_.tolist() == [0, 1, 2, 3]
        assert f1_score(new, predicted, average="micro") > 0.85
        assert probabilities[predicted == 1].min() > probabilities[predicted == 0].max()
        assert each.score(NEW_TEXTS, container(new)) == accuracy_score(new, predicted)


def test_scikit_learn_cross_validates_an_indicator_matrix():
    estimator, matrix = Classifier(linear=True, quiet=True), BINARISER.transform(LISTS)
    for scoring in ("f1_micro", "roc_auc"):
        assert cross_val_score(estimator, TEXTS, matrix, cv=2, scoring=scoring).min() > 0.85


def test_labels_that_look_joined_get_no_warning_once_the_separator_is_none():
    draw, labels = random.Random(0), ["billing", "refund", "billing,refund"]
    rows = [{"text": " ".join(draw.choices(FILLER, k=8)), "label": label} for label in labels * 20]
    write_jsonl("in.jsonl", rows)
    ran = cli("train", "in.jsonl", "-o", "model", "--linear", "--label-separator", "none")
    assert "look like several" not in " ".join(ran.output.split())
    assert Classifier.load("model").classes_.tolist() == sorted(labels)
