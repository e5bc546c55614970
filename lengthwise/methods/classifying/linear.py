"""The baseline that a transformer has to beat."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline


def linear_classifier() -> Pipeline:
    """TF-IDF of words and word pairs, under logistic regression. Its settings are fixed, not tuned."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=200_000, token_pattern=r"\w+")
    return make_pipeline(words, LogisticRegression(C=10, max_iter=1000))
