"""`Classifier` and `Shortener` as scikit-learn estimators, against transformers."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from support import BERT_TINY, TOPICS, topic_rows
from transformers import pipeline

import lengthwise
from lengthwise import Classifier, Shortener, UsageError

QUICK = {"learning_rate": 1e-3, "batch_size": 16, "epochs": 3, "quiet": True}
FRAME, NEW = pd.DataFrame(topic_rows(240)), pd.DataFrame(topic_rows(30, seed=1))
NUMBERS = {"cooking": 10, "sport": 2, "weather": -1}


@pytest.fixture(scope="module")
def fitted():
    return Classifier(BERT_TINY, **QUICK).fit(FRAME["text"], FRAME["label"].map(NUMBERS).astype("int32"))


def test_it_saves_the_folder_of_train_and_answers_as_transformers_does(fitted):
    assert fitted.score(NEW["text"], NEW["label"].map(NUMBERS)) > 0.9
    fitted.save("model")
    lengthwise.train(FRAME.assign(label=FRAME["label"].map(NUMBERS)), "trained", model=BERT_TINY, **QUICK)
    assert Path("model/model.safetensors").read_bytes() == Path("trained/model.safetensors").read_bytes()
    assert {file.name for file in Path("model").iterdir()} == {
        file.name for file in Path("trained").iterdir()
    }

    answers = pipeline("text-classification", "model", top_k=None)(NEW["text"].tolist())
    expected = [[own["score"] for own in sorted(row, key=lambda own: int(own["label"]))] for row in answers]
    for model in (fitted, Classifier.load("model")):
        assert model.classes_.tolist() == [-1, 2, 10]
        assert model.predict_proba(NEW["text"]) == pytest.approx(np.array(expected), abs=1e-4)
        assert model.predict(NEW["text"]).tolist() == lengthwise.predict(NEW, "model")["prediction"].tolist()
    assert fitted.predict(NEW["text"]).dtype.kind == "i"


@pytest.mark.parametrize("labels", [[True, False], [0.5, 2.0], ["10", "9"], [" b", "a"]])
def test_labels_come_back_in_their_own_type(labels):
    model = Classifier(BERT_TINY, **QUICK | {"epochs": 1}).fit(FRAME["text"][:20], labels * 10)
    model.save("model")
    for each in (model, Classifier.load("model")):
        assert each.classes_.tolist() == sorted(labels)
        assert type(each.predict(["a text"]).tolist()[0]) is type(labels[0])


def test_a_missing_text_gets_no_label(fitted):
    texts = ["oven butter", None, np.nan, pd.NA]
    assert fitted.predict(texts).tolist() == [10, None, None, None]
    assert np.isnan(fitted.predict_proba(texts)).all(axis=1).tolist() == [False, True, True, True]
    assert fitted.score(texts, [10] * 4) == 0.25 and fitted.predict_proba([]).shape == (0, 3)


def test_a_used_classifier_pickles_without_its_folder(topic_model):
    Classifier.load(topic_model["output"]).save("model")
    model = Classifier.load("model")
    expected, stored = model.predict_proba(NEW["text"]), pickle.dumps(model)
    Path("model").rename("gone")
    again = pickle.loads(stored)
    assert (again.predict_proba(NEW["text"]) == expected).all() and again.classes_.tolist() == list(TOPICS)
    folder = Path(again._model.spec.name)
    del again
    gc.collect()
    assert not folder.exists()


def test_both_work_in_a_pipeline_and_in_cross_validation():
    both = make_pipeline(Shortener("guided", max_tokens=4, model=BERT_TINY), Classifier(BERT_TINY, **QUICK))
    state = torch.get_rng_state()
    assert cross_val_score(both, FRAME[["text"]], FRAME["label"], cv=2, error_score="raise").min() > 0.9
    assert (torch.get_rng_state() == state).all()


def test_a_shorteners_budget_can_be_searched():
    steps = make_pipeline(Shortener("head", model=BERT_TINY), CountVectorizer(), LogisticRegression())
    search = GridSearchCV(steps, {"shortener__keep": [0.1, 1.0]}, cv=2).fit(FRAME["text"], FRAME["label"])
    assert search.best_params_ == {"shortener__keep": 1.0} and search.cv_results_["mean_test_score"][0] < 0.7


def test_a_used_shortener_pickles_and_its_clone_is_unfitted():
    shortener = Shortener("guided", 0.2, model=BERT_TINY, protect=["monday"]).fit(
        FRAME["text"], FRAME["label"]
    )
    expected = shortener.transform(NEW["text"])
    assert pickle.loads(pickle.dumps(shortener)).transform(NEW["text"]) == expected
    assert clone(shortener).get_params() == shortener.get_params()
    with pytest.raises(UsageError, match="call fit"):
        clone(shortener).transform(NEW["text"])


def test_two_columns_are_pairs():
    pairs = pd.DataFrame({"claim": ["it is so"] * 240, "evidence": FRAME["text"]})
    model = Classifier(BERT_TINY, **QUICK).fit(pairs, FRAME["label"])
    assert (model.predict(["it is so"] * 30, NEW["text"]) == NEW["label"]).mean() > 0.9
    with pytest.raises(UsageError, match="pairs"):
        model.predict(NEW["text"])


def test_mistakes_get_a_message(fitted):
    with pytest.raises(NotFittedError, match="not trained yet"):
        clone(fitted).predict(["a text"])
    with pytest.raises(UsageError, match="Did you mean epochs"):
        Classifier(epoch=1)
    with pytest.raises(UsageError, match="one label for each of the 240"):
        Classifier(BERT_TINY).fit(FRAME["text"], [0, 1])
    for labels in ([True, 2], [1.5, True], ["a", 1], ["a", b"b"], [1, 10**30], [object(), object()]):
        with pytest.raises(UsageError, match="Give them one type"):
            Classifier(BERT_TINY).fit(["Good.", "Bad."], labels)
    with pytest.raises(UsageError, match="its column of texts alone"):
        Classifier(BERT_TINY).fit(FRAME, FRAME["label"])  # or else the label would be each text's pair
    with pytest.raises(UsageError, match="not one string"):
        fitted.predict("a text")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="did not write"):
        fitted.save("mine")
