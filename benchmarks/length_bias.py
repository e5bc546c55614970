"""What a length bias costs each kind of model, and what `rebalance` wins back.

Each model's figures are kept in the work folder, so a rerun trains only what is missing.
"""

import json
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, pin_to_one_core, run_experiments

import lengthwise
from lengthwise.networks.tokenizer import Tokenizer

SEEDS = (0, 1, 2)
MEASURES = ("accuracy", "macro_f1", "gap_accuracy", "reverse_accuracy")
SHORT_CLASSES = {"positive_is_short": 1, "negative_is_short": 0}
QUIET = {"quiet": True, "overwrite": True, "engine": "local"}
SPAWN = multiprocessing.get_context("spawn")

LINEAR = {"linear": True, "model": BERT_TINY}
SMALL_BERT = {"model": BERT_TINY, "epochs": 2, "learning_rate": 3e-4, "batch_size": 32}
DISTILROBERTA = {"model": "distilbert/distilroberta-base", "epochs": 2, "dropout": 0}
CASCADE = {"stages": ["linear", "transformer"]}

Figures = dict[str, Any]
Run = Callable[[Path], Figures]  # given a folder to work in


def run_missing(runs: dict[Path, Run]) -> None:
    """Each run has a core to itself, and writes its figures to its path."""
    cores = SPAWN.SimpleQueue()
    for core in (usable := os.sched_getaffinity(0)):
        cores.put(core)
    with ProcessPoolExecutor(len(usable), SPAWN, take_a_core, (cores,)) as pool:
        for future in [pool.submit(run_one, note, run) for note, run in runs.items() if not note.exists()]:
            future.result()


def take_a_core(cores: SimpleQueue) -> None:
    os.sched_setaffinity(0, {cores.get()})
    pin_to_one_core()


def run_one(note: Path, run: Run) -> None:
    note.parent.mkdir(parents=True, exist_ok=True)
    started = time.process_time()
    with TemporaryDirectory(dir=note.parent) as folder:
        note.write_text(json.dumps(run(Path(folder)) | {"cpu_seconds": time.process_time() - started}))
    print(f"Measured {note}", flush=True)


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


def averaged(notes: list[Path], test: str) -> Figures:
    runs = [json.loads(note.read_text()) for note in notes]
    means = {measure: mean(run[test][measure] for run in runs) for measure in MEASURES}
    listed = [{name: run.get(name) for name in ("method", "kind", "cpu_seconds")} | run[test] for run in runs]
    return means | {"gap_less_reverse": means["gap_accuracy"] - means["reverse_accuracy"], "runs": listed}


@dataclass(frozen=True)
class Amazon:
    """One class keeps its rows up to the median length, and the other those past it. Each seed draws anew."""

    options: Figures
    rows: int
    test_rows: int
    cases: tuple[str, ...] = tuple(SHORT_CLASSES)
    variants: tuple[str, ...] = ("auto", "unbiased", "no_fix")

    def measure(self, name: str, data: Path, work: Path) -> Figures:
        train, test = (pq.read_table(data / "amazon" / f"{part}.parquet") for part in ("train", "test"))
        lengths = Tokenizer.load(self.options["model"]).count(train["text"].to_pylist())
        median, labels, test = int(np.median(lengths)), train["label"].to_numpy(), test[: self.test_rows]
        tests = {
            case: (test, {"length_split": median, "short_class": str(SHORT_CLASSES[case])})
            for case in self.cases
        }

        runs: dict[Path, Run] = {}
        notes: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for case, variant, seed in product(self.cases, self.variants, SEEDS):
            if variant == "unbiased":  # one model serves every case
                is_kept, judged = np.ones(len(train), bool), tests
            else:
                is_kept, judged = (lengths <= median) == (labels == SHORT_CLASSES[case]), {case: tests[case]}
            drawn = train.take(np.random.default_rng(seed).permutation(np.flatnonzero(is_kept))[: self.rows])
            note = work / name / f"{variant}-{'-'.join(judged)}-{seed}.json"
            runs[note] = partial(
                trained_and_judged, drawn, variant == "auto", self.options | {"seed": seed}, judged
            )
            notes[case, variant].append(note)
        run_missing(runs)

        found: Figures = {"options": self.options, "rows": self.rows, "test_rows": len(test)}
        for case in self.cases:
            found[case] = {variant: averaged(notes[case, variant], case) for variant in self.variants}
            if "no_fix" in self.variants:
                best, cured, worst = (found[case][key]["accuracy"] for key in ("unbiased", "auto", "no_fix"))
                found[case]["won_back"] = (cured - worst) / (best - worst)
        return found


def natural(corpus: str, test_names: list[str], data: Path, work: Path) -> Figures:
    """The linear model, with every default. Each seed shuffles the rows, which is all that sways it."""
    train = pq.read_table(data / corpus / "train.parquet")
    tests = {name: (pq.read_table(data / corpus / f"{name}.parquet"), {}) for name in test_names}
    runs: dict[Path, Run] = {}
    notes: dict[str, list[Path]] = defaultdict(list)
    for variant, seed in product(("no_fix", "auto"), SEEDS):
        shuffled = train.take(np.random.default_rng(seed).permutation(len(train)))
        note = work / corpus / f"{variant}-{seed}.json"
        runs[note] = partial(
            trained_and_judged, shuffled, variant == "auto", {"linear": True, "seed": seed}, tests
        )
        notes[variant].append(note)
    run_missing(runs)
    return {variant: {name: averaged(notes[variant], name) for name in tests} for variant in notes}


def audits(data: Path, work: Path) -> Figures:
    corpora = ("amazon", "imdb", "fever", "banking77", "arxiv", "sms_spam", "fakebr")
    found = {name: lengthwise.audit(pq.read_table(data / name / "train.parquet")) for name in corpora}
    return {name: {key: audit[key] for key in audit if key != "classes"} for name, audit in found.items()}


if __name__ == "__main__":
    on_amazon = {
        "linear": Amazon(LINEAR, 6000, 10_000),
        "small_cascade": Amazon(SMALL_BERT | CASCADE, 6000, 10_000, variants=("unbiased", "auto")),
        "distilroberta": Amazon(DISTILROBERTA, 2000, 3000, cases=("positive_is_short",)),
    }
    run_experiments(
        __doc__,
        {
            "audits": audits,
            **{f"bias_{name}": partial(amazon.measure, name) for name, amazon in on_amazon.items()},
            "bias_fakebr": partial(natural, "fakebr", ["test", "test_equal_length"]),
            "bias_sms_spam": partial(natural, "sms_spam", ["test"]),
            "bias_arxiv": partial(natural, "arxiv", ["test"]),
        },
    )
