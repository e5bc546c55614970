"""What length bias costs, and what each remedy wins back: the experiments of docs/reference/papers.md."""

from functools import partial
from pathlib import Path
from typing import Any

from common import BERT_TINY, SMALL_TRAINING, lengthwise, row_slice, run_experiments

TRAINING_ROWS, VALIDATION_ROWS = 6000, 2000
WITH_MLM = ["--method", "overlap,windows,mlm", "--fill-model", "distilbert/distilroberta-base"]
THREE_SEEDS = ["--method", "overlap,windows", "--seeds", 3]


def amazon(percent: int | None, options: list[object], data: Path, work: Path) -> dict[str, Any]:
    """Validation and test rows are never skewed. An overlap has one folder, so that no run is repeated."""
    source = data / "amazon/train.parquet"
    validation, training = (
        row_slice(source, 0, VALIDATION_ROWS, work),
        row_slice(source, VALIDATION_ROWS, 10**6, work),
    )
    if percent is not None:
        skewed = work / f"amazon-{percent}.parquet"
        if not skewed.exists():
            lengthwise("skew", training, "-o", skewed, "--overlap", percent / 100, "--model", BERT_TINY)
        training = skewed
    files = [
        training,
        "--limit",
        TRAINING_ROWS,
        "--validation",
        validation,
        "--test",
        data / "amazon/test.parquet",
    ]
    output = work / f"remedies-{'unbiased' if percent is None else percent}"
    return lengthwise("compare", "remedies", *files, "-o", output, *SMALL_TRAINING, *options)


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "amazon_unbiased": partial(amazon, None, ["--method", "none", "--seeds", 3]),
            **{f"amazon_{n}_three_seeds": partial(amazon, n, THREE_SEEDS) for n in (0, 50)},
            **{f"amazon_{n}": partial(amazon, n, WITH_MLM) for n in (0, 25, 50, 80)},
        },
    )
