"""Does `rebalance --method auto` choose well, however far the classes' lengths overlap?

Amazon reviews are given a length bias of each strength, in each direction, made in tokens and in words.
A model is trained after every remedy that `auto` may try, and scored by its macro-F1 on unbiased rows:
validation rows held out of the training file, and test rows. Each run's figures are kept in the work
folder, so a rerun trains only what is missing.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, run_experiments

import lengthwise
from lengthwise.length_bias.lengths.overlap import overlap
from lengthwise.networks.tokenizer import Tokenizer

SHORT_CLASSES = {"negative": 0, "positive": 1}
FIRST_TRAINING_ROW, TRAINING_ROWS = 8000, 4000
MODELS = {
    "linear": {"linear": True},
    "small_bert": {"model": BERT_TINY, "epochs": 1, "learning_rate": 4e-4, "batch_size": 16, "dropout": 0},
}
# No overlap in words is about 8% in tokens.
OVERLAPS = {
    "linear": {"words": (0, 0.3, 0.6), "tokens": (0, 0.08, 0.2, 0.45, 0.7, 0.8)},
    "small_bert": {"words": (0, 0.6), "tokens": (0.8, 0.45, 0.2, 0)},
}
UNBIASED_ROWS = {
    "linear": {"validation": 2000, "test": 5000},
    "small_bert": {"validation": 1000, "test": 4000},
}
QUIET = {"quiet": True, "engine": "local"}

Figures = dict[str, Any]


def biased_sets(data: Path, overlaps: dict[str, tuple[float, ...]]) -> Iterator[tuple[str, pa.Table]]:
    pool = pq.read_table(data / "amazon" / "train.parquet")[FIRST_TRAINING_ROW:]
    texts, labels = pool["text"].to_pylist(), pool["label"].to_numpy()
    lengths = {
        "tokens": Tokenizer.load(BERT_TINY).count(texts),
        "words": np.array([len(text.split()) for text in texts]),
    }
    for unit, targets in overlaps.items():
        for target in targets:
            for name, label in SHORT_CLASSES.items():
                kept = rows_to_keep(lengths[unit], labels == label, target)
                yield f"{unit}-{target:.2f}-{name}-is-short", pool.take(np.flatnonzero(kept)[:TRAINING_ROWS])


def rows_to_keep(lengths: np.ndarray, is_short: np.ndarray, target: float) -> np.ndarray:
    """Drop the short class's longest rows and the long class's shortest, until they overlap as asked."""

    def without(share: float) -> np.ndarray:
        lower, upper = np.quantile(lengths, [share, 1 - share])
        return np.where(is_short, lengths <= upper, lengths > lower)

    def miss(kept: np.ndarray) -> float:
        counts = [np.bincount(lengths, kept & side).astype(int) for side in (is_short, ~is_short)]
        return abs(overlap(*counts) - target)

    return min(map(without, np.linspace(0.5, 0, 201)), key=miss)


def once(note: Path, measure: Callable[[Path], Figures]) -> Figures:
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=note.parent) as folder:
            note.write_text(json.dumps(measure(Path(folder))))
        print(f"Measured {note}", flush=True)
    return json.loads(note.read_text())


def audited(rows: pa.Table, folder: Path) -> Figures:
    audit = lengthwise.audit(rows, model=BERT_TINY, **QUIET)
    return {"overlap_in_tokens": audit["overlap"], "advice": audit["advice"]}


def scored(rows: pa.Table, remedy: str, model: str, unbiased: dict[str, pa.Table], folder: Path) -> Figures:
    source, trained = str(folder / "rows.parquet"), str(folder / "model")
    pq.write_table(rows, source)
    if remedy != "none":
        rebalanced = str(folder / "rebalanced.parquet")
        lengthwise.rebalance(source, output=rebalanced, method=remedy, model=BERT_TINY, **QUIET)
        source = rebalanced
    lengthwise.train(source, trained, **MODELS[model], **QUIET)
    return {name: lengthwise.evaluate(part, trained, **QUIET)["macro_f1"] for name, part in unbiased.items()}


def sweep(model: str, data: Path, work: Path) -> Figures:
    files = {"validation": "train.parquet", "test": "test.parquet"}
    unbiased = {
        part: pq.read_table(data / "amazon" / files[part])[:rows]
        for part, rows in UNBIASED_ROWS[model].items()
    }
    cases = {}
    for name, rows in biased_sets(data, OVERLAPS[model]):
        case = once(work / "audits" / f"{name}.json", partial(audited, rows))
        chosen, trials = case["advice"]["method"], case["advice"]["trials"]
        remedies = [trial["method"] for trial in trials] or ["none"]
        # `auto` may leave out the weights of `ends`, which only the linear model reads.
        if (
            model == "linear"
            and chosen == "ends"
            and not trials[remedies.index("ends")]["with_linear_weights"]
        ):
            remedies.append("auto")
        scores = {
            remedy: once(
                work / model / f"{name}-{remedy}.json", partial(scored, rows, remedy, model, unbiased)
            )
            for remedy in remedies
        }
        scores.setdefault("auto", scores[chosen])
        best = max(found["test"] for found in scores.values())
        cases[name] = case | {"macro_f1": scores, "behind_the_best": best - scores["auto"]["test"]}
    return {
        "options": MODELS[model],
        "rows": {"training": TRAINING_ROWS, **UNBIASED_ROWS[model]},
        "most_behind_the_best": max(case["behind_the_best"] for case in cases.values()),
        "cases": cases,
    }


if __name__ == "__main__":
    run_experiments(__doc__, {f"bias_sweep_{model}": partial(sweep, model) for model in MODELS})
