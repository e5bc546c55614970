"""fastText's accuracy and speed on every corpus, as a peer of the linear model.

    pip install -c constraints.txt ".[benchmarks]"
    python benchmarks/fasttext_accuracy.py DATA [--corpora imdb ohsumed]

It gets word pairs, and its text in lower case with the punctuation set apart, which isn't timed. A large
corpus gets 5 epochs at a rate of 0.5. On a small one a fifth of the training rows chooses both. Times are CPU
seconds, and figures are merged into benchmarks/results/fasttext.json.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
import pandas as pd
from linear_accuracy import CORPORA, has_several_labels, read
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

RESULT = Path(__file__).parent / "results" / "fasttext.json"
USUAL = {"epoch": 5, "lr": 0.5}
MANY_WORDS = 5_000_000  # a corpus of so many isn't tuned
MAX_WORDS_READ = 100_000_000  # in all epochs of one trial
PREFIX = "__label__"


def normalised(text: str) -> str:
    return " ".join(re.findall(r"\w+|[^\w\s]", text.replace("<br />", " ").lower()))


def lines_of(rows: pd.DataFrame) -> list[str]:
    """The words of a pair's second text are marked, so that fastText can tell the sides apart."""
    lines = list(map(normalised, rows["text"]))
    if "pair" not in rows:
        return lines
    marked = (" ".join(f"pair:{word}" for word in normalised(pair).split()) for pair in rows["pair"])
    return [f"{line} {pair}" for line, pair in zip(lines, marked, strict=True)]


def names_of(labels: Iterable[Any]) -> list[list[str]]:
    rows = (label if isinstance(label, np.ndarray) else [label] for label in labels)
    return [[PREFIX + str(label).replace(" ", "_") for label in row] for row in rows]


def write_training_file(rows: pd.DataFrame, path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for names, line in zip(names_of(rows["label"]), lines_of(rows), strict=True):
            print(*names, line, file=file)
    return path


def train(path: Path, classes: int, threads: int = 1, **options: Any) -> Any:
    """Its paper has 10 dimensions for sentiment. More classes get one dimension each."""
    return fasttext.train_supervised(
        str(path), wordNgrams=2, dim=max(10, classes), thread=threads, verbose=0, **USUAL | options
    )


def scores(model: Any, rows: pd.DataFrame, threshold: float | None = None) -> dict[str, float]:
    """The first figure is the one that tuning goes by."""
    lines, y_true = lines_of(rows), names_of(rows["label"])
    started = time.process_time()
    answers, _ = model.predict(lines, k=-1, threshold=threshold) if threshold else model.predict(lines)
    seconds = time.process_time() - started
    binarizer = MultiLabelBinarizer().fit([*y_true, *answers])
    y_true, answers = binarizer.transform(y_true), binarizer.transform(answers)
    if threshold:
        found = {"micro_f1": f1_score(y_true, answers, average="micro")}
    else:
        found = {"accuracy": accuracy_score(y_true, answers)}
    found["macro_f1"] = f1_score(y_true, answers, average="macro", zero_division=0)
    in_percent = {name: round(100 * score, 2) for name, score in found.items()}
    return in_percent | {"rows_a_second": round(len(rows) / seconds)}


def tuned(rows: pd.DataFrame, classes: int, path: Path) -> tuple[dict[str, Any], float | None]:
    """Give the options, and for several labels a row the threshold. Epochs rise for as long as that helps."""
    multi_label, words = has_several_labels(rows), sum(line.count(" ") + 1 for line in lines_of(rows))
    best = USUAL | {"loss": "ova" if multi_label else "softmax"}
    if words >= MANY_WORDS:
        return best, None
    rows = rows.sample(frac=1, random_state=0)
    validation = rows[: len(rows) // 5]
    write_training_file(rows[len(validation) :], path)
    thresholds = [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5] if multi_label else [None]

    def trial(options: dict[str, Any]) -> tuple[float, float | None]:
        model = train(path, classes, **options)
        return max((next(iter(scores(model, validation, at).values())), at) for at in thresholds)

    reached = trial(best)
    for epochs in (25, 100, 400):
        if epochs * words > MAX_WORDS_READ or (found := trial(best | {"epoch": epochs})) <= reached:
            break
        best, reached = best | {"epoch": epochs}, found
    for rate in (1.0, 0.2):
        if (found := trial(best | {"lr": rate})) > reached:
            return best | {"lr": rate}, found[1]
    return best, reached[1]


def class_count(rows: pd.DataFrame) -> int:
    return rows["label"].explode().nunique()


def measure(training: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path, classes = Path(folder, "rows.txt"), class_count(training)
        options, threshold = tuned(training, classes, path)
        write_training_file(training, path)
        started = time.process_time()
        model = train(path, classes, **options)
        seconds = time.process_time() - started
    chosen = options | {"dim": model.get_dimension(), "threshold": threshold}
    return scores(model, test, threshold) | {"fit_seconds": round(seconds, 2), "options": chosen}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    arguments = parser.parse_args()
    for corpus in arguments.corpora:
        figures = measure(*read(arguments.data, corpus))
        print(corpus, figures, flush=True)
        results = json.loads(RESULT.read_text()) if RESULT.exists() else {}
        RESULT.write_text(json.dumps(results | {corpus: {"fasttext": figures}}, indent=2) + "\n")


if __name__ == "__main__":
    main()
