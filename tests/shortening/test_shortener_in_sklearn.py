"""What scikit-learn's users expect of a transformer."""

import pickle

import pandas as pd
import pytest
import sklearn
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from support import topic_rows

from lengthwise import Shortener

ROWS = pd.DataFrame(topic_rows(30))


def test_texts_and_labels_may_be_given_as_x_and_y(tiny_model):
    def guided():
        return Shortener("guided", 0.3, model=tiny_model())

    expected = guided().fit(ROWS.text, ROWS.label).transform(ROWS.text)
    assert guided().fit(X=ROWS.text, y=ROWS.label).transform(X=ROWS.text) == expected
    assert guided().fit(texts=ROWS.text, labels=ROWS.label).transform(texts=ROWS.text) == expected
    assert guided().fit_transform(X=ROWS.text, y=ROWS.label) == expected
    with pytest.raises(TypeError, match="another name for texts"):
        guided().fit(X=ROWS.text, texts=ROWS.text)


def test_its_columns_have_names(tiny_model):
    shortener = Shortener("head", max_tokens=1, model=tiny_model())
    pipeline = make_pipeline(shortener, CountVectorizer()).fit(["oven door", "goal post"])
    assert pipeline.get_feature_names_out().tolist() == ["goal", "oven"]
    shortener.set_output(transform="pandas")
    assert list(shortener.fit_transform(ROWS[["text"]])) == ["short_text"]
    assert list(shortener.fit_transform(ROWS[["text"]].assign(second=ROWS.text))) == [
        "short_text",
        "short_pair",
    ]


def test_a_request_for_metadata_outlives_pickling(tiny_model):
    with sklearn.config_context(enable_metadata_routing=True):
        shortener = Shortener("head", model=tiny_model()).set_fit_request(pairs="second")
        assert pickle.loads(pickle.dumps(shortener)).get_metadata_routing().fit.requests["pairs"] == "second"
