"""A model that is trained on `short_text` carries the shortener that made it."""

import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import biased_rows, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier

ON_SHORT = ["--text-column", "short_text"]


@pytest.fixture
def shorten(tiny_model):
    """Write short.jsonl from train.jsonl. new.jsonl has other rows, and new-short.jsonl those shortened."""

    def run(method="guided", output="short.jsonl", rows=None):
        write_jsonl("train.jsonl", rows or topic_rows(150))
        write_jsonl("new.jsonl", topic_rows(30, seed=1))
        fitting = ["--fit-on", "train.jsonl"] if method in ("guided", "evidence") else []
        words = ["--method", method, "--model", tiny_model(), "--keep", 0.4, "--save-shortener", "saved"]
        cli("shorten", "train.jsonl", "-o", output, *words, *fitting)
        cli("shorten", "new.jsonl", "-o", "new-short.jsonl", "--shortener", "saved")

    return run


def scores(model, *words):
    cli("predict", model, *words, "-o", "out.jsonl", "--overwrite")
    return [row["score"] for row in read_jsonl("out.jsonl")]


def assert_shortens_whole_texts(model):
    expected = scores(model, "new-short.jsonl", *ON_SHORT)
    assert scores(model, "new.jsonl") == pytest.approx(expected, abs=2e-4)
    assert scores(model, "new-short.jsonl") == pytest.approx(expected, abs=2e-4)
    assert scores(model, "new.jsonl", "--whole-text") != pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    ("method", "output"), [("guided", "short.jsonl"), ("evidence", "short"), ("attention", "short.csv")]
)
def test_whole_and_shortened_texts_get_the_same_answers(shorten, method, output):
    shorten(method, output)
    shutil.rmtree("saved")
    cli("train", output, "-o", "model", *ON_SHORT, "--linear")
    assert_shortens_whole_texts("model")
    whole, short = (
        cli_json("evaluate", "model", "new.jsonl"),
        cli_json("evaluate", "model", "new-short.jsonl", *ON_SHORT),
    )
    assert (whole["shortened"], short["shortened"]) == (True, False)
    assert whole["calibration_error"] == pytest.approx(short["calibration_error"])

    model, frame = (
        pickle.loads(pickle.dumps(Classifier.load("model"))),
        pd.DataFrame(read_jsonl("new-short.jsonl")),
    )
    expected = model.predict_proba(frame["short_text"].tolist(), whole_text=True)
    assert model.predict_proba(frame["text"]) == pytest.approx(expected)
    assert model.predict_proba(frame["short_text"]) == pytest.approx(expected)
    assert model.predict_proba([frame["text"][0]]) == pytest.approx(expected[:1])


def test_a_transformer_carries_it_too(shorten, tiny_model):
    shorten()
    cli(
        "train",
        "short.jsonl",
        "-o",
        "model",
        *ON_SHORT,
        "--model",
        tiny_model(),
        "--stages",
        "transformer",
        "--epochs",
        1,
    )
    assert_shortens_whole_texts("model")


def test_an_export_carries_it_and_explanations_point_into_the_whole_text(shorten):
    shorten()
    cli("train", "short.jsonl", "-o", "model", *ON_SHORT, "--linear")
    cli("export", "model", "-o", "exported")
    assert_shortens_whole_texts("exported")
    rows = read_jsonl("new-short.jsonl")
    for row, explained in zip(
        rows, Classifier.load("model").explain([row["text"] for row in rows]), strict=True
    ):
        assert explained.read == row["short_text"] and explained.evidence
        for clause in explained.evidence:
            assert " ".join(row["text"][start:end] for start, end in clause["spans"]) == clause["text"]


def test_pairs(tiny_model):
    def pairs(seed):
        both = zip(topic_rows(90, seed), topic_rows(90, seed + 1), strict=True)
        return [{"premise": a["text"], "hypothesis": b["text"], "label": a["label"]} for a, b in both]

    for name, seed in (("train", 0), ("new", 2)):
        cli(
            "shorten",
            write_jsonl(f"{name}.jsonl", pairs(seed)),
            "-o",
            f"{name}-short.jsonl",
            "--model",
            tiny_model(),
        )
    columns = [*ON_SHORT, "--pair-column", "short_pair"]
    cli("train", "train-short.jsonl", "-o", "model", *columns, "--linear")
    assert scores("model", "new.jsonl", "--explain") == scores("model", "new-short.jsonl", *columns)
    mixed = [*ON_SHORT, "--pair-column", "hypothesis"]
    assert "short_pair" in refusal("predict", "model", "new-short.jsonl", "-o", "mixed.jsonl", *mixed)


def test_a_data_frame_brings_its_shortener_along(shorten, tiny_model):
    shorten()
    frame = pd.DataFrame(topic_rows(150))
    short = lengthwise.shorten(frame, fit_on=frame, keep=0.4, model=tiny_model(), quiet=True)
    short.to_parquet("short.parquet")
    assert not frame.attrs
    lengthwise.train(
        short.sample(frac=0.9, random_state=0), "model", text_column="short_text", linear=True, quiet=True
    )
    assert_shortens_whole_texts("model")


def test_it_is_found_through_rebalance(shorten):
    shorten("head", rows=biased_rows(200))
    cli("rebalance", "short.jsonl", "-o", "even.jsonl", *ON_SHORT, "--method", "reweight")
    cli("train", "even.jsonl", "-o", "model", *ON_SHORT, "--linear")
    assert_shortens_whole_texts("model")
    cli("shorten", "train.jsonl", "-o", "short.jsonl", "--method", "head", "--keep", 0.9, "--overwrite")
    assert "No record tells" in cli("train", "even.jsonl", "-o", "other", *ON_SHORT, "--linear").stderr


@pytest.mark.parametrize("lost", ["record", "guide"])
def test_without_its_shortener_a_model_refuses_whole_texts(shorten, lost):
    shorten()
    Path("short.jsonl.lengthwise.json").unlink() if lost == "record" else shutil.rmtree(
        "short.jsonl.lengthwise.shortener"
    )
    assert "--shortener DIR" in cli("train", "short.jsonl", "-o", "model", *ON_SHORT, "--linear").stderr
    assert "trained on short_text" in refusal(
        "predict", "model", "new.jsonl", "-o", "out.jsonl", "--text-column", "text"
    )
    assert "trained on short_text" in refusal("evaluate", "model", "new.jsonl", "--text-column", "text")
    cli("train", "short.jsonl", "-o", "named", *ON_SHORT, "--linear", "--shortener", "saved")
    assert_shortens_whole_texts("named")
    assert scores("named", "new.jsonl") == scores("model", "new-short.jsonl", *ON_SHORT)


def test_shortening_twice_and_mixing_files_are_refused(shorten, tiny_model):
    shorten("head")
    training = ["train", "-o", "model", "--model", tiny_model()]
    assert "shortened already" in refusal(*training, "short.jsonl", *ON_SHORT, "--shorten", "head")
    write_jsonl(
        "only.jsonl",
        [{"short_text": r["short_text"], "label": r["label"]} for r in read_jsonl("short.jsonl")],
    )
    assert "others whole texts" in refusal(*training, "only.jsonl", "--test", "new.jsonl")
