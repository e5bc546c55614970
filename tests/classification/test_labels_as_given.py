"""A model answers with the labels that it was given, whatever their type, and never for a blank text."""

import datetime
import decimal
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import BERT_TINY, TOPICS, cli, read_jsonl, topic_rows

import lengthwise
from lengthwise import Classifier

LINEAR = {"linear": True, "model": BERT_TINY, "quiet": True}
FRAME = pd.DataFrame(topic_rows(60, labels=("cooking", "sport")))
UTC = datetime.UTC


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [0, 10],
        [1.0, 1.5],
        ["1.0", "1.5"],
        ["007", "7"],
        ["True", "true story"],
        [datetime.date(2026, 1, 2), datetime.date(2026, 3, 4)],
        [datetime.datetime(2026, 1, 2, 3, tzinfo=UTC), datetime.datetime(2026, 1, 2, 4, tzinfo=UTC)],
        [decimal.Decimal("0.50"), decimal.Decimal("2.25")],
    ],
    ids=str,
)
def test_labels_keep_their_values_and_types_through_saving_pickling_and_predict(labels):
    given = labels * 30
    model = Classifier(**LINEAR).fit(X=FRAME["text"], y=given)
    model.save("model")
    for each in (model, Classifier.load("model"), pickle.loads(pickle.dumps(model))):
        predicted = each.predict(FRAME["text"]).tolist()
        assert predicted == given and type(predicted[0]) is type(labels[0])
        assert each.score(X=FRAME["text"], y=given) == 1
    rows = [{"text": text, "label": label} for text, label in zip(FRAME["text"], given, strict=True)]
    lengthwise.train(rows, "trained", **LINEAR)
    predicted = [row["prediction"] for row in lengthwise.predict(rows, "trained", quiet=True)]
    assert predicted == given and isinstance(predicted[0], type(labels[0]))
    assert lengthwise.evaluate(rows, "trained", quiet=True)["accuracy"] == 1


def test_score_matches_labels_as_evaluate_does():
    FRAME.assign(label=[0, 1] * 30).to_csv("in.csv", index=False)
    lengthwise.train("in.csv", "numbers", **LINEAR)
    assert Classifier.load("numbers").score(FRAME["text"], pd.read_csv("in.csv")["label"]) == 1
    model = Classifier(**LINEAR).fit(FRAME["text"], FRAME["label"])
    assert model.score(FRAME["text"], FRAME["label"].str.upper()) == 1
    assert model.score(FRAME["text"], ["cooking", "music"] * 30) == 0.5


@pytest.mark.parametrize(
    "options", [LINEAR, {"model": BERT_TINY, "learning_rate": 1e-3, "epochs": 8, "batch_size": 16}]
)
def test_a_class_of_one_row_neither_swallows_the_others_nor_stops_training(options):
    new = pd.DataFrame(topic_rows(30, 1))
    for seed in range(6 if options is LINEAR else 1):
        rows = [*topic_rows(150), {"text": f"nothing of the kind {seed}", "label": "other"}]
        with warnings.catch_warnings(action="ignore"):
            found = lengthwise.train(rows, "model", validation_share=0.4, overwrite=True, **options)
        assert found["labels"] == ["cooking", "other", "sport", "weather"]
        assert Classifier.load("model").score(new["text"], new["label"]) > 0.95


def test_probabilities_add_up_closely_enough_for_scikit_learn():
    rows = pd.DataFrame(topic_rows(90))
    model = Classifier(**LINEAR).fit(rows["text"], rows["label"], sample_weight=np.arange(90) % 5 > 0)
    with warnings.catch_warnings(action="error"):
        assert log_loss(rows["label"], model.predict_proba(rows["text"]), labels=list(TOPICS)) < 0.3


def test_a_rare_classs_probabilities_come_true_as_often_as_they_say():
    """Each row has a few words, of which the rare class uses some more often."""
    draw, words = np.random.default_rng(0), np.array([f"w{number}" for number in range(40)])
    leaning = np.r_[np.full(10, 3), np.ones(30)] / 60
    labels = draw.random(24_000) < 0.05
    texts = [" ".join(draw.choice(words, 12, p=leaning if rare else None)) for rare in labels]
    model = Classifier(**LINEAR).fit(texts[:8000], labels[:8000])
    rare, y_true = model.predict_proba(texts[8000:])[:, 1], labels[8000:]
    assert rare.mean() == pytest.approx(y_true.mean(), abs=0.01)
    assert y_true[rare > 0.2].mean() == pytest.approx(rare[rare > 0.2].mean(), abs=0.07)
    # The thresholds for macro-F1 are in the decision alone.
    assert model.predict(texts[8000:]).sum() > 1.5 * (rare > 0.5).sum()


@pytest.mark.parametrize("kind", ["linear", "transformer"])
def test_a_blank_text_gets_no_prediction_anywhere(kind, topic_model):
    folder = topic_model["output"]
    if kind == "linear":
        folder = lengthwise.train(topic_rows(60), "model", **LINEAR)["output"]
    blanks = ["", " ", "\t\n", "\u00a0\u200b"]
    model = Classifier.load(folder)
    assert model.predict(["oven butter", *blanks]).tolist() == ["cooking", None, None, None, None]
    assert [model.predict([blank]).tolist() for blank in blanks] == [[None]] * 4
    assert {answer.label for answer in model.explain(blanks)} == {None}

    Path("in.csv").write_text('text,label\noven butter,cooking\n,sport\n"  ",sport\n')
    cli("predict", folder, "in.csv", "-o", "out.jsonl", "--explain", "--top", 2)
    added = ("prediction", "score", "top_labels", "answered_by", "evidence")
    assert {row[name] for row in read_jsonl("out.jsonl")[1:] for name in added} == {None}
    with pytest.warns(UserWarning, match="2 of the 3 test rows have no text"):
        judged = lengthwise.evaluate("in.csv", folder)
    assert (judged["rows"], judged["rows_without_text"], judged["accuracy"]) == (1, 2, 1)


def test_texts_in_another_language_than_the_training_rows_are_pointed_out(reviews):
    lengthwise.train([{"text": text, "label": label} for text, label in reviews[:80]], "model", **LINEAR)
    german = [
        {"text": "Der Film ist nicht gut, und ich habe ihn auch nicht bis zum Ende gesehen.", "label": 0}
    ] * 9
    for job in (lengthwise.predict, lengthwise.evaluate):
        with pytest.warns(UserWarning, match="English"):
            job(german, "model", quiet=True)
    with warnings.catch_warnings(action="error"):
        lengthwise.predict([{"text": text} for text, _ in reviews[80:120]], "model", quiet=True)
