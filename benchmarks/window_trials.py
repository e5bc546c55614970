"""Which windows should `auto` cut? Amazon at no overlap, judged on validation rows and never on test rows."""

import statistics
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, SMALL_TRAINING, lengthwise, row_slice, run_experiments, texts_of

TRAINING_ROWS, VALIDATION_ROWS, SEEDS = 6000, 5000, 3
MEASURES = ("accuracy", "gap_accuracy", "reverse_accuracy")


def joined(windows: Path, corpus: Path) -> Path:
    """Windows of one class, run together to lengths that are drawn from the whole corpus for every class."""
    random, rows = np.random.default_rng(0), []
    lengths, table = [len(text.split()) for text in texts_of(corpus)], pq.read_table(windows).to_pandas()
    for label, texts in table.groupby("label")["text"]:
        words, wanted = [], random.choice(lengths)
        for text in random.permutation(texts.to_numpy()):
            words += text.split()
            if len(words) >= wanted:
                rows.append({"text": " ".join(words[:wanted]), "label": label})
                words, wanted = [], random.choice(lengths)
    path = windows.with_stem(f"{windows.stem}-joined")
    pq.write_table(pa.Table.from_pylist(rows).take(random.permutation(len(rows))), path)
    return path


def trials(training: list[object], seeds: int, data: Path, work: Path) -> dict[str, Any]:
    source, counted = data / "amazon/train.parquet", ["--model", BERT_TINY, "--overwrite"]
    validation, skewed = row_slice(source, 0, VALIDATION_ROWS, work), work / "skewed.parquet"
    lengthwise(
        "skew", row_slice(source, VALIDATION_ROWS, 10**6, work), "-o", skewed, "--overlap", 0, *counted
    )
    biased = row_slice(skewed, 0, TRAINING_ROWS, work)
    rows = {"unbiased": row_slice(source, VALIDATION_ROWS, TRAINING_ROWS, work)}
    for method in ("windows", "openings"):
        rows[method] = work / f"{method}.parquet"
        lengthwise("rebalance", biased, "-o", rows[method], "--method", method, *counted)
        rows[f"{method}_joined"] = joined(rows[method], biased)
    audit = lengthwise("audit", biased, "--model", BERT_TINY)
    split = ["--length-split", audit["length_split"], "--short-class", audit["short_class"]]

    def judged(path: Path, seed: int) -> dict[str, float]:
        options = [*training, *split, "--seed", seed, "--validation-share", 0.02, "--overwrite"]
        lengthwise("train", path, "-o", work / "model", *options)
        found = lengthwise("evaluate", work / "model", validation)
        print(path.name, seed, [found[name] for name in MEASURES], flush=True)
        return {name: found[name] for name in MEASURES}

    runs = {name: [judged(path, seed) for seed in range(seeds)] for name, path in rows.items()}
    return {
        name: {each: statistics.mean(run[each] for run in own) for each in MEASURES} | {"runs": own}
        for name, own in runs.items()
    }


if __name__ == "__main__":
    run_experiments(__doc__, {"window_trials": partial(trials, SMALL_TRAINING, SEEDS)})
