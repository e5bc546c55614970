"""Remedies for length bias where one sentence decides the label: a planted one, and FEVER's evidence.

The planted sentences are model-written. Each complaint has one, and half the other rows have a harmless one.
"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, SMALL_TRAINING, lengthwise, run_experiments, texts_of

TRAINING_ROWS, VALIDATION_ROWS, TEST_ROWS = 3000, 1000, 3000
METHODS = ("windows", "evidence")

_WHO = ("The seller", "The shop", "Their agent", "The courier", "The company", "Customer service")
_WHEN = ("last week", "on Monday", "yesterday", "in March", "this morning", "after that")
_DID = {
    "complaint": (
        *("refused my refund", "charged my card twice", "hung up on me", "ignored my messages"),
        *("lost my parcel", "billed me for nothing", "lied about the warranty", "kept my deposit"),
    ),
    "other": (
        *("sent my receipt", "confirmed my address", "wrote to me", "listed the colours"),
        *("packed my parcel", "opened at nine", "mentioned the warranty", "printed my label"),
    ),
}


def planted(texts: list[str], path: Path) -> Path:
    """The label is drawn at random, so nothing else in a review foretells it."""
    random, rows = np.random.default_rng(len(texts)), []
    for text in texts:
        label, sentences = str(random.choice(list(_DID))), re.split(r"(?<=[.!?]) ", text)
        sentence = " ".join(random.choice(words) for words in (_WHO, _DID[label], _WHEN)) + "."
        if label == "complaint" or random.random() < 0.5:
            sentences.insert(random.integers(len(sentences) + 1), sentence)
        rows.append({"text": " ".join(sentences), "label": label})
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def parts_of(train: Any, test: Any) -> dict[str, Any]:
    return {"train": train[VALIDATION_ROWS:], "validation": train[:VALIDATION_ROWS], "test": test[:TEST_ROWS]}


def planted_files(data: Path, work: Path) -> list[Path]:
    train, test = (texts_of(data / "amazon" / f"{part}.parquet") for part in ("train", "test"))
    parts = parts_of(train, test)
    return [planted(texts, work / f"planted-{name}.parquet") for name, texts in parts.items()]


def fever_files(data: Path, work: Path) -> list[Path]:
    train, test = (pq.read_table(data / "fever" / f"{part}.parquet") for part in ("train", "test"))
    parts = parts_of(train, test)
    for name, table in parts.items():
        pq.write_table(table, work / f"fever-{name}.parquet")
    return [work / f"fever-{name}.parquet" for name in parts]


def remedies(files: Any, seeds: int, data: Path, work: Path) -> dict[str, Any]:
    """Only the training rows are skewed, to no overlap. The unbiased run gets as many."""
    work.mkdir(parents=True, exist_ok=True)
    train, validation, test = files(data, work)
    skewed = train.with_name(f"{train.stem}-skewed.parquet")
    made = lengthwise("skew", train, "-o", skewed, "--overlap", 0, "--model", BERT_TINY, "--overwrite")
    options = ["--validation", validation, "--test", test, "--limit", min(made["rows"], TRAINING_ROWS)]
    options += ["--seeds", seeds]

    def compared(rows: Path, methods: str) -> dict[str, Any]:
        output = rows.with_suffix(".remedies")
        return lengthwise(
            "compare", "remedies", rows, *options, *SMALL_TRAINING, "--method", methods, "-o", output
        )

    return {"unbiased": compared(train, "none"), "biased": compared(skewed, ",".join(METHODS))}


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "remedies_planted": partial(remedies, planted_files, 3),
            "remedies_fever": partial(remedies, fever_files, 1),
        },
    )
