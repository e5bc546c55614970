"""A model in use: how many foreign rows it rejects, when it reports drift, and what the check costs.

python benchmarks/in_use.py DATA WORK [--only out_of_scope drift]
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
from common import run_experiments
from linear_accuracy import CORPORA, read

import lengthwise
from lengthwise.classification import predictions
from lengthwise.classification.drift import Profile

OTHER_CORPUS = {"amazon": "arxiv", "imdb": "amazon"}


def out_of_scope(data: Path, work: Path) -> dict[str, Any]:
    """Every fifth label of Banking77, in sorted order, is left out. Each offset leaves out another fifth."""
    (train, test), figures = read(data, "banking77"), {}
    for offset in range(5):
        foreign = sorted(set(train["label"]))[offset::5]
        options = {"stages": "linear,embeddings", "reject_rate": 0.05, "overwrite": True, "quiet": True}
        lengthwise.train(train[~train["label"].isin(foreign)], work / "rejecting", **options)
        rows = lengthwise.predict(test, work / "rejecting", quiet=True)
        is_foreign = rows["label"].isin(foreign)
        figures[f"from_label_{offset + 1}"] = {
            "caught": rows["out_of_scope"][is_foreign].mean(),
            "others_rejected": rows["out_of_scope"][~is_foreign].mean(),
            "others_embedded": (rows["answered_by"][~is_foreign] == "embeddings").mean(),
        }
    lengthwise.train(train, work / "rejecting", **options)
    mortgage = lengthwise.predict(model=work / "rejecting", text="I'd like a mortgage", quiet=True)
    mean = pd.DataFrame(figures).T.mean().to_dict()
    return figures | {"mean": mean, "with_all_labels_rejects_a_mortgage": mortgage["out_of_scope"]}


def drift(data: Path, work: Path) -> dict[str, Any]:
    def checked(model: str, corpus: str) -> dict[str, Any]:
        found = lengthwise.predict(read(data, corpus)[1], work / model, work / "out.parquet", **options)[
            "drift"
        ]
        distances = {name: round(each["distance"], 3) for name, each in found["measures"].items()}
        return {"alarm": found["drifted"], "distances": distances}

    options, own = {"overwrite": True, "quiet": True, "engine": "local"}, {}
    for corpus in CORPORA:
        rows = read(data, corpus)[0]
        columns = {"text_column": "text", "pair_column": "pair" if "pair" in rows else None}
        lengthwise.train(rows, work / corpus, linear=True, **columns, **options)
        own[corpus] = checked(corpus, corpus)
    return {
        "own_test_rows": own,
        "other_rows": {
            f"{model} on {corpus}": checked(model, corpus) for model, corpus in OTHER_CORPUS.items()
        },
        "added_time": {corpus: added_time(corpus, data, work) for corpus in ("imdb", "banking77")},
    }


def added_time(corpus: str, data: Path, work: Path) -> float:
    """Return the CPU time of measuring drift, as a share of the rest of `predict` on 100,000 rows.

    The calls are timed within one run, since two runs differ by more than they take.
    """
    rows, spent = read(data, corpus)[1].sample(100_000, replace=True, random_state=0), [0.0]
    rows.to_parquet(source := work / "many.parquet")

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - started)
            return result

        return call

    with (
        patch.object(predictions, "drift_totals", timed(predictions.drift_totals)),
        patch.object(Profile, "text_values", timed(Profile.text_values)),
        patch.object(Profile, "compared", timed(Profile.compared)),
    ):
        started = time.process_time()
        lengthwise.predict(source, work / corpus, work / "parts", quiet=True, overwrite=True, engine="local")
        return sum(spent) / (time.process_time() - started - sum(spent))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_experiments(__doc__, {"out_of_scope": out_of_scope, "drift": drift})
