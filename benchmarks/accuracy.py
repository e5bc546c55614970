"""Accuracy and speed with default options, beside TF-IDF, fastText and frozen embeddings.

    pip install -c constraints.txt ".[benchmarks]"
    python benchmarks/accuracy.py DATA WORK [--only ohsumed abstaining fine_tuning] [--linear-only]

Each text is embedded once, and kept in WORK for every model that needs it. Speeds are measured without that
store, in CPU seconds. Figures are merged into benchmarks/results/accuracy.json. On a whole corpus, TF-IDF and
fastText are measured by linear_accuracy.py and fasttext_accuracy.py.
"""

import json
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import linear_accuracy
import numpy as np
import pandas as pd
from common import RESULTS, arguments, machine, once
from linear_accuracy import CORPORA, Predict, has_several_labels
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import lengthwise
from lengthwise.classification.stages.embeddings.encoder_files import EncoderFiles
from lengthwise.core.settings import MINILM
from lengthwise.networks.language_mismatch import MULTILINGUAL_SENTENCE_MODEL

# The first training and test rows of the corpora that are slow to embed.
SUBSAMPLES = {
    "fever": (1000, 1000),
    "amazon": (500, 500),
    "imdb": (500, 500),
    "arxiv": (500, 500),
    "arxiv_large": (500, 500),
    "fakebr": (300, 300),
    "news": (500, 500),
}
OURS = {"linear": "linear", "embeddings": "embeddings", "cascade": "linear,embeddings"}
TIMED_CHARACTERS = 100_000  # of test rows, for a model with a network


class Store:
    """Embeddings by their token ids. The peer has a store of its own, since ours are computed in int8."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.vectors: dict[bytes, np.ndarray] = pickle.loads(path.read_bytes()) if path.exists() else {}

    def get(self, ids: Sequence[Any], embed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        keys = [np.asarray(row, np.int32).tobytes() for row in ids]
        if missing := [number for number, key in enumerate(keys) if key not in self.vectors]:
            self.vectors.update(
                zip([keys[number] for number in missing], embed(np.array(missing)), strict=True)
            )
        return np.array([self.vectors[key] for key in keys])

    @contextmanager
    def in_use(self) -> Iterator[None]:
        forward_of = EncoderFiles.forward

        def stored(files: EncoderFiles, half: bool | None, device: str | None) -> Callable[[Any], np.ndarray]:
            embed = forward_of(files, half, device)
            return lambda sequences: self.get(
                np.split(sequences.ids, sequences.bounds[1:-1]),
                lambda missing: embed(sequences.take(missing)),
            )

        with patch.object(EncoderFiles, "forward", stored):
            yield
        self.path.write_bytes(pickle.dumps(self.vectors))


def scores(answers: Sequence[Any], test: pd.DataFrame) -> dict[str, Any]:
    """Give accuracy, or micro-F1 for several labels, with a bootstrap's 95% interval, and macro-F1."""
    y_true, name = list(test["label"]), "micro_f1"
    if not has_several_labels(test):
        y_true, answers, name = [[label] for label in y_true], [[label] for label in answers], "accuracy"
    binarizer = MultiLabelBinarizer().fit([*y_true, *answers])
    true, found = binarizer.transform(y_true), binarizer.transform(answers)
    right, all_labels = 2 * (true & found).sum(axis=1), (true + found).sum(axis=1)
    draws = np.random.default_rng(0).integers(len(test), size=(1000, len(test)))
    interval = np.quantile(right[draws].sum(axis=1) / all_labels[draws].sum(axis=1), [0.025, 0.975])
    return {
        name: round(100 * right.sum() / all_labels.sum(), 2),
        "interval": (100 * interval).round(2).tolist(),
        "macro_f1": round(100 * f1_score(true, found, average="macro", zero_division=0), 2),
    }


def rows_a_second(predict: Predict, test: pd.DataFrame, has_network: bool) -> int:
    if has_network:
        test = test[test.filter(["text", "pair"]).map(len).sum(axis=1).cumsum() <= TIMED_CHARACTERS]
    predict(test[:20])
    started = time.process_time()
    predict(test)
    return round(len(test) / (time.process_time() - started))


def ours(stages: str, train: pd.DataFrame, test: pd.DataFrame, store: Store) -> dict[str, Any]:
    folder = store.path.with_suffix(f".{stages}")
    options = {"text_column": "text", "pair_column": "pair" if "pair" in train else None, "engine": "local"}
    with store.in_use():
        result = lengthwise.train(train, folder, stages=stages, overwrite=True, **options)
        answers = lengthwise.predict(test, folder, **options)
    figures = scores(answers["prediction"].tolist(), test)
    figures["rows_embedded_in_training"] = result.get("embedded_rows", 0)
    if result["kind"] == "cascade":
        figures["share_embedded"] = round((answers["answered_by"] == "embeddings").mean(), 3)
    if stages != "embeddings":
        model = lengthwise.Classifier.load(folder)
        figures["rows_a_second"] = rows_a_second(
            lambda rows: model.predict(rows["text"], pairs=rows.get("pair")), test, result["kind"] != "linear"
        )
    return figures


def frozen(name: str, train: pd.DataFrame, test: pd.DataFrame, store: Store) -> dict[str, Any]:
    """sentence-transformers under scikit-learn. A fifth of the training rows chooses C and any threshold."""
    encoder = SentenceTransformer(name, device="cpu")

    def embed(texts: list[str]) -> np.ndarray:
        return encoder.encode(texts, show_progress_bar=False)

    def from_store(texts: list[str]) -> np.ndarray:
        ids = encoder.tokenizer(texts, truncation=True, max_length=encoder.max_seq_length)["input_ids"]
        return store.get(ids, lambda missing: embed([texts[number] for number in missing]))

    def features(rows: pd.DataFrame, source: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        texts_per_row = [source(rows[side].tolist()) for side in ("text", "pair") if side in rows]
        texts_per_row = [side / np.linalg.norm(side, axis=1, keepdims=True) for side in texts_per_row]
        if len(texts_per_row) == 1:
            return texts_per_row[0]
        return np.hstack(
            [*texts_per_row, np.abs(texts_per_row[0] - texts_per_row[1]), texts_per_row[0] * texts_per_row[1]]
        )

    train = train.sample(frac=1, random_state=0)
    with store.in_use():
        matrix, test_matrix = features(train, from_store), features(test, from_store)
    answer = fit_logistic_regression(matrix, train)
    speed = rows_a_second(lambda rows: answer(features(rows, embed)), test, has_network=True)
    return scores(answer(test_matrix), test) | {"rows_a_second": speed}


def fit_logistic_regression(matrix: np.ndarray, train: pd.DataFrame) -> Callable[[np.ndarray], Any]:
    multi_label, binarizer = has_several_labels(train), MultiLabelBinarizer()
    targets = binarizer.fit_transform(train["label"]) if multi_label else train["label"].to_numpy()

    def fitted(strength: float, rows: slice) -> Any:
        model = LogisticRegression(C=strength, max_iter=1000)
        return (OneVsRestClassifier(model) if multi_label else model).fit(matrix[rows], targets[rows])

    def answers(model: Any, rows: np.ndarray, threshold: float) -> Any:
        return model.predict_proba(rows) >= threshold if multi_label else model.predict(rows)

    cut, trials = len(train) // 5, []
    for strength in (1, 3, 10, 30, 100):
        model = fitted(strength, slice(cut, None))
        for threshold in (0.15, 0.2, 0.25, 0.3, 0.4) if multi_label else (0.5,):
            found = answers(model, matrix[:cut], threshold)
            trials.append((f1_score(targets[:cut], found, average="micro"), strength, threshold))
    _, strength, threshold = max(trials)
    model = fitted(strength, slice(None))
    if multi_label:
        return lambda rows: binarizer.inverse_transform(answers(model, rows, threshold))
    return model.predict


def read(data: Path, corpus: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, test = linear_accuracy.read(data, corpus)
    training_rows, test_rows = SUBSAMPLES.get(corpus, (None, None))
    return train[:training_rows], test[:test_rows]


def linear_alone(corpus: str, data: Path, work: Path) -> dict[str, Any]:
    """It names its own machine, since the corpus's other figures may come from another."""
    figures = ours("linear", *read(data, corpus), Store(work / f"{corpus}-linear.pickle"))
    return {"linear": figures | {"machine": machine()}}


def compared(corpus: str, data: Path, work: Path) -> dict[str, Any]:
    train, test = read(data, corpus)
    store, peers = Store(work / f"{corpus.removesuffix('_ten')}.pickle"), {}
    if corpus in SUBSAMPLES:
        import fasttext_accuracy

        peers = {
            name: linear_accuracy.measure(name, train, test) for name in ("tfidf_words", "tfidf_letters")
        }
        peers["fasttext"] = fasttext_accuracy.measure(train, test)
    figures = {name: ours(stages, train, test, store) for name, stages in OURS.items()}
    encoder = MULTILINGUAL_SENTENCE_MODEL if corpus == "fakebr" else MINILM
    figures["frozen"] = frozen(encoder, train, test, Store(store.path.with_suffix(".float32")))
    return {"training_rows": len(train), "test_rows": len(test)} | figures | peers


def abstaining(data: Path, work: Path) -> dict[str, Any]:
    train, test = (data / "banking77" / f"{part}.parquet" for part in ("train", "test"))
    options = {"stages": OURS["cascade"], "min_precision": 0.95, "engine": "local", "overwrite": True}
    with Store(work / "banking77.pickle").in_use():
        found = lengthwise.train(train, work / "abstaining", test=test, **options)["test"]
    return {name: value for name, value in found.items() if name != "classes"}


def fine_tuning(data: Path, work: Path) -> dict[str, Any]:
    train, test = (data / "banking77" / f"{part}.parquet" for part in ("train", "test"))
    model = work / "banking77-fine-tuned"
    found = once(model.with_suffix(".json"), "train", train, "--test", test, "-o", model, "--model", MINILM)
    history = json.loads((model / "lengthwise.json").read_text())["history"]
    return {
        **{name: found[name] for name in ("accuracy", "accuracy_interval", "steps", "best_epoch")},
        "learning_rate": history["learning_rate"],
        "validation_accuracy_by_epoch": [epoch["accuracy"] for epoch in history["epochs"]],
    }


def main() -> None:
    others = {"abstaining": abstaining, "fine_tuning": fine_tuning}
    parser = arguments(__doc__)
    parser.add_argument("work", type=Path, help="a folder for models and embeddings")
    parser.add_argument("--only", nargs="+", choices=[*CORPORA, *others], default=[*CORPORA, *others])
    parser.add_argument("--linear-only", action="store_true", help="renew only the linear model's figures")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    path = RESULTS / "accuracy.json"
    for name in given.only:
        results = json.loads(path.read_text()) if path.exists() else {}
        if not given.linear_only:
            measure = others.get(name, partial(compared, name))
            results[name] = measure(given.data, given.work) | {"machine": machine()}
        elif name in results and name not in others:
            results[name] |= linear_alone(name, given.data, given.work)
        print(name, results.get(name), flush=True)
        path.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
