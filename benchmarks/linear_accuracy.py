"""The linear model against sublinear TF-IDF under LinearSVC, with and without character n-grams.

    python benchmarks/linear_accuracy.py DATA [--corpora imdb ohsumed] [--models ours]

DATA holds a folder for each corpus, with train.parquet and test.parquet. Times are CPU seconds. Figures are
merged into benchmarks/results/linear_accuracy.json, so the baselines need not be run again.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import machine
from scipy.sparse import hstack
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

RESULT = Path(__file__).parent / "results" / "linear_accuracy.json"
CORPORA = [
    *["sms_spam", "banking77_ten", "banking77", "ohsumed", "fever", "arxiv"],
    *["amazon", "goemotions", "fakebr", "news", "imdb", "arxiv_large"],
]
MANY_ROWS = 20_000  # among so many, the baselines drop the features of a single row

Predict = Callable[[pd.DataFrame], Any]


def read(data: Path, corpus: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = {"claim": "text", "evidence": "pair", "labels": "label"}
    folder = data / corpus.removesuffix("_ten")
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    if corpus.endswith("_ten"):
        train = train.groupby("label").head(10)
    return train.rename(columns=names), test.rename(columns=names)


def has_several_labels(rows: pd.DataFrame) -> bool:
    return isinstance(rows["label"].iloc[0], np.ndarray)


class Tfidf:
    """Words and word pairs, and beside them, if asked, scikit-learn's `char_wb` n-grams of 2 to 5."""

    def __init__(self, with_letters: bool, fewest_rows: int) -> None:
        self.with_letters = with_letters
        self.words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=fewest_rows)
        self.letters = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)
        self.weighting = TfidfTransformer(sublinear_tf=True)

    def __call__(self, texts: pd.Series, fit: bool) -> Any:
        def apply(step: Any, rows: Any) -> Any:
            return step.fit_transform(rows) if fit else step.transform(rows)

        if not self.with_letters:
            return apply(self.words, texts)
        # Each distinct word is cut into runs once, which gives `char_wb`'s counts many times as fast.
        tokens = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
        counts = tokens.fit_transform(texts) @ apply(self.letters, tokens.get_feature_names_out())
        return hstack([apply(self.words, texts), apply(self.weighting, counts)], format="csr")


def fit_baseline(train: pd.DataFrame, with_letters: bool) -> Predict:
    fewest_rows = 2 if len(train) >= MANY_ROWS else 1
    sides = {side: Tfidf(with_letters, fewest_rows) for side in ("text", "pair") if side in train}

    def features(rows: pd.DataFrame, fit: bool = False) -> Any:
        return hstack([tfidf(rows[side], fit) for side, tfidf in sides.items()], format="csr")

    svm = LinearSVC(dual=True, tol=0.1, random_state=0)  # LIBLINEAR's own tolerance for this solver
    if not has_several_labels(train):
        svm.fit(features(train, fit=True), train["label"])
        return lambda rows: svm.predict(features(rows))
    # The last tenth of the rows chooses one threshold for all labels.
    binarizer, matrix, cut = MultiLabelBinarizer(), features(train, fit=True), len(train) * 9 // 10
    targets = binarizer.fit_transform(train["label"])
    scores = OneVsRestClassifier(svm).fit(matrix[:cut], targets[:cut]).decision_function(matrix[cut:])
    threshold = max(
        np.linspace(-1, 0, 21), key=lambda at: f1_score(targets[cut:], scores > at, average="micro")
    )
    final = OneVsRestClassifier(svm).fit(matrix, targets)
    return lambda rows: binarizer.inverse_transform(final.decision_function(features(rows)) > threshold)


def fit_ours(train: pd.DataFrame) -> Predict:
    from lengthwise import Classifier

    model = Classifier(linear=True).fit(train["text"], train["label"], pairs=train.get("pair"))
    return lambda rows: model.predict(rows["text"], pairs=rows.get("pair"))


MODELS: dict[str, Callable[[pd.DataFrame], Predict]] = {
    "ours": fit_ours,
    "tfidf_words": lambda train: fit_baseline(train, with_letters=False),
    "tfidf_letters": lambda train: fit_baseline(train, with_letters=True),
}


def measure(model: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    started = time.process_time()
    predict = MODELS[model](train)
    fitted = time.process_time()
    answers, y_true = list(predict(test)), list(test["label"])
    predicted = time.process_time()
    if has_several_labels(train):
        binarizer = MultiLabelBinarizer().fit(train["label"])
        answers, y_true = binarizer.transform(answers), binarizer.transform(y_true)
        scores = {"micro_f1": f1_score(y_true, answers, average="micro")}
    else:
        scores = {"accuracy": accuracy_score(y_true, answers)}
    scores["macro_f1"] = f1_score(y_true, answers, average="macro", zero_division=0)
    return {
        **{name: round(100 * score, 2) for name, score in scores.items()},
        "fit_seconds": round(fitted - started, 2),
        "rows_a_second": round(len(test) / (predicted - fitted)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    for corpus in arguments.corpora:
        train, test = read(arguments.data, corpus)
        for model in arguments.models:
            figures = measure(model, train, test)
            print(corpus, model, figures, flush=True)
            results = json.loads(RESULT.read_text()) if RESULT.exists() else {}
            results.setdefault(corpus, {})[model] = figures | {"machine": machine()}
            RESULT.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
