"""What shortening costs in accuracy: the experiments of docs/results.md, run through the commands."""

from pathlib import Path
from typing import Any

from common import BERT_BASE, BERT_TINY, lengthwise, row_slice, run_experiments

# --half is bfloat16 here, which only a CPU with instructions for it runs faster.
SMALL = ["--model", BERT_TINY, "--epochs", 2, "--learning-rate", 3e-4, "--batch-size", 32, "--half"]
IMDB_VALIDATION_START = 8000  # past every training slice


def imdb_files(data: Path, work: Path, training: int, validation: int, test: int) -> list[object]:
    return [
        row_slice(data / "imdb/train.parquet", 0, training, work),
        *("--validation", row_slice(data / "imdb/train.parquet", IMDB_VALIDATION_START, validation, work)),
        *("--test", row_slice(data / "imdb/test.parquet", 0, test, work)),
    ]


def imdb_tenth(data: Path, work: Path) -> dict[str, Any]:
    files = imdb_files(data, work, 8000, 1000, 10_000)
    variants = ["--method", "attention,guided", "--control", "head-tail,random", "--keep", 0.1, "--seeds", 3]
    return lengthwise("compare", "shortening", *files, "-o", work / "imdb-tenth", *SMALL, *variants)


def on_fewer_rows(data: Path, work: Path, methods: str, keeps: str) -> dict[str, Any]:
    """One folder for all, so that the whole text is trained on once."""
    files = imdb_files(data, work, 4000, 300, 2000)
    variants = ["--method", methods, "--control", "none", "--keep", keeps]
    return lengthwise("compare", "shortening", *files, "-o", work / "imdb-curves", *SMALL, *variants)


def imdb_curves(data: Path, work: Path) -> dict[str, Any]:
    return on_fewer_rows(data, work, "attention,similarity", "0.47,0.25,0.12,0.06")


def imdb_halves(data: Path, work: Path) -> dict[str, Any]:
    return on_fewer_rows(data, work, "attention,attention+paper,attention+paper+lowest", "0.5")


def imdb_bert_base(data: Path, work: Path) -> dict[str, Any]:
    results = {}
    for method in ("guided", "similarity"):
        model = work / f"bert-base-{method}"
        training, *_, test = imdb_files(data, work, 6000, 300, 3000)
        settings = [
            "--model",
            BERT_BASE,
            "--epochs",
            1,
            "--learning-rate",
            4e-5,
            "--half",
            "--validation-share",
            0,
        ]
        shortening = ["--shorten", method, "--keep", 0.06]
        trained = lengthwise(
            "train", training, "--test", test, "-o", model, *settings, *shortening, "--overwrite"
        )
        whole = lengthwise("evaluate", model, test, "--limit", 1000, "--whole-text", "--half")
        results[method] = {"shortened_test": trained, "whole_test": whole}
    return results


def whole_against_half(data: Path, work: Path, corpus: str) -> dict[str, Any]:
    files = [data / corpus / "train.parquet", "--test", data / corpus / "test.parquet"]
    variants = ["--method", "attention", "--control", "none", "--keep", 0.5]
    return lengthwise("compare", "shortening", *files, "-o", work / corpus, *SMALL, *variants)


def imdb_layers(data: Path, work: Path) -> dict[str, Any]:
    files = imdb_files(data, work, 4000, 300, 400)
    return lengthwise(
        "compare",
        "layers",
        *files,
        "-o",
        work / "imdb-layers",
        *SMALL,
        "--keep",
        "0.5,0.1",
        "--paper",
        "--warmup",
        0.1,
        "--weight-decay",
        0.01,
    )


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "imdb_tenth": imdb_tenth,
            "imdb_curves": imdb_curves,
            "imdb_halves": imdb_halves,
            "imdb_bert_base": imdb_bert_base,
            "arxiv_half": lambda data, work: whole_against_half(data, work, "arxiv"),
            "fever_half": lambda data, work: whole_against_half(data, work, "fever"),
            "imdb_layers": imdb_layers,
        },
    )
