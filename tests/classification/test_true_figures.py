"""Figures and promises hold when rows are copied, templated, rare or unknown."""

import random

import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score
from support import FILLER, TOPICS, cli, cli_json, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, UsageError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LINEAR = {"linear": True, "quiet": True}


def words(draw, count):
    return " ".join("".join(draw.choices("bcdfghklmnprstvz", k=6)) for _ in range(count))


def noisy_rows(count, seed=0):
    """One label in eight is drawn at random."""
    draw = random.Random(seed)
    return [
        row | {"label": draw.choice(list(TOPICS))} if draw.random() < 0.125 else row
        for row in topic_rows(count, seed)
    ]


def rows_with_a_vague_class(count, seed, has_sure_rows):
    """The word "maybe" means the rare class a little over half of the time, and "surely" always."""
    draw, rows = random.Random(seed), topic_rows(count, seed)
    for row in draw.sample(rows, count // 10):
        is_sure = has_sure_rows and draw.random() < 0.5
        row["text"] = " ".join(["surely" if is_sure else "maybe", *draw.choices(FILLER, k=8)])
        row["label"] = "rare" if is_sure or draw.random() < 0.55 else draw.choice(list(TOPICS))
    return rows


@pytest.mark.parametrize("has_sure_rows", [False, True])
def test_common_labels_do_not_hide_a_rare_one_that_misses_the_precision(has_sure_rows):
    rows = write_jsonl("in.jsonl", rows_with_a_vague_class(4000, 0, has_sure_rows))
    ran = cli("train", rows, "-o", "model", "--linear", "--min-precision", 0.9)
    new = lengthwise.predict(pd.DataFrame(rows_with_a_vague_class(4000, 1, has_sure_rows)), "model")
    rare = new[new["prediction"] == "rare"]
    assert new["prediction"].notna().mean() > 0.85
    assert Classifier.load("model").predict(new["text"]).tolist().count("rare") == len(rare)
    if has_sure_rows:
        assert len(rare) > 150 and (rare["label"] == "rare").mean() >= 0.9
        assert "got higher thresholds: 'rare'" in ran.stdout
    else:
        assert rare.empty and "never answers 'rare'" in " ".join(ran.stderr.split())


@pytest.mark.parametrize(
    ("copy", "options"),
    [
        (lambda row, number, turn: row, {}),
        (lambda row, number, turn: row | {"text": f"{row['text']} #{turn * 77}"}, {}),
        (
            lambda row, number, turn: row | {"text": f"{row['text']} {FILLER[turn]}", "by": number},
            {"group_column": "by"},
        ),
    ],
    ids=["copies", "templates", "groups"],
)
def test_linked_rows_count_once_in_intervals_and_promises(copy, options):
    rows, test = (
        [copy(row, number, turn) for number, row in enumerate(noisy_rows(200, seed)) for turn in range(10)]
        for seed in (0, 1)
    )
    found = lengthwise.train(rows, "model", test=test, **LINEAR, **options)
    figures = [found["validation"], found["test"]]
    if not options:
        answered = lengthwise.predict(test, "model")
        figures += [
            lengthwise.evaluate(test, "model"),
            lengthwise.evaluate(answered, prediction_column="prediction"),
        ]
    for scores in figures:
        expected = binomtest(round(200 * scores["accuracy"]), 200).proportion_ci(method="wilson")
        assert (scores["rows"], scores["independent_rows"]) == (2000, 200)
        assert scores["accuracy_interval"] == pytest.approx(list(expected), abs=0.003)
    with pytest.raises(UsageError, match="count as 200 independent"):
        lengthwise.train(rows, "strict", min_precision=0.95, **LINEAR, **options)


@pytest.mark.parametrize(
    "number",
    [
        str,
        "#{}".format,
        "A{}".format,
        "{:,}.50".format,
        lambda n: str(n).translate(str.maketrans("0123456789", "٠١٢٣٤٥٦٧٨٩")),
    ],
)
def test_texts_that_differ_only_in_their_numbers_validate_at_chance(number):
    draw = random.Random(0)
    templates = [(words(draw, 4), draw.choice("ab")) for _ in range(300)]
    rows = [
        {"text": f"{text} {number(draw.randrange(10**5))} please", "label": label}
        for text, label in templates * 4
    ]
    assert 0.4 < lengthwise.train(rows, "model", **LINEAR)["accuracy"] < 0.6
    checked = lengthwise.check_labels(pd.DataFrame(rows), stages="linear")
    assert (checked["label"] == checked["suggested_label"]).mean() < 0.6


def test_a_template_whose_numbers_decide_the_label_is_validated_row_by_row():
    rows = [{"text": f"order {n} was rated {n % 2 * 4 + 1} stars", "label": n % 2} for n in range(100, 400)]
    scores = lengthwise.train(rows, "model", **LINEAR)["validation"]
    assert scores["independent_rows"] == 300 and scores["accuracy"] > 0.95


def test_too_few_templates_are_reported():
    rows = [row | {"text": f"{row['text']} {n}"} for row in topic_rows(18) for n in range(15)]
    with pytest.warns(UserWarning, match="270 rows count as only 18 independent"):
        lengthwise.train(rows, "model", **LINEAR)
    with pytest.warns(UserWarning, match="270 validation rows count as only 18 independent"):
        lengthwise.train(rows, "tested", test=topic_rows(90, 1), **LINEAR)


@pytest.mark.parametrize("strange", [["sport", "cooking"], [], "travel"], ids=str)
def test_a_test_row_that_the_model_cannot_get_right_is_wrong_and_changes_nothing(strange):
    rows, test = noisy_rows(300), topic_rows(99, 1)
    as_list = isinstance(strange, list)
    test = [row | {"label": [row["label"]]} if as_list else row for row in test]
    test.append({"text": "a goal in the oven", "label": strange})
    lengthwise.train(rows, "plain", **LINEAR)
    with pytest.warns(UserWarning, match=r"No training row has the labels .* count as wrong") as said:
        found = lengthwise.train(rows, "model", test=test, **LINEAR)
    assert not any("never predicts" in str(warning.message) for warning in said)
    with pytest.warns(UserWarning, match="The model lacks the labels") as said:
        evaluated = lengthwise.evaluate(test, "model")
    assert not any("--label-map" in str(warning.message) for warning in said)

    texts = [row["text"] for row in test]
    model, plain = Classifier.load("model"), Classifier.load("plain")
    assert (model.predict_proba(texts) == plain.predict_proba(texts)).all()
    y_true, predictions = [row["label"] for row in topic_rows(99, 1)] + ["other"], model.predict(texts)
    for scores in (found["test"], evaluated):
        assert scores["rows"] == 100 and scores["auc"] > 0.95
        assert scores["accuracy"] == pytest.approx(accuracy_score(y_true, predictions))
        assert scores["macro_f1"] == pytest.approx(f1_score(y_true, predictions, average="macro"))


def test_labels_that_do_not_match_at_all_are_refused():
    rows, test = write_jsonl("in.jsonl", topic_rows(60)), [row | {"label": 1} for row in topic_rows(9, 1)]
    assert "same names" in refusal(
        "train", rows, "-o", "model", "--linear", "--test", write_jsonl("t.jsonl", test)
    )
    cli("train", rows, "-o", "model", "--linear")
    assert "--label-map" in refusal("evaluate", "model", "t.jsonl")


def test_a_class_of_one_text_is_learnt_but_not_judged():
    rows = topic_rows(150) + [{"text": "I am out of the office.", "label": "auto"}] * 40
    ran = cli("train", write_jsonl("in.jsonl", rows), "-o", "model", "--linear")
    said = " ".join(ran.stderr.split())
    assert "'auto' has one distinct text, so it can't be judged" in said and "never predicts" not in said
    assert "on 150 rows" in ran.stdout
    assert Classifier.load("model").predict(["I am out of the office."]).tolist() == ["auto"]
    checked = cli_json("check-labels", "in.jsonl", "-o", "checked.csv", "--stages", "linear")
    assert (checked["unscored_rows"], checked["disputed_rows"], checked["rows_without_text"]) == (40, 0, 0)
    assert "auto" not in {row["label"] for row in checked["most_doubted"]}


def test_labels_in_one_group_cannot_be_checked():
    rows = write_jsonl("in.jsonl", [row | {"by": "ann"} for row in topic_rows(60)])
    assert "one group" in refusal(
        "check-labels", rows, "-o", "o.csv", "--stages", "linear", "--group-column", "by"
    )


@pytest.mark.parametrize("name", ["intent_{}".format, int])
def test_many_classes_with_few_rows_train_and_every_class_of_two_texts_is_judged(name):
    draw = random.Random(0)
    keywords = [words(draw, 2) for _ in range(109)]
    rows = [{"text": f"{keywords[n % 109]} {words(draw, 1)}", "label": name(n % 109)} for n in range(200)]
    found = lengthwise.train(rows, "model", **LINEAR)
    assert len(found["labels"]) == 109 and found["validation"]["rows"] == 2 * 91 and found["accuracy"] > 0.9


def test_one_row_a_class_gives_a_model_and_no_validation_figure():
    draw = random.Random(0)
    rows = [{"text": words(draw, 3), "label": f"intent_{number}"} for number in range(40)]
    found = lengthwise.train(rows, "model", quiet=True)
    assert found["validation"] is None and found["accuracy"] is None
    assert lengthwise.evaluate(rows, "model")["accuracy"] == 1


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("label", lambda draw, number: number, "like ids"),
        ("label", lambda draw, number: f"{draw.getrandbits(128):032x}", "like ids"),
        ("ticket_id", lambda draw, number: f"ticket-{number}", "like ids"),
        ("label", lambda draw, number: words(draw, 9), "like free text"),
    ],
)
def test_ids_and_free_text_are_not_labels(column, value, message):
    draw = random.Random(0)
    rows = [{"text": words(draw, 3), column: value(draw, number)} for number in range(200)]
    with pytest.raises(UsageError, match=message):
        lengthwise.train(rows, "model", text_column="text", label_column=column, **LINEAR)
