"""The cascade on IMDB with RoBERTa base: its accuracy, and its speed beside its transformer on whole text.

Two seeds run side by side, each in a process of one thread. Each command's result is kept in the work
folder, and training has checkpoints, so a rerun does only what is missing.

In `cascade_imdb`, seed 0 is tested on the even rows and seed 1 on the odd ones, so their mean covers all
25,000 test rows at half the cost. `cascade_imdb_all_rows` then tests each seed on its other half too.
"""

import json
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow.parquet as pq
from common import half_if_faster, once, row_slice, run_experiments

OPTIONS = ["--stages", "linear,transformer", "--budget", 0.1, "--model", "FacebookAI/roberta-base"]
OPTIONS += ["--epochs", 1, "--batch-size", 16, "--learning-rate", 2e-5, "--dropout", 0]
SEEDS = (0, 1)
HALVES = ("even", "odd")
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # glibc then keeps freed memory. Otherwise page faults take a fifth of the time.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}

_SCORES = ("rows", "accuracy", "accuracy_interval", "macro_f1", "share_of_tokens_read", "answered_by")
_TRAINING = ("rows", "hard_rows", "cascade", "stages", "tokens", "training_seconds", "command_seconds")


def trained(seed: int, data: Path, work: Path) -> dict[str, Any]:
    words = ["train", data / "imdb/train.parquet", "-o", work / f"cascade-{seed}", *OPTIONS, "--seed", seed]
    return once(work / f"train-{seed}.json", *words, "--checkpoint-steps", 50, "--engine", "local")


def one_seed(seed: int, data: Path, work: Path, all_rows: bool, precision: list[str]) -> dict[str, Any]:
    """The test rows are evaluated by commands of their own, so that they add nothing to the training time."""
    training, tests = trained(seed, data, work), {}
    for half in HALVES if all_rows else [HALVES[seed]]:
        words = ["evaluate", work / f"cascade-{seed}", work / f"{half}.parquet", *precision]
        scores = once(work / f"test-{seed}-{half}.json", *words, "--engine", "local")
        tests[half] = {key: scores[key] for key in _SCORES}
    return {
        "seed": seed,
        **{key: training[key] for key in _TRAINING},
        "validation": {key: training["validation"][key] for key in _SCORES},
        "test": tests,
    }


def accuracy(data: Path, work: Path, all_rows: bool = False) -> dict[str, Any]:
    work.mkdir(parents=True, exist_ok=True)
    test = pq.read_table(data / "imdb/test.parquet")
    for first, half in enumerate(HALVES):
        if not (path := work / f"{half}.parquet").exists():
            pq.write_table(test[first::2], path)
    precision = half_if_faster()
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        seeds = list(pool.map(lambda seed: one_seed(seed, data, work, all_rows, precision), SEEDS))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"This call took {(usage.ru_utime + usage.ru_stime) / 60:.0f} core-minutes")
    tests = [scores for seed in seeds for scores in seed["test"].values()]
    return {
        "options": " ".join(map(str, OPTIONS)),
        "evaluate_options": " ".join(precision),
        "mean": {key: fmean(test[key] for test in tests) for key in ("accuracy", "share_of_tokens_read")},
        "seeds": seeds,
    }


def transformer_alone(cascade: Path) -> Path:
    """Copy the cascade's transformer as a plain Hugging Face model."""
    (alone := cascade.with_name("transformer")).mkdir(exist_ok=True)
    for file in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(cascade / file, alone)
    config = json.loads((cascade / "config.json").read_text())
    del config["needs_lengthwise_record"]
    (alone / "config.json").write_text(json.dumps(config))
    return alone


def rows_a_second(model: Path, rows: int, data: Path, work: Path) -> float:
    """Time it from file to file in one process, with the loading of the model and without Python's start."""
    words = [row_slice(data / "imdb/test.parquet", 0, rows, work), "-o", work / "predicted.parquet"]
    run = once(
        work / f"{model.name}-speed.json", "predict", model, *words, "--overwrite", "--engine", "local"
    )
    return rows / run["seconds"]


def speed(data: Path, work: Path) -> dict[str, Any]:
    trained(0, data, work)
    model = work / "cascade-0"
    once(work / "export.json", "export", model, "-o", work / "exported", "--overwrite")
    rates = {
        "whole": rows_a_second(transformer_alone(model), 300, data, work),
        "cascade": rows_a_second(model, 2000, data, work),
        "exported": rows_a_second(work / "exported", 5000, data, work),
    }
    return {
        name: {"rows_a_second": rate, "times_as_fast": rate / rates["whole"]} for name, rate in rates.items()
    }


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    experiments = {"cascade_imdb": accuracy, "cascade_imdb_all_rows": partial(accuracy, all_rows=True)}
    run_experiments(__doc__, experiments | {"cascade_speed": speed})
