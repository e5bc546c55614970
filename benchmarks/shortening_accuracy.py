"""What shortening costs in accuracy: the experiments of docs/reference/papers.md."""

from pathlib import Path
from typing import Any

from common import BERT_BASE, SMALL_TRAINING, lengthwise, row_slice, run_experiments

IMDB_VALIDATION_START = 8000  # past every training slice
COMPARE = ("compare", "shortening", "--no-cascade")


def imdb_files(data: Path, work: Path, training: int, validation: int, test: int) -> list[object]:
    return [
        row_slice(data / "imdb/train.parquet", 0, training, work),
        *("--validation", row_slice(data / "imdb/train.parquet", IMDB_VALIDATION_START, validation, work)),
        *("--test", row_slice(data / "imdb/test.parquet", 0, test, work)),
    ]


def on_fewer_rows(data: Path, work: Path, methods: str, keeps: str) -> dict[str, Any]:
    """One folder for all, so that the whole text is trained on once."""
    files = imdb_files(data, work, 4000, 200, 1500)
    variants = ["--method", methods, "--control", "none", "--keep", keeps]
    return lengthwise(*COMPARE, *files, "-o", work / "imdb-curves", *SMALL_TRAINING, *variants)


def imdb_curves(data: Path, work: Path) -> dict[str, Any]:
    return on_fewer_rows(data, work, "attention,similarity", "0.47,0.25,0.12,0.06")


def imdb_halves(data: Path, work: Path) -> dict[str, Any]:
    return on_fewer_rows(data, work, "attention,attention+paper,attention+paper+lowest", "0.5")


def bert_base_at_6_percent(
    data: Path, work: Path, name: str, rows: int, test_rows: int, *shortening: object
) -> dict[str, Any]:
    model = work / f"bert-base-{name}"
    training, *_, test = imdb_files(data, work, rows, 300, test_rows)
    settings = ["--model", BERT_BASE, "--epochs", 1, "--validation-share", 0, "--keep", 0.06, "--overwrite"]
    return {
        "shortened_test": lengthwise("train", training, "--test", test, "-o", model, *settings, *shortening),
        "whole_test": lengthwise("evaluate", model, test, "--limit", 400, "--whole-text"),
    }


def imdb_bert_base_guided(data: Path, work: Path) -> dict[str, Any]:
    """Counting words is cheap, so the guide sees all the training rows, as the paper's model does."""
    fitting = ["--fit-on", data / "imdb/train.parquet", "--save-shortener", work / "guide", "--overwrite"]
    lengthwise("shorten", "--text", "", *fitting)
    return bert_base_at_6_percent(data, work, "guided", 5000, 3000, "--shortener", work / "guide")


def imdb_bert_base_similarity(data: Path, work: Path) -> dict[str, Any]:
    return bert_base_at_6_percent(data, work, "similarity", 2000, 600, "--shorten", "similarity")


def whole_against_half(data: Path, work: Path, corpus: str) -> dict[str, Any]:
    files = [data / corpus / "train.parquet", "--test", data / corpus / "test.parquet"]
    variants = ["--method", "attention", "--control", "none", "--keep", 0.5]
    return lengthwise(*COMPARE, *files, "-o", work / corpus, *SMALL_TRAINING, *variants)


def imdb_layers(data: Path, work: Path) -> dict[str, Any]:
    files = imdb_files(data, work, 4000, 300, 300)
    # --paper brings its preset, which these two undo.
    settings = [*SMALL_TRAINING, "--paper", "--warmup", 0.1, "--weight-decay", 0.01]
    return lengthwise("compare", "layers", *files, "-o", work / "imdb-layers", *settings, "--keep", "0.5,0.1")


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "imdb_curves": imdb_curves,
            "imdb_halves": imdb_halves,
            "imdb_bert_base_guided": imdb_bert_base_guided,
            "imdb_bert_base_similarity": imdb_bert_base_similarity,
            "arxiv_half": lambda data, work: whole_against_half(data, work, "arxiv"),
            "fever_half": lambda data, work: whole_against_half(data, work, "fever"),
            "imdb_layers": imdb_layers,
        },
    )
