"""Regression beside ridge regression on TF-IDF, and its speed beside the two-class model's.

    python benchmarks/regression.py DATA

Ridge gets word and character n-grams, and chooses its penalty by cross-validation on the training rows.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import arguments, median_seconds, save
from linear_accuracy import Tfidf, read
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from lengthwise import Classifier, Regressor


def scores(predictions: np.ndarray, test: pd.DataFrame) -> dict[str, float]:
    rmse = np.sqrt(np.square(predictions - test["label"]).mean())
    return {"spearman": spearmanr(predictions, test["label"]).statistic, "rmse": rmse}


def compared(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    tfidf = Tfidf(with_letters=True, fewest_rows=1)
    ridge = GridSearchCV(Ridge(), {"alpha": [0.3, 1, 3, 10]}, cv=3).fit(
        tfidf(train["text"], True), train["label"]
    )
    figures = {"ridge": scores(ridge.predict(tfidf(test["text"], False)), test)}
    for stages in ("linear,embeddings", "linear"):
        model = Regressor(stages=stages, quiet=True).fit(train["text"], train["label"])
        figures[stages] = scores(model.predict(test["text"]), test)
    two_classes = Classifier(linear=True, quiet=True).fit(
        train["text"], train["label"] > train["label"].median()
    )
    seconds = median_seconds(
        *(partial(each.predict, test["text"]) for each in (model, two_classes)), repeats=5
    )
    rates = dict(
        zip(("regressor", "two_classes"), (round(len(test) / each) for each in seconds), strict=True)
    )
    return figures | {"rows_a_second": rates}


if __name__ == "__main__":
    data = arguments(__doc__).parse_args().data
    save("regression", {corpus: compared(*read(data, corpus)) for corpus in ("sst5", "clear")})
