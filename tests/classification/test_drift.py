"""Telling when new rows differ from a model's held-out rows."""

import json
from pathlib import Path

import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from servers import LocalServer
from support import cli, leaning_rows, read_jsonl, real_reviews, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise.classification.drift import Profile

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

REVIEWS = [{"text": text[:600], "label": label} for text, label in real_reviews(2600)]
TRAINING, ALIKE = REVIEWS[:2000], REVIEWS[2000:]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift") / "model"
    lengthwise.train(TRAINING, folder, linear=True, min_precision=0.85)
    return str(folder)


def drifted(drift):
    return {name for name, each in drift["measures"].items() if each["drifted"]}


@pytest.mark.parametrize("rows", [ALIKE[:5], ALIKE[:40], ALIKE, ALIKE * 50], ids=len)
def test_rows_like_the_training_rows_raise_no_alarm_however_many(model, rows):
    ran = cli("predict", model, write_jsonl("in.jsonl", rows), "-o", "out.parquet", "--fail-on-drift")
    assert "differ" not in ran.output


def test_other_rows_get_one_line_and_status_3_and_are_still_written(model):
    rows = write_jsonl("in.jsonl", [{"text": row["text"]} for row in topic_rows(300)])
    ran = cli("predict", model, rows, "-o", "out.jsonl", "--fail-on-drift", "--json", status=3)
    drift, written = json.loads(ran.stdout)["drift"], read_jsonl("out.jsonl")
    assert ran.stderr.count("differ from the model's held-out rows") == 1 and "lengths" in drifted(drift)
    expected = {
        "lengths": np.mean([len(row["text"]) for row in written]),
        "scores": np.mean([row["score"] for row in written]),
        "answered": np.mean([row["prediction"] is not None for row in written]),
    }
    assert {name: drift["measures"][name]["input"] for name in expected} == pytest.approx(expected, abs=1e-4)
    cli("predict", model, rows, "-o", "out.csv")


def test_each_kind_of_change_is_named(model):
    unknown = [row | {"text": row["text"].replace("a", "q").replace("e", "z")} for row in ALIKE]
    assert {"unknown_words", "scores"} <= drifted(lengthwise.evaluate(unknown, model)["drift"])
    one_class = [row for row in ALIKE if row["label"]]
    assert drifted(lengthwise.evaluate(one_class, model)["drift"]) <= {"labels"}


def test_the_alarm_follows_the_size_of_the_difference_over_its_whole_range():
    random = np.random.default_rng(0)
    profile = Profile.of({"predictions": random.normal(size=2000)}, 1, [], [])
    alarms = [
        profile.compared(profile.totals({"predictions": random.normal(shift, size=10**5)}), [])["drifted"]
        for shift in np.arange(0, 2, 0.1)
    ]
    assert alarms == sorted(alarms) and not alarms[4] and alarms[8]


def test_evaluate_warns_when_the_promised_precision_is_missed(model):
    flipped = [
        row | {"label": 1 - row["label"]} if number % 3 == 0 else row for number, row in enumerate(ALIKE)
    ]
    for rows, is_missed in ((ALIKE, False), (flipped, True)):
        assert ("85.0%" in cli("evaluate", model, write_jsonl("in.jsonl", rows)).stderr) == is_missed


def test_the_profile_is_small_and_holds_no_word(model):
    stored = Path(model, "profile.json").read_text()
    assert len(stored) < 40_000 and "movie" not in stored


def test_a_model_without_a_profile_cannot_promise_the_check(tiny_model):
    foreign, rows = (
        tiny_model("bert", "AutoModelForSequenceClassification"),
        write_jsonl("in.jsonl", ALIKE[:3]),
    )
    assert "no profile" in " ".join(
        refusal("predict", foreign, rows, "-o", "out.csv", "--fail-on-drift").split()
    )


def test_the_server_gives_the_same_measures_for_its_latest_texts(model):
    def gauges(server, rows):
        for start in range(0, len(rows), 250):
            body = {"inputs": [row["text"] for row in rows[start : start + 250]]}
            assert requests.post(f"{server.url}/v1/classify", json=body).ok
        families = text_string_to_metric_families(requests.get(f"{server.url}/metrics").text)
        return {
            (each.name, each.labels.get("measure")): each.value
            for family in families
            for each in family.samples
        }

    other = [{"text": row["text"]} for row in leaning_rows(1000)]
    with LocalServer(classifier=model, methods=[]) as server:
        assert gauges(server, [])["lengthwise_drift_texts", None] == 0
        alike, changed = gauges(server, ALIKE), gauges(server, other)
    assert not any(value for (name, _), value in alike.items() if name == "lengthwise_drift_drifted")
    for measure, figures in lengthwise.predict(other, model, "out.csv")["drift"]["measures"].items():
        assert changed["lengthwise_drift_distance", measure] == pytest.approx(figures["distance"], abs=0.05)
        assert changed["lengthwise_drift_drifted", measure] == figures["drifted"]
