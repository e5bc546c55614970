"""Does generated text beat class weights and oversampling? On two corpora with rare classes.

A corpus's experiments share one comparison folder, so each trains and writes only what the others haven't.
"""

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from cascade import thinned
from common import lengthwise, run_experiments

SEEDS = 3
AMAZON_TRAINING_ROWS, AMAZON_VALIDATION_ROWS = 4000, 3000
SMALL, LARGER = (["--generator", name] for name in ("distilbert/distilgpt2", "openai-community/gpt2"))
BRIEF = ["--generator-epochs", 1, "--max-new-tokens", 80]
AMAZON_ATTEMPTS = {
    "keywords": [*SMALL, "--max-new-tokens", 120],
    "evidence": [*SMALL, *BRIEF, "--prompts", "evidence", "--sampling", "guided,plain,varied"],
    "gpt2": [*LARGER, *BRIEF, "--sampling", "varied"],
}
OHSUMED_ATTEMPTS = {"keywords": [*SMALL, *BRIEF, "--sampling", "varied"]}
OHSUMED_WORDS = 60  # a generator takes over half an hour a pass on whole abstracts, on one core

# A generator reads a label as text. These are short for MeSH's disease categories C01 to C23.
DISEASES = [
    *("bacterial infections", "virus diseases", "parasitic diseases", "neoplasms", "musculoskeletal"),
    *("digestive system", "mouth and jaw", "respiratory tract", "ear, nose and throat", "nervous system"),
    *("eye diseases", "urologic", "female genital and pregnancy", "cardiovascular", "blood and lymph"),
    *("neonatal", "skin and connective tissue", "nutritional and metabolic", "endocrine", "immunologic"),
    *("environmental", "animal diseases", "signs and symptoms"),
]


def with_names(table: pa.Table, names: dict[Any, str], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    labels = [names[label] for label in table["label"].to_pylist()]
    pq.write_table(pa.table({"text": table["text"], "label": labels}), path)
    return path


def amazon(data: Path, work: Path) -> list[object]:
    """Positive reviews are 5% of each part."""
    train, test = (
        pq.read_table(thinned(data / "amazon" / f"{part}.parquet", work)) for part in ("train", "test")
    )
    parts = [train[:AMAZON_TRAINING_ROWS], train[AMAZON_TRAINING_ROWS:][:AMAZON_VALIDATION_ROWS], test]
    files = [
        with_names(table, {0: "negative", 1: "positive"}, work / f"amazon-{name}.parquet")
        for name, table in zip(("train", "validation", "test"), parts, strict=True)
    ]
    return [files[0], "--validation", files[1], "--test", files[2]]


def openings(path: Path) -> pa.Table:
    table = pq.read_table(path)
    texts = [" ".join(text.split()[:OHSUMED_WORDS]) for text in table["text"].to_pylist()]
    return pa.table({"text": texts, "label": table["label"]})


def ohsumed(data: Path, work: Path) -> list[object]:
    """Its nine rarest classes are filled out."""
    names = {f"C{number:02d}": name for number, name in enumerate(DISEASES, start=1)}
    train, test = (
        with_names(openings(data / "ohsumed" / f"{part}.parquet"), names, work / f"ohsumed-{part}.parquet")
        for part in ("train", "test")
    )
    return [train, "--test", test, "--fill-to", 60]


def compared(corpus: Any, attempt: list[object], data: Path, work: Path) -> dict[str, Any]:
    options = [*corpus(data, work), *attempt, "--linear", "--seeds", SEEDS]
    return lengthwise("compare", "augmentation", *options, "-o", work / f"{corpus.__name__}-linear")


if __name__ == "__main__":
    experiments: dict[str, Any] = {
        f"augment_{corpus.__name__}_{name}_linear": partial(compared, corpus, attempt)
        for corpus, attempts in {amazon: AMAZON_ATTEMPTS, ohsumed: OHSUMED_ATTEMPTS}.items()
        for name, attempt in attempts.items()
    }
    run_experiments(__doc__, experiments)
