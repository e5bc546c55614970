"""Length bias and its cure with pretrained transformers, the linear model and the cascade.

Each command's result is kept in the work folder, so a rerun does only what is missing.
"""

import statistics
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from common import half_if_faster, once, row_slice, run_experiments

KEPT_FOR_TRIALS = 5000  # the first rows of the training file, on which window_trials.py judges
TRIAL_ROWS, VALIDATION_ROWS = 2000, 3000
# Few enough for two cores without bfloat16 to finish in an afternoon.
TRAINING_ROWS, CASCADE_ROWS, TEST_ROWS, FAKEBR_ROWS, FAKEBR_TEST_ROWS = 600, 1200, 1000, 400, 400
LINEAR_ROWS, LINEAR_TEST_ROWS = 6000, 10_000
ONE_EPOCH = ["--epochs", 1, "--dropout", 0, "--validation-share", 0.03]
DISTILROBERTA = ["--model", "distilbert/distilroberta-base", "--learning-rate", 3e-5, *ONE_EPOCH]
ROBERTA = ["--model", "FacebookAI/roberta-base", "--learning-rate", 3e-5, *ONE_EPOCH]
LINEAR = ["--linear", *DISTILROBERTA[:2]]
# Its validation rows must be enough to show that the transformer adds something.
CASCADE = ["--cascade", "--budget", 0.3, *DISTILROBERTA[:-1], 0.25]
MULTILINGUAL = ["--model", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
BATCH_ROWS, TRIAL_BATCH_ROWS, WINDOWS_A_ROW = 8, 16, 3
_MEANS = ("accuracy", "gap_accuracy", "reverse_accuracy")
_KEPT = (*_MEANS, "accuracy_interval", "rows", "gap_rows", "majority_accuracy", "share_of_tokens_read")


def judged(
    model: Path, rows: Path, options: list[object], tests: list[Path], batch: int = BATCH_ROWS
) -> list[dict[str, Any]]:
    """A batch of windows is three times as large, so that every variant takes as many steps."""
    batch *= WINDOWS_A_ROW if "edit" in pq.read_schema(rows).names else 1
    steps = [] if "--linear" in options else ["--batch-size", batch]
    once(model.with_suffix(".json"), "train", rows, "-o", model, *options, *steps, "--overwrite")
    found = [
        once(Path(f"{model}-{test.stem}.json"), "evaluate", model, test, *half_if_faster()) for test in tests
    ]
    return [{name: own[name] for name in _KEPT} for own in found]


def amazon_rows(rows: int, method: str, data: Path, work: Path) -> tuple[dict[str, Path], list[object]]:
    """Unbiased rows, rows at no overlap, and their remedy. Every model is judged by the second's split."""
    source, counted = data / "amazon/train.parquet", [*DISTILROBERTA[:2], "--overwrite"]
    rest, skewed = row_slice(source, KEPT_FOR_TRIALS, 10**6, work), work / "skewed.parquet"
    once(work / "skew.json", "skew", rest, "-o", skewed, "--overlap", 0, *counted)
    biased, cured = row_slice(skewed, 0, rows, work), work / f"{method}-{rows}.parquet"
    made = once(cured.with_suffix(".json"), "rebalance", biased, "-o", cured, "--method", method, *counted)
    audit = once(work / f"audit-{rows}.json", "audit", biased, *DISTILROBERTA[:2])
    split = ["--length-split", audit["length_split"], "--short-class", audit["short_class"]]
    return {
        made["method"]: cured,
        "unbiased": row_slice(source, KEPT_FOR_TRIALS, rows, work),
        "none": biased,
    }, split


def on_validation(data: Path, work: Path) -> dict[str, Any]:
    validation, found = row_slice(data / "amazon/train.parquet", 0, VALIDATION_ROWS, work), {}
    for method in ("windows", "openings"):
        files, split = amazon_rows(TRIAL_ROWS, method, data, work)
        model, options = work / f"trial-{method}", [*DISTILROBERTA, *split, "--seed", 0]
        (found[method],) = judged(model, files[method], options, [validation], TRIAL_BATCH_ROWS)
    return found


def amazon(
    name: str,
    options: list[object],
    seeds: int,
    rows: int,
    data: Path,
    work: Path,
    test_rows: int = TEST_ROWS,
) -> dict[str, Any]:
    files, split = amazon_rows(rows, "auto", data, work)
    test, found = row_slice(data / "amazon/test.parquet", 0, test_rows, work), {}
    for variant, path in files.items():
        runs = [
            judged(work / f"{name}-{variant}-{seed}", path, [*options, *split, "--seed", seed], [test])[0]
            for seed in range(1 if variant in ("unbiased", "none") else seeds)
        ]
        found[variant] = {each: statistics.mean(run[each] for run in runs) for each in _MEANS} | {
            "runs": runs
        }
    auto, best, none = (own["accuracy"] for own in found.values())
    scale = {"options": " ".join(map(str, options)), "training_rows": rows}
    return scale | found | {"won_back": (auto - none) / (best - none)}


def cascade(data: Path, work: Path) -> dict[str, Any]:
    files, split = amazon_rows(CASCADE_ROWS, "auto", data, work)
    (method, rows), test = (
        next(iter(files.items())),
        row_slice(data / "amazon/test.parquet", 0, TEST_ROWS, work),
    )
    scale = {"options": " ".join(map(str, CASCADE)), "training_rows": CASCADE_ROWS}
    return scale | {method: judged(work / "cascade", rows, [*CASCADE, *split], [test])[0]}


def fakebr(data: Path, work: Path) -> dict[str, Any]:
    biased, cured = row_slice(data / "fakebr/train.parquet", 0, FAKEBR_ROWS, work), work / "fakebr.parquet"
    made = once(work / "fakebr.json", "rebalance", biased, "-o", cured, *MULTILINGUAL, "--overwrite")
    names = ("test", "test_equal_length")
    tests = [row_slice(data / "fakebr" / f"{name}.parquet", 0, FAKEBR_TEST_ROWS, work) for name in names]
    options = [*MULTILINGUAL, "--max-length", 256, *ONE_EPOCH]
    return {"options": " ".join(map(str, options)), "auto_chose": made["method"]} | {
        variant: dict(zip(names, judged(work / f"fakebr-{variant}", rows, options, tests), strict=True))
        for variant, rows in (("none", biased), ("auto", cured))
    }


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "window_trials_distilroberta": on_validation,
            "cured_distilroberta": partial(amazon, "distilroberta", DISTILROBERTA, 3, TRAINING_ROWS),
            "cured_roberta": partial(amazon, "roberta", ROBERTA, 1, TRAINING_ROWS),
            "cured_linear": partial(amazon, "linear", LINEAR, 1, LINEAR_ROWS, test_rows=LINEAR_TEST_ROWS),
            "cured_cascade": cascade,
            "fakebr_transformer": fakebr,
        },
    )
