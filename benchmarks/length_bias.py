"""What a length bias costs each kind of model, and what `rebalance` wins back.

Each model's figures are kept in the work folder, so a rerun trains only what is missing.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, run_experiments

import lengthwise
from lengthwise.methods.tokenizer import Tokenizer

SEEDS = (0, 1, 2)
MEASURES = ("accuracy", "macro_f1", "gap_accuracy", "reverse_accuracy")
SHORT_CLASSES = {"positive_is_short": 1, "negative_is_short": 0}
QUIET = {"quiet": True, "overwrite": True, "engine": "local"}

LINEAR = {"linear": True, "model": BERT_TINY}
SMALL_BERT = {"model": BERT_TINY, "epochs": 2, "learning_rate": 3e-4, "batch_size": 32}
DISTILROBERTA = {"model": "distilbert/distilroberta-base", "epochs": 2, "learning_rate": 3e-5}
CASCADE = {"stages": ["linear", "transformer"]}

Figures = dict[str, Any]


def kept(note: Path, measure: Callable[[], Figures]) -> Figures:
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        started = time.process_time()
        note.write_text(json.dumps(measure() | {"cpu_seconds": time.process_time() - started}))
    return json.loads(note.read_text())


def trained_and_judged(
    rows: pa.Table, is_cured: bool, options: Figures, tests: dict[str, tuple[pa.Table, Figures]], work: Path
) -> Figures:
    """Each test comes with the length split to judge it by."""
    source, found = work / "rows.parquet", {}
    pq.write_table(rows, source)
    if is_cured:
        counted = {name: options[name] for name in ("model", "seed") if name in options}
        made = lengthwise.rebalance(str(source), output=str(work / "cured.parquet"), **counted, **QUIET)
        source, found = work / "cured.parquet", {"method": made["method"]}
    found["kind"] = lengthwise.train(str(source), str(work / "model"), **options, **QUIET)["kind"]
    for name, (test, split) in tests.items():
        scores = lengthwise.evaluate(test, str(work / "model"), **split, quiet=True, engine="local")
        found[name] = {measure: scores[measure] for measure in (*MEASURES, "answered_by")}
    return found


def averaged(runs: list[Figures], test: str) -> Figures:
    means = {measure: mean(run[test][measure] for run in runs) for measure in MEASURES}
    listed = [{name: run.get(name) for name in ("method", "kind", "cpu_seconds")} | run[test] for run in runs]
    return means | {"gap_less_reverse": means["gap_accuracy"] - means["reverse_accuracy"], "runs": listed}


def amazon(
    name: str, options: Figures, rows: int, test_rows: int, with_no_fix: bool, data: Path, work: Path
) -> Figures:
    """One class keeps its rows up to the median length, and the other those past it. Each seed draws anew."""
    train, test = (pq.read_table(data / "amazon" / f"{part}.parquet") for part in ("train", "test"))
    lengths = Tokenizer.load(options["model"]).count(train["text"].to_pylist())
    median, labels = int(np.median(lengths)), train["label"].to_numpy()
    tests = {
        case: (test.slice(0, test_rows), {"length_split": median, "short_class": str(short)})
        for case, short in SHORT_CLASSES.items()
    }

    def runs(variant: str, among: np.ndarray, cases: list[str]) -> list[Figures]:
        def run(seed: int) -> Figures:
            drawn = train.take(np.random.default_rng(seed).permutation(np.flatnonzero(among))[:rows])
            chosen = {case: tests[case] for case in cases}
            return trained_and_judged(drawn, variant == "auto", options | {"seed": seed}, chosen, work)

        notes = [work / name / f"{variant}-{'-'.join(cases)}-{seed}.json" for seed in SEEDS]
        return [kept(note, partial(run, seed)) for note, seed in zip(notes, SEEDS, strict=True)]

    unbiased = runs("unbiased", np.ones(len(train), bool), list(tests))
    found: Figures = {"options": options, "rows": rows, "test_rows": min(test_rows, len(test))}
    for case, short in SHORT_CLASSES.items():
        is_kept = (lengths <= median) == (labels == short)
        figures = {
            "unbiased": averaged(unbiased, case),
            "auto": averaged(runs("auto", is_kept, [case]), case),
        }
        if with_no_fix:
            figures["no_fix"] = averaged(runs("no_fix", is_kept, [case]), case)
            best, cured, worst = (variant["accuracy"] for variant in figures.values())
            figures["won_back"] = (cured - worst) / (best - worst)
        found[case] = figures
    return found


def natural(corpus: str, test_names: list[str], data: Path, work: Path) -> Figures:
    """The linear model, with every default. Each seed shuffles the rows, which is all that sways it."""
    train = pq.read_table(data / corpus / "train.parquet")
    tests = {name: (pq.read_table(data / corpus / f"{name}.parquet"), {}) for name in test_names}

    def run(is_cured: bool, seed: int) -> Figures:
        shuffled = train.take(np.random.default_rng(seed).permutation(len(train)))
        return trained_and_judged(shuffled, is_cured, {"linear": True, "seed": seed}, tests, work)

    found = {}
    for variant in ("no_fix", "auto"):
        notes = {seed: work / corpus / f"{variant}-{seed}.json" for seed in SEEDS}
        runs = [kept(note, partial(run, variant == "auto", seed)) for seed, note in notes.items()]
        found[variant] = {name: averaged(runs, name) for name in tests}
    return found


def audits(data: Path, work: Path) -> Figures:
    corpora = ("amazon", "imdb", "fever", "banking77", "arxiv", "sms_spam", "fakebr")
    found = {name: lengthwise.audit(pq.read_table(data / name / "train.parquet")) for name in corpora}
    return {name: {key: audit[key] for key in audit if key != "classes"} for name, audit in found.items()}


if __name__ == "__main__":
    on_amazon = {
        "linear": (LINEAR, 6000, 10_000, True),
        "small_cascade": (SMALL_BERT | CASCADE, 6000, 10_000, False),
        "small_bert": (SMALL_BERT, 6000, 5000, False),
        "distilroberta": (DISTILROBERTA, 2000, 3000, True),
        "distilroberta_cascade": (DISTILROBERTA | CASCADE, 3000, 3000, False),
    }
    run_experiments(
        __doc__,
        {
            "audits": audits,
            **{f"bias_{name}": partial(amazon, name, *sizes) for name, sizes in on_amazon.items()},
            "bias_fakebr": partial(natural, "fakebr", ["test", "test_equal_length"]),
            "bias_sms_spam": partial(natural, "sms_spam", ["test"]),
            "bias_arxiv": partial(natural, "arxiv", ["test"]),
        },
    )
