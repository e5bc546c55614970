"""A number as the target, against scikit-learn, SciPy and transformers."""

import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import requests
import torch
import transformers
from common_checks.made_up import RARE_WORDS, save_networks
from scipy.stats import spearmanr
from servers import LocalServer
from sklearn import metrics
from sklearn.base import clone, is_regressor
from sklearn.model_selection import cross_val_score
from support import BERT_BASE, FILLER, cli, cli_json, refusal, save_random_model, write_jsonl

import lengthwise
from lengthwise import Classifier, Regressor, UsageError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WORTH = {"storm": -30, "rain": -10, "oven": 10, "goal": 30}
HEAD = "AutoModelForSequenceClassification"


def scored_rows(count, seed=0, rare=None):
    """A score is 100, plus the worth of two words, plus noise. Any `rare` words add more."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        words = draw.sample(list(WORTH), 2)
        score = 100 + sum(map(WORTH.get, words)) + draw.gauss(0, 3)
        if rare:
            kind = draw.randrange(2)
            words, score = [*words, draw.choice(RARE_WORDS[rare][kind])], score + 60 * kind
        rows.append(
            {
                "text": ", ".join([" ".join(draw.choices(FILLER, k=draw.randint(3, 8))), *words]),
                "label": score,
            }
        )
    return rows


def columns(rows):
    return [row["text"] for row in rows], np.array([row["label"] for row in rows])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressor") / "model"
    lengthwise.train(scored_rows(500), folder, linear=True)
    return str(folder)


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    save_networks(folder := tmp_path_factory.mktemp("networks"))
    return folder


def test_evaluate_equals_scikit_learn_and_scipy(model):
    rows = scored_rows(300, 1)
    predicted = lengthwise.predict(rows, model)
    y_true, y_pred = columns(rows)[1], [row["prediction"] for row in predicted]
    expected = {
        "rmse": metrics.root_mean_squared_error(y_true, y_pred),
        "mae": metrics.mean_absolute_error(y_true, y_pred),
        "spearman": spearmanr(y_true, y_pred).statistic,
    }
    by_model = lengthwise.evaluate(rows, model, report="report.html")
    for found in (by_model, lengthwise.evaluate(predicted, prediction_column="prediction")):
        for name, value in expected.items():
            assert found[name] == pytest.approx(value, rel=1e-3)
            assert found[f"{name}_interval"][0] < value < found[f"{name}_interval"][1]
    mean = columns(scored_rows(500))[1].mean()
    assert by_model["mean_rmse"] == pytest.approx(np.sqrt(np.square(y_true - mean).mean()))
    assert (
        expected["rmse"] < 0.25 * y_true.std()
        and "Prediction against truth" in Path("report.html").read_text()
    )
    assert list(predicted[0]) == ["text", "label", "prediction"]


def test_whole_numbers_stay_classes_unless_asked():
    rows = write_jsonl("in.jsonl", [row | {"label": round(row["label"] / 30)} for row in scored_rows(200)])
    assert "accuracy" in cli_json("train", rows, "-o", "classes", "--linear")
    assert cli_json("train", rows, "-o", "number", "--linear", "--task", "regression")["rmse"] < 0.4
    assert float(cli("predict", "number", "--text", "goal, oven").stdout) == pytest.approx(5, abs=0.7)


def test_scores_in_a_csv_file_are_read_as_numbers_and_blank_ones_are_left_out():
    lines = [f'"{row["text"]}",{row["label"]:.2f}' for row in scored_rows(200)]
    Path("in.csv").write_text("\n".join(["text,score", *lines, "oven and goal,"]))
    result = cli_json("train", "in.csv", "-o", "model", "--linear", "--label-column", "score")
    assert result["validation"]["rows"] == 200 and result["rmse"] < 6
    Path("in.csv").write_text("\n".join(["text,label", *lines, "oven and goal,high"]))
    assert "'high'" in refusal("train", "in.csv", "-o", "other", "--linear", "--task", "regression")


@pytest.mark.parametrize(
    ("stages", "rare"),
    [("linear,embeddings", "sentences"), ("linear,transformer", "encoder"), ("transformer", "encoder")],
)
def test_a_stage_that_helps_reads_every_row_and_exports(networks, stages, rare):
    options = {"embedding_model": networks / "sentences"}
    if "transformer" in stages:
        options = {"model": networks / "encoder", "epochs": 8, "learning_rate": 0.01, "half": False}
        options["validation_share"] = 0.25
    rows, test = scored_rows(500, 0, rare), scored_rows(100, 1, rare)
    result = lengthwise.train(rows, "model", stages=stages, test=test, **options)
    assert result["test"]["answered_by"][stages.split(",")[-1]] == 100
    assert result["rmse"] < 0.8 * lengthwise.train(rows, "linear", linear=True, test=test)["rmse"]
    texts, y_true = columns(test)
    predictions = Regressor.load("model").predict(texts)
    assert metrics.root_mean_squared_error(y_true, predictions) == pytest.approx(result["rmse"], rel=1e-3)
    lengthwise.export("model", "exported", test)
    assert np.abs(Regressor.load("exported").predict(texts) - predictions).mean() < 1.5
    assert Regressor.load("model").explain(texts[:1])[0].evidence
    if stages == "transformer":  # it is an ordinary Hugging Face model, in the labels' units
        plain = transformers.pipeline("text-classification", "model", function_to_apply="none")
        assert [each["score"] for each in plain(texts[:5])] == pytest.approx(predictions[:5], abs=0.01)


def test_a_stage_that_adds_nothing_is_left_out(networks):
    options = {"stages": "linear,embeddings", "embedding_model": networks / "sentences"}
    assert lengthwise.train(scored_rows(500), "model", **options)["kind"] == "linear"


def test_a_hugging_face_model_with_one_output_predicts_what_transformers_does():
    source, texts = save_random_model(BERT_BASE, "source", HEAD, num_labels=1), ["Fine.", "The oven was hot."]
    model, tokenizer = (getattr(transformers, own).from_pretrained(source) for own in (HEAD, "AutoTokenizer"))
    with torch.no_grad():
        expected = [model(**tokenizer(text, return_tensors="pt")).logits.item() for text in texts]
    assert Regressor.load(source).predict(texts) == pytest.approx(expected, abs=1e-4)
    rows = lengthwise.predict([{"text": text} for text in texts], source)
    assert [row["prediction"] for row in rows] == pytest.approx(expected, abs=1e-4)


def test_the_regressor_follows_scikit_learns_conventions(model):
    (texts, y_true), (new_texts, new_true) = columns(scored_rows(500)), columns(scored_rows(50, 1))
    fitted = clone(Regressor(linear=True, quiet=True)).fit(X=texts, y=y_true)
    predictions = fitted.predict(new_texts)
    assert is_regressor(fitted) and predictions == pytest.approx(Regressor.load(model).predict(new_texts))
    assert fitted.score(new_texts, new_true) == metrics.r2_score(new_true, predictions)
    assert (pickle.loads(pickle.dumps(fitted)).predict(new_texts) == predictions).all()
    assert fitted.predict(new_texts[:1]) == pytest.approx(predictions[:1], abs=1e-3)
    assert np.isnan(fitted.predict([None, " "])).all()
    assert cross_val_score(Regressor(linear=True, quiet=True), texts, y_true, cv=2).min() > 0.9
    with pytest.raises(UsageError, match=r"Regressor\.load"):
        Classifier.load(model)


def test_evidence_is_in_the_units_of_the_prediction(model):
    high, low = Regressor.load(model).explain(["we saw that, goal, oven", "we saw that, storm, rain"])
    assert high.evidence[0]["weight"] > 10 and "goal" in high.evidence[0]["text"]
    assert low.evidence[0]["weight"] < -10 and "storm" in low.evidence[0]["text"]


def test_the_server_gives_the_number(model):
    with LocalServer(classifier=model, methods=[]) as server:
        body = {"inputs": ["goal, oven", " "], "explain": True}
        answer, blank = requests.post(f"{server.url}/v1/classify", json=body).json()["results"]
        assert requests.post(f"{server.url}/v1/classify", json=body | {"top": 2}).status_code == 422
        assert requests.get(f"{server.url}/v1/info").json()["classifier_predicts_number"]
    assert answer["label"] == pytest.approx(Regressor.load(model).predict(["goal, oven"])[0])
    assert answer["evidence"] and blank["label"] is None


def test_check_labels_doubts_the_wrong_scores():
    rows = scored_rows(300)
    rows[:5] = [row | {"label": row["label"] + 50} for row in rows[:5]]
    checked = lengthwise.check_labels(rows, stages="linear")
    assert set(np.argsort([row["label_score"] for row in checked])[:5]) == set(range(5))
    assert checked[0]["suggested_label"] == pytest.approx(rows[0]["label"] - 50, abs=12)


def test_a_model_that_follows_length_more_than_the_labels_do_is_named():
    def rows(seed, slope):
        draw = random.Random(seed)
        sizes = [draw.randint(3, 60) for _ in range(600)]
        words = [f"word{letter}{other}" for letter in "abcdefghij" for other in "abcdefghij"]
        return [
            {"text": " ".join(draw.choices(words, k=size)), "label": slope * size + draw.gauss(0, 8)}
            for size in sizes
        ]

    trained = lengthwise.train(rows(0, 1), "model", linear=True)["validation"]
    sizes, labels = zip(*((len(row["text"]), row["label"]) for row in rows(0, 1)), strict=True)
    assert trained["length_spearman"] == pytest.approx(spearmanr(sizes, labels).statistic, abs=0.01)
    assert not lengthwise.evaluate(rows(1, 1), "model")["leans_on_length"]
    with pytest.warns(UserWarning, match="follows length more than the labels do"):
        assert lengthwise.evaluate(rows(1, 0), "model")["leans_on_length"]


@pytest.mark.parametrize(
    "words",
    [
        "train in.jsonl -o out --linear --min-precision 0.9",
        "train in.jsonl -o out --linear --reject-rate 0.1",
        "train in.jsonl -o out --linear --class-weight balanced",
        "predict MODEL in.jsonl -o out.csv --top 2",
        "predict MODEL in.jsonl -o out.csv --only 3",
        "compare models MODEL MODEL in.jsonl",
        "label in.jsonl -o out.csv --teacher MODEL",
        "audit in.jsonl",
        "rebalance in.jsonl -o out.csv",
        "train-generator in.jsonl -o out",
    ],
)
def test_what_needs_classes_refuses_numbers(model, words):
    write_jsonl("in.jsonl", scored_rows(200))
    said = " ".join(refusal(*words.replace("MODEL", model).split()).split())
    assert "number" in said or "regress" in said, said
