"""`compare models`, against the two models' own predictions."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import cli, cli_json, topic_rows, write_jsonl

import lengthwise
from lengthwise.compare.paired import Answers, compared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def answers_of(labels, old, new):
    return Answers(*([frozenset([str(each)]) for each in given] for given in (labels, old, new)), 1)


def test_it_counts_the_rows_that_were_fixed_and_broken_and_takes_labels_that_one_model_lacks():
    lengthwise.train(topic_rows(150, labels=("cooking", "sport")), "old", linear=True)
    lengthwise.train(topic_rows(150, labels=("sport", "weather")), "new", linear=True)
    rows = [*topic_rows(120, 1), *topic_rows(10, 2, labels=("weather",))]
    rows[0]["text"] += " <script>"
    old, new = (
        np.array([row["prediction"] == row["label"] for row in lengthwise.predict(rows, name)])
        for name in ("old", "new")
    )
    words = "compare", "models", "old", "new", write_jsonl("test.jsonl", rows)
    result = cli_json(*words, "--report", "report.html")
    assert (result["fixed"], result["broken"]) == ((new & ~old).sum(), (old & ~new).sum()) == (50, 40)
    assert result["difference"] == pytest.approx(new.mean() - old.mean())
    assert result["difference_interval"][0] < 0 < result["difference_interval"][1]
    assert (result["only_in_old"], result["only_in_new"]) == (["cooking"], ["weather"])
    assert result["worse_classes"] == ["cooking"] and result["old"]["rows_a_second"] > 0
    for example in result["broken_examples"]:
        assert rows[example["row"] - 1]["text"] == example["text"]
    page = Path("report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    said = " ".join(cli(*words, "--fail-if-worse", status=3).stdout.split())
    assert "level overall, but clearly worse for 1 label" in said and "'cooking' lost 40 of its 40" in said
    same = cli("compare", "models", "new", "new", "test.jsonl", "--fail-if-worse", "--json")
    assert json.loads(same.stdout)["difference"] == 0


def test_several_labels_a_row_on_ray(cluster):
    rows = [row | {"label": [row["label"], "any"]} for row in topic_rows(90)]
    lengthwise.train(rows, "model", linear=True)
    result = lengthwise.compare_models(rows[:30], "model", "model", engine="ray")
    assert result["rows"] == 30 and result["new"]["accuracy"] == 1 and not result["worse"]


def test_one_intent_that_loses_9_of_its_30_rows_fails_a_level_model():
    random, labels = np.random.default_rng(0), np.repeat(np.arange(77), 30)
    old, new = (np.where(random.random(len(labels)) < 0.02, -1, labels) for _ in range(2))
    old[:30], new[:30], new[:9] = 0, 0, 5
    found = compared(answers_of(labels, old, new))
    assert found["difference_interval"][1] > 0 and found["worse_classes"] == ["0"]


@pytest.mark.parametrize("classes", [2, 77])
def test_equally_good_models_seldom_fail_and_the_interval_covers_the_truth(classes):
    random, labels = np.random.default_rng(0), np.arange(1000) % classes
    trials = [
        compared(answers_of(labels, *(np.where(random.random(1000) < 0.1, -1, labels) for _ in range(2))))
        for _ in range(200)
    ]
    assert np.mean([each["worse"] for each in trials]) < 0.1
    assert (
        np.mean([each["difference_interval"][0] <= 0 <= each["difference_interval"][1] for each in trials])
        > 0.9
    )
