"""What `evaluate` shows of many classes, and its page, against scikit-learn."""

import random
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, f1_score
from support import FILLER, cli, cli_json, refusal, topic_rows, write_jsonl

import lengthwise

LABELS = [f"intent {number:02d}" for number in range(29)] + ["<b>intent</b> \x1b[31m"]


def intent_rows(count, seed):
    """A class has a word of its own. The higher its number, the more often a row has the next one's."""
    draw, rows = random.Random(seed), []
    for row in range(count):
        number = row % len(LABELS)
        word = f"word{number + (draw.random() < number / 70)}x"
        rows.append({"text": " ".join([word, *draw.choices(FILLER, k=number + 1)]), "label": LABELS[number]})
    return rows


NEW = pd.DataFrame(intent_rows(900, 1))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intents") / "model"
    lengthwise.train(intent_rows(900, 0), folder, linear=True, quiet=True)
    return folder


@pytest.fixture(scope="module")
def predicted(model):
    return lengthwise.predict(NEW, model, quiet=True)


def test_many_classes_show_the_weakest_and_the_most_confused(model, predicted):
    NEW.to_parquet("new.parquet")
    result, shown = cli_json("evaluate", model, "new.parquet"), cli("evaluate", model, "new.parquet").stdout
    mistakes = predicted[predicted["label"] != predicted["prediction"]].value_counts(["label", "prediction"])
    assert {(pair["label"], pair["predicted"]): pair["rows"] for pair in result["confusions"]} == dict(
        mistakes
    )
    assert [pair["rows"] for pair in result["confusions"]] == mistakes.tolist()
    assert len(result["classes"]) == len(LABELS) and len(result["length_split"]) > 5

    lines = shown.splitlines()
    weakest = sorted(f1_score(NEW["label"], predicted["prediction"], average=None))[:10]
    assert lines[0].startswith("weakest 10 of 30 labels")
    assert [line.split()[-1] for line in lines[1:11]] == [f"{f1:.1%}" for f1 in weakest]
    worst = result["confusions"][0]
    assert f"{worst['label']!r} taken for {worst['predicted']!r}: {mistakes.max()} of its 30 rows" in shown
    assert len(lines) < 30 and "\x1b" not in shown and str(result["length_split"]) not in shown


def test_calibration_and_coverage_are_those_of_the_predictions(model, predicted):
    result = lengthwise.evaluate(NEW, model, quiet=True)
    is_right = predicted["label"] == predicted["prediction"]
    precisions, scores = calibration_curve(is_right, predicted["score"], n_bins=10)
    assert [point["score"] for point in result["calibration"]] == pytest.approx(scores, abs=0.01)
    assert [point["precision"] for point in result["calibration"]] == pytest.approx(precisions, abs=0.03)
    assert result["precision_by_coverage"][-1]["coverage"] == 1
    for point in result["precision_by_coverage"]:
        kept = predicted["score"] >= round(point["min_score"], 6)
        assert point["coverage"] == pytest.approx(kept.mean())
        assert point["precision"] == pytest.approx(is_right[kept].mean())


def test_with_several_labels_a_confusion_is_a_missed_label_beside_a_wrong_one():
    answers = [("ab", "ac"), ("a", "bc"), ("ab", "a"), ("", "c"), ("b", "b"), ("b", None), ("b", "c")]
    rows = [
        {"text": "some words", "label": list(labels), "guess": guess and list(guess)}
        for labels, guess in answers
    ]
    result = lengthwise.evaluate(rows, prediction_column="guess", quiet=True)
    assert {(pair["label"], pair["predicted"]): pair["rows"] for pair in result["confusions"]} == {
        ("b", "c"): 2,
        ("b", None): 2,
        ("a", "b"): 1,
        ("a", "c"): 1,
        (None, "c"): 1,
    }
    assert (result["accuracy"], result["precision"]) == (1 / 7, 3 / 8)
    assert result["coverage"] == pytest.approx(6 / 7)
    rows[0]["label"] = None
    assert "1 of the 7 rows have nothing in 'label'" in refusal(
        "evaluate", write_jsonl("in.jsonl", rows), "--prediction-column", "guess"
    )


class Tables(HTMLParser):
    """The text of each cell, by table and row."""

    def __init__(self, html):
        super().__init__()
        self.tables, self.tags, self.in_cell = [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.tables[-1][-1][-1] += data


def test_the_page_holds_the_confusion_matrix_and_every_class(model, predicted):
    predicted.to_parquet("new.parquet")
    command = "evaluate", model, "new.parquet", "--report", "page.html"
    for more, plots in ([], 2), (["--prediction-column", "prediction", "--overwrite"], 0):
        cli(*command, *more)
        page = Tables(Path("page.html").read_text())
        (header, *matrix), weakest, others = page.tables
        assert sorted(header[1:]) == sorted(LABELS) and [row[0] for row in matrix] == header[1:]
        expected = confusion_matrix(NEW["label"], predicted["prediction"], labels=header[1:])
        assert np.array_equal([[int(cell or 0) for cell in row[1:]] for row in matrix], expected)
        assert (
            len(weakest + others) == len(LABELS) + 2
            and page.tags.count("img") == plots
            and "b" not in page.tags
        )
    assert "exists already" in refusal(*command)


def test_a_column_with_blanks_that_is_no_better_than_the_commonest_class_gets_the_warning():
    rows = [row | {"guess": None if number % 2 else "sport"} for number, row in enumerate(topic_rows(300))]
    ran = cli("evaluate", write_jsonl("guesses.jsonl", rows), "--prediction-column", "guess")
    assert "not clearly better" in " ".join(ran.stderr.split())
