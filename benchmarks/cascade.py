"""What the linear model and the cascade get, and at what cost, through the commands.

Each command's result is kept in the work folder, so a rerun does only what is missing.
"""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from common import SMALL_TRAINING, once, row_slice, run_experiments

ONE_EPOCH = ["--epochs", 1, "--batch-size", 16]
ROBERTA = ["--model", "FacebookAI/roberta-base", "--learning-rate", 2e-5, "--dropout", 0, *ONE_EPOCH]
DISTILROBERTA = ["--model", "distilbert/distilroberta-base", "--learning-rate", 3e-5, *ONE_EPOCH]

BUDGETS = [0.1, 0.3, 0.6, 1]
MOST_ROWS = 5000  # of training rows and of test rows, where a transformer also reads whole texts
CURVE_ROWS = 4000
CORPORA = ("imdb", "amazon", "arxiv", "ohsumed", "fever", "sms_spam")
_SCORES = ("rows", "accuracy", "accuracy_interval", "macro_f1", "majority_accuracy", "share_of_tokens_read")


def trained(work: Path, name: str, train: Path, test: Path, *options: object) -> dict[str, Any]:
    """The test rows are judged by a command of their own, so that they add nothing to the training time."""
    found = once(work / f"{name}.json", "train", train, "-o", work / name, "--overwrite", *options)
    judged = once(work / f"{name}-test.json", "evaluate", work / name, test)
    kept = (
        "kind",
        "rows",
        "hard_rows",
        "cascade",
        "tokens",
        "linear_seconds",
        "training_seconds",
        "command_seconds",
    )
    return {
        "options": " ".join(map(str, options)),
        **{key: found[key] for key in kept if key in found},
        "validation": {key: found["validation"].get(key) for key in (*_SCORES, "accuracy_of_linear_answers")},
        "test": {key: judged[key] for key in (*_SCORES, "auc", "calibration_error", "answered_by")},
    }


def files_of(data: Path, corpus: str) -> tuple[Path, Path]:
    return data / corpus / "train.parquet", data / corpus / "test.parquet"


def tf_idf(train: Path, test: Path, class_weight: str | None) -> dict[str, float]:
    """The usual baseline, from scikit-learn. It learns from every training row."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score, f1_score
    from sklearn.pipeline import make_pipeline

    def rows_of(path: Path) -> tuple[list[str], list[object]]:
        columns = pq.read_table(path).to_pydict()
        labels = columns.pop("label")
        return list(map(" ".join, zip(*columns.values(), strict=True))), labels

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=200_000, token_pattern=r"\w+")
    model = make_pipeline(words, LogisticRegression(C=10, max_iter=1000, class_weight=class_weight))
    texts, labels = rows_of(test)
    answers = model.fit(*rows_of(train)).predict(texts)
    return {
        "accuracy": accuracy_score(labels, answers),
        "macro_f1": f1_score(labels, answers, average="macro"),
    }


def linear(corpus: str, data: Path, work: Path) -> dict[str, Any]:
    files = files_of(data, corpus)
    return trained(work, f"{corpus}-linear", *files, "--linear", "--workers", 1) | {
        "tf_idf": tf_idf(*files, None)
    }


def thinned(source: Path, work: Path) -> Path:
    """All negative rows, and the first positive ones until they are 5%."""
    table, path = pq.read_table(source), work / f"rare-{source.name}"
    positive = table["label"].to_numpy() == 1
    work.mkdir(parents=True, exist_ok=True)
    kept = np.flatnonzero(~positive | (positive.cumsum() <= (~positive).sum() // 19))
    pq.write_table(table.take(np.random.default_rng(0).permutation(kept)), path)
    return path


def rare_class(data: Path, work: Path) -> dict[str, Any]:
    files = [thinned(path, work) for path in files_of(data, "amazon")]
    return {
        "tf_idf_weighted": tf_idf(*files, "balanced"),
        "linear": trained(work, "rare-linear", *files, "--linear"),
        "linear_unweighted": trained(work, "rare-unweighted", *files, "--linear", "--class-weight", "none"),
    }


def rare_class_transformer(data: Path, work: Path) -> dict[str, Any]:
    files = [thinned(path, work) for path in files_of(data, "amazon")]
    return trained(work, "rare-tiny", *files, *SMALL_TRAINING)


def imdb_files(data: Path, work: Path) -> tuple[Path, Path, Path]:
    """Training, validation and test rows. The validation rows are a file, so that the curve can use them."""
    train, test = files_of(data, "imdb")
    return (
        row_slice(train, 0, 22_500, work),
        row_slice(train, 22_500, 2500, work),
        row_slice(test, 0, 10_000, work),
    )


def imdb(data: Path, work: Path) -> dict[str, Any]:
    train, validation, test = imdb_files(data, work)
    options = ["--validation", validation, "--cascade", "--budget", 0.1, "--checkpoint-steps", 50, *ROBERTA]
    return trained(work, "imdb-cascade", train, test, *options)


def with_budget(folder: Path, validation: Path, budget: float, target: Path) -> None:
    """A copy of a cascade, with the length, the threshold and the mix chosen anew for another budget."""
    from lengthwise.methods.classifying.calibration import TrainingObjective
    from lengthwise.methods.classifying.cascade import (
        Curriculum,
        affordable_threshold,
        choose_cascade,
        margins,
    )
    from lengthwise.methods.classifying.description import Description

    model, rows = Description.load(str(folder), False, None), pq.read_table(validation).to_pydict()
    texts, truths, network = (
        np.array(rows["text"], object),
        np.array(rows["label"]),
        model.network("cpu", None),
    )
    linear = model.linear.logits_of(rows["text"], None)
    lengths = model.tokenizer().count(rows["text"]) + model.tokenizer().template(1).size
    trials = {}
    for planned in Curriculum.plan(linear, lengths, len(texts), budget, model.encoder.max_length).readings:
        if (reading := replace(planned, method=model.cascade.reading.method)) not in trials:
            threshold = affordable_threshold(linear, lengths, reading.tokens, budget)
            hard = texts[margins(linear) < threshold].tolist()
            trials[reading] = (
                threshold,
                network.logits(reading.encode(model.encoder, model.linear, hard, None)[0]),
            )
    chosen = choose_cascade(linear, truths, trials, TrainingObjective(tuple(np.bincount(truths))))
    shutil.copytree(folder, draft := target.with_name("draft"), dirs_exist_ok=True)
    record = json.loads((draft / "lengthwise.json").read_text()) | {"cascade": chosen.stored()}
    (draft / "lengthwise.json").write_text(json.dumps(record))
    draft.rename(target)


def imdb_exported(data: Path, work: Path) -> Path:
    imdb(data, work)
    once(work / "imdb-export.json", "export", work / "imdb-cascade", "-o", work / "imdb-int8", "--overwrite")
    return work / "imdb-int8"


def imdb_curve(data: Path, work: Path) -> dict[str, Any]:
    """Every point uses the transformer that was trained for 10%, exported to int8 to save time."""
    source, (_, validation, test), found = imdb_exported(data, work), imdb_files(data, work), {}
    for budget in (0.05, 0.1, 0.25):
        if not (folder := source if budget == 0.1 else work / f"imdb-at-{budget}").exists():
            with_budget(source, validation, budget, folder)
        judged = once(
            work / f"{folder.name}-test.json", "evaluate", folder, row_slice(test, 0, CURVE_ROWS, work)
        )
        cascade = json.loads((folder / "lengthwise.json").read_text())["cascade"]
        found[budget] = {"cascade": cascade, "test": {key: judged[key] for key in (*_SCORES, "answered_by")}}
    return found


def against_whole_text(
    corpus: str, model: list[object], budgets: list[float], data: Path, work: Path
) -> dict[str, Any]:
    """Budgets are tried upwards, until one is within a point of the whole text on the validation rows."""
    files = [row_slice(path, 0, MOST_ROWS, work) for path in files_of(data, corpus)]
    alone = trained(work, f"{corpus}-alone", *files, "--linear")
    whole = trained(work, f"{corpus}-whole", *files, *model)
    found: dict[str, Any] = {"linear": alone, "whole": whole, "cascades": {}, "budget_within_a_point": None}
    for budget in budgets:
        own = trained(work, f"{corpus}-{budget:g}", *files, "--cascade", "--budget", budget, *model)
        found["cascades"][budget] = own
        if own["validation"]["accuracy"] >= whole["validation"]["accuracy"] - 0.01:
            return found | {"budget_within_a_point": budget}
    return found


def transformer_alone(folder: Path) -> Path:
    (alone := folder.with_name(f"{folder.name}-alone")).mkdir(exist_ok=True)
    for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / file, alone)
    return alone


def rows_a_second(model: Path, rows: int, data: Path, work: Path) -> dict[str, float]:
    """From file to file in one process. The rate leaves out Python's start, and counts loading the model."""
    words = [row_slice(data / "imdb/test.parquet", 0, rows, work), "-o", work / "predicted.parquet"]
    note = work / f"{model.name}-speed.json"
    run = once(note, "predict", model, *words, "--overwrite", "--engine", "local")
    return {"rows": rows, "rows_a_second": rows / run["seconds"]} | {
        key: run[key] for key in ("seconds", "command_seconds")
    }


def predict_speed(data: Path, work: Path) -> dict[str, Any]:
    """Against the cascade's own transformer on whole texts, which gets fewer rows for being slow."""
    exported, folder = imdb_exported(data, work), work / "imdb-cascade"
    found = {
        "whole": rows_a_second(transformer_alone(folder), 300, data, work),
        "cascade": rows_a_second(folder, 2000, data, work),
        "cascade_exported": rows_a_second(exported, 5000, data, work),
    }
    slowest = found["whole"]["rows_a_second"]
    return {name: own | {"times_as_fast": own["rows_a_second"] / slowest} for name, own in found.items()}


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            **{f"linear_{corpus}": partial(linear, corpus) for corpus in CORPORA},
            "rare_class": rare_class,
            "rare_class_transformer": rare_class_transformer,
            "cascade_imdb": imdb,
            "cascade_imdb_curve": imdb_curve,
            "cascade_speed": predict_speed,
            "cascade_amazon": partial(against_whole_text, "amazon", DISTILROBERTA, [0.3]),
            "cascade_arxiv": partial(against_whole_text, "arxiv", SMALL_TRAINING, BUDGETS),
            "cascade_ohsumed": partial(against_whole_text, "ohsumed", SMALL_TRAINING, BUDGETS),
            "cascade_fever": partial(against_whole_text, "fever", SMALL_TRAINING, BUDGETS),
        },
    )
