"""Random labels give chance, on every route from a guide to a validation figure."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import cli, cli_json, real_reviews, refusal, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, Shortener

CHANCE = pytest.approx(0.5, abs=0.055)
METHODS = pytest.mark.parametrize("method", ["guided", "evidence"])


@pytest.fixture(scope="module")
def noise():
    texts = [text[:700] for text, _ in real_reviews(1200)]
    return pd.DataFrame({"text": texts, "label": random.Random(0).choices([0, 1], k=len(texts))})


@METHODS
def test_training_on_the_output_of_shorten(noise, tiny_model, method):
    noise.to_csv("rows.csv", index=False)
    words = ["--method", method, "--model", tiny_model(), "--keep", 0.15, "--save-shortener", "saved"]
    cli("shorten", "rows.csv", "-o", "short.parquet", "--fit-on", "rows.csv", *words)
    training = ["--text-column", "short_text", "--linear"]
    assert cli_json("train", "short.parquet", "-o", "model", *training)["accuracy"] == CHANCE

    # The shortened texts themselves leak nothing, so this holds for any other classifier too.
    short = pd.read_parquet("short.parquet")["short_text"]
    other = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    assert cross_val_score(other, short, noise["label"]).mean() == CHANCE

    # A saved shortener knows its rows, in any order and among others.
    mixed = pd.concat([noise[::-3], pd.DataFrame({"text": ["A new review."], "label": [0]})])
    again = lengthwise.shorten(mixed, shortener="saved", quiet=True)["short_text"]
    assert again.tolist()[:-1] == short[::-3].tolist()
    fitted = Shortener(method, 0.15, model=tiny_model()).fit(noise["text"], noise["label"])
    assert fitted.transform(noise["text"][:200]) == short[:200].tolist()


@METHODS
@pytest.mark.filterwarnings("ignore:.*(not clearly better|length bias)")
def test_a_pipeline_reports_chance_and_promises_no_precision(noise, tiny_model, method):
    shortener = Shortener(method, 0.15, model=tiny_model())
    pipeline = make_pipeline(shortener, Classifier(linear=True, quiet=True)).fit(
        noise["text"], noise["label"]
    )
    assert pipeline[-1].result_["accuracy"] == CHANCE
    with pytest.raises(lengthwise.UsageError, match="precision"):
        Classifier(linear=True, quiet=True, min_precision=0.75).fit(
            shortener.transform(noise["text"]), noise["label"]
        )


@METHODS
def test_of_two_fitted_rows_at_most_one_is_swayed_by_the_others_label(tiny_model, method):
    rows = topic_rows(90, labels=("cooking", "sport"))
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]

    def scores(flipped=None):
        given = [
            {"cooking": "sport", "sport": "cooking"}[label] if at == flipped else label
            for at, label in enumerate(labels)
        ]
        shortener = Shortener(method, model=tiny_model()).fit(texts, given)
        return [each.scores for each in shortener.score([*texts[2:10], "the oven and the goal"])]

    before = scores()
    swayed = np.array(
        [
            [not np.allclose(a, b, atol=1e-5) for a, b in zip(before, scores(row), strict=True)]
            for row in range(2, 10)
        ]
    )
    fitted, new = swayed[:, :-1], swayed[:, -1]
    assert fitted.any() and not (fitted & fitted.T).any()
    assert new.all()


def test_a_guide_that_does_not_know_its_rows_promises_nothing(tiny_model):
    rows = topic_rows(120)
    write_jsonl("rows.jsonl", rows)
    Shortener("guided", model=tiny_model()).fit([r["text"] for r in rows], [r["label"] for r in rows]).save(
        "old"
    )
    record = Path("old/shortener.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"knows_fitted_rows": False}))
    cli("shorten", "rows.jsonl", "-o", "short.jsonl", "--shortener", "old")
    on_output = ["train", "short.jsonl", "-o", "model", "--text-column", "short_text", "--linear"]
    on_whole = ["train", "rows.jsonl", "-o", "model", "--shortener", "old", "--model", tiny_model()]
    for words in (on_output, on_whole):
        assert "Fit it again" in refusal(*words, "--min-precision", 0.75)
    assert "validation figures are too high" in cli(*on_output).stderr
