"""`--min-precision`, and the options of `predict` that rank labels and filter rows."""

import pickle
import random
import re

import numpy as np
import pandas as pd
import pytest
from support import FILLER, TOPICS, cli, cli_json, read_jsonl, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, UsageError, pipelines
from lengthwise.classification.abstaining import HeldOutAnswers, with_precision
from lengthwise.classification.decision import BestLabel


def unsure_rows(count, seed):
    """A row has up to three topic words, and one in four of those is of another topic."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        label = draw.choice(list(TOPICS))
        topics = [
            label if draw.random() < 0.75 else draw.choice(list(TOPICS)) for _ in range(draw.randint(0, 3))
        ]
        words = draw.choices(FILLER, k=5) + [draw.choice(TOPICS[topic]) for topic in topics]
        rows.append({"text": " ".join(draw.sample(words, len(words))), "label": label})
    return rows


TRAINING, NEW = unsure_rows(2000, 0), pd.DataFrame(unsure_rows(3000, 1))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("abstaining") / "model"
    lengthwise.train(TRAINING, folder, linear=True, min_precision=0.85, quiet=True)
    return folder


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize(
    "chance", [np.sqrt, lambda scores: np.full_like(scores, 0.895)], ids=["rising", "flat"]
)
def test_the_threshold_misses_its_precision_at_most_one_time_in_twenty(chance, rows):
    """The scores are even, and `chance` is that of a right answer. So the true precision is known."""
    generator, grid, missed, kept = np.random.default_rng(0), np.linspace(0, 1, 10_001), 0, []
    for _ in range(200):
        scores = generator.random(rows)
        answers = HeldOutAnswers(scores, generator.random(rows) < chance(scores), np.arange(rows))
        if (threshold := answers.lowest_safe_threshold(0.9, 0.005)) is None:
            continue
        missed += chance(grid[grid >= threshold]).mean() < 0.9
        kept.append(1 - threshold)
    assert missed <= 10
    if chance is np.sqrt and rows == 3000:
        assert len(kept) == 200 and np.mean(kept) > 0.25  # the most that can be kept is 0.37


@pytest.mark.parametrize("seed", range(4))
def test_many_rows_of_nearly_one_score_do_not_all_slip_past_the_threshold(seed):
    def rows(start):
        draw = random.Random(seed + start)
        vague = [{"text": f"we saw {start + n}", "label": draw.choice(list(TOPICS))} for n in range(600)]
        return topic_rows(600, seed + start) + vague

    lengthwise.train(rows(0), "model", linear=True, min_precision=0.8, quiet=True)
    assert lengthwise.evaluate(rows(1000), "model", quiet=True)["precision"] >= 0.8


def test_new_rows_reach_the_precision_in_every_way_of_predicting(model):
    rows = lengthwise.predict(NEW, model, all_scores=True, quiet=True)
    answered = rows.dropna(subset="prediction")
    precision = (answered["prediction"] == answered["label"]).mean()
    assert precision >= 0.85 and 0.3 < len(answered) / len(rows) < 0.8
    assert answered["score"].min() >= rows["score"].drop(answered.index).max()

    scores, best = (
        lengthwise.evaluate(NEW, model, quiet=True),
        pd.DataFrame(list(rows["scores"])).idxmax(axis=1),
    )
    assert scores["accuracy"] == pytest.approx((best == rows["label"]).mean())
    rows.drop(columns="scores").to_csv("answers.csv", index=False)
    of_column = cli_json("evaluate", "answers.csv", "--prediction-column", "prediction")
    assert of_column["accuracy"] == pytest.approx((rows["prediction"] == rows["label"]).mean())
    for found in (scores, of_column):
        assert found["precision"] == pytest.approx(precision)
        assert found["coverage"] == pytest.approx(len(answered) / len(rows))

    expected = rows["prediction"].astype(object).where(rows["prediction"].notna(), None).tolist()
    lengthwise.export(model, "exported", NEW, quiet=True)
    training = pd.DataFrame(TRAINING)
    fitted = Classifier(linear=True, min_precision=0.85, quiet=True).fit(training["text"], training["label"])
    for each in (fitted, pickle.loads(pickle.dumps(fitted)), Classifier.load("exported")):
        assert each.predict(NEW["text"]).tolist() == expected
        assert [each.predict([text])[0] for text in NEW["text"][:20]] == expected[:20]
        assert [answer.abstained for answer in each.explain(NEW["text"][:20])] == pd.isna(
            expected[:20]
        ).tolist()
        assert each.score(NEW["text"], NEW["label"]) == pytest.approx(scores["accuracy"])
    written = cli_json("predict", "exported", "answers.csv", "-o", "again.csv", "--column-prefix", "new_")
    assert written["abstained"] == len(rows) - len(answered)


def test_with_several_labels_the_precision_is_that_of_the_labels_given():
    def tagged(rows):
        pairs = zip(rows[::2], rows[1::2], strict=True)
        return [{"text": f"{a['text']} {b['text']}", "label": [*{a["label"], b["label"]}]} for a, b in pairs]

    lengthwise.train(tagged(TRAINING), "model", linear=True, min_precision=0.85, quiet=True)
    rows = lengthwise.predict(new := tagged(NEW.to_dict("records")), "model", quiet=True)
    right = [label in row["label"] for row in rows for label in row["prediction"] or ()]
    assert np.mean(right) >= 0.85
    of_column = lengthwise.evaluate(rows, prediction_column="prediction", quiet=True)
    for scores in (lengthwise.evaluate(new, "model", quiet=True), of_column):
        assert scores["precision"] == pytest.approx(np.mean(right))
        assert scores["coverage"] == pytest.approx(np.mean([row["prediction"] is not None for row in rows]))


def test_a_precision_out_of_reach_is_refused_with_one_that_works():
    command = "train", write_jsonl("train.jsonl", TRAINING), "-o", "model", "--linear", "--min-precision"
    promised = re.search(r"promised is ([\d.]+)%", " ".join(refusal(*command, 0.999).split()))
    assert cli_json(*command, float(promised[1]) / 100)["min_score"] > 0.5
    assert "It is a share" in refusal(*command, 95)


def test_the_top_labels_are_the_likeliest_in_order(model):
    texts = [*NEW["text"][:50], None]
    rows = lengthwise.predict([{"text": text} for text in texts], model, top=2, all_scores=True, quiet=True)
    labels, scores = Classifier.load(model).predict_top(texts, top=2)
    assert rows.pop()["top_labels"] is None and labels[-1].tolist() == [None, None]
    for row, row_labels, row_scores in zip(rows, labels, scores, strict=False):
        likeliest = sorted(row["scores"], key=row["scores"].get, reverse=True)[:2]
        assert row["top_labels"] == likeliest == row_labels.tolist()
        assert row["top_scores"] == [row["scores"][label] for label in likeliest]
        assert row["top_scores"] == pytest.approx(row_scores, abs=1e-6)
    assert len(lengthwise.predict(NEW[:1], model, top=9, quiet=True)["top_labels"][0]) == 3


def passing(model, frame, labels, min_score):
    rows = lengthwise.predict(frame, model, quiet=True)
    return rows[rows["prediction"].isin(labels) & (rows["score"] >= min_score)]


def test_a_filter_keeps_the_rows_that_pass_and_counts_the_others(model):
    frame = NEW.set_axis(NEW.index[::-1] * 2)
    expected = passing(model, frame, ["sport", "weather"], 0.9)
    found = lengthwise.predict(frame, model, only=["Sport", "weather"], min_score=0.9, quiet=True)
    pd.testing.assert_frame_equal(found, expected)
    frame.to_parquet("in.parquet", index=False, row_group_size=500)
    command = "predict", model, "in.parquet", "--only", "sport,weather", "--min-score"
    result = cli_json(*command, 0.9, "-o", "out.jsonl")
    assert read_jsonl("out.jsonl") == expected.to_dict("records")
    assert (result["rows"], result["rows_dropped"]) == (len(expected), len(frame) - len(expected))
    assert result["predictions"] == {"cooking": 0} | expected["prediction"].value_counts().to_dict()

    assert cli_json(*command, 1, "-o", "none.csv")["rows_dropped"] == len(frame)
    assert pd.read_csv("none.csv").columns.tolist() == expected.columns.tolist()
    assert lengthwise.predict(frame, model, min_score=1, quiet=True).empty
    assert "labels are 'cooking'" in refusal("predict", model, "in.parquet", "-o", "x.csv", "--only", "spam")

    withheld = Classifier.load(model).predict(frame["text"], min_score=0.9)
    assert frame.index[pd.notna(withheld)].equals(passing(model, frame, TOPICS, 0.9).index)


@pytest.mark.parametrize("names", [["pots, pans", "balls", "rain"], [0, 1, 2]])
def test_only_takes_a_label_with_a_comma_and_a_number(names):
    rows = pd.DataFrame(TRAINING[:200])
    rows["label"] = rows["label"].map(dict(zip(TOPICS, names, strict=True)))
    lengthwise.train(rows, "model", linear=True, quiet=True)
    cli("predict", "model", write_jsonl("in.jsonl", TRAINING[:200]), "-o", "out.jsonl", "--only", names[0])
    assert {row["prediction"] for row in read_jsonl("out.jsonl")} == {names[0]}
    assert set(lengthwise.predict(rows, "model", only=names[0], quiet=True)["prediction"]) == {names[0]}


def test_ray_filters_as_this_process_does(model, cluster):
    expected, options = passing(model, NEW, ["sport"], 0.9), {"only": "sport", "min_score": 0.9}
    assert pipelines.predict(NEW, model, **options).take_all() == expected.to_dict("records")
    result = lengthwise.predict(NEW, model, "out.jsonl", engine="ray", quiet=True, **options)
    assert read_jsonl("out.jsonl") == expected.to_dict("records")
    assert result["rows_dropped"] == len(NEW) - len(expected)


def test_a_threshold_never_leaves_the_model_without_answers():
    """Every score is about 0.6 and every answer right, as with an undertrained network."""
    probabilities = np.array([[score, 1 - score] for score in np.linspace(0.6, 0.61, 300)])
    rows = (probabilities, probabilities > 0.5, np.arange(300))
    decision = with_precision(BestLabel(), 0.9, *rows, from_folds=False)
    assert decision.min_score == pytest.approx(0.6)
    with pytest.raises(UsageError, match="would never answer"):
        with_precision(BestLabel(), 0.9, *rows, from_folds=True)
