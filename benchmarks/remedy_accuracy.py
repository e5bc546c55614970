"""What length bias costs, and what each remedy wins back: the experiments of docs/results.md."""

from functools import partial
from pathlib import Path
from typing import Any

from common import BERT_TINY, SMALL_TRAINING, lengthwise, row_slice, run_experiments

TRAINING_ROWS, VALIDATION_ROWS = 6000, 2000
MULTILINGUAL = "FacebookAI/xlm-roberta-base"
WITH_MLM = ["--method", "overlap,windows,mlm,auto", "--fill-model", "distilbert/distilroberta-base"]
THREE_SEEDS = ["--method", "overlap,windows,auto", "--seeds", 3]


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


def sms(data: Path, work: Path) -> dict[str, Any]:
    files = [
        data / "sms_spam/train.parquet",
        "--test",
        data / "sms_spam/test.parquet",
        "--validation-share",
        0.2,
    ]
    return lengthwise("compare", "remedies", *files, "-o", work / "remedies-sms", *SMALL_TRAINING, *WITH_MLM)


def fakebr_linear(data: Path, work: Path) -> dict[str, Any]:
    """Gap and reverse are by the length split of the rows as they were."""
    source, found, counted = data / "fakebr", {}, ["--model", MULTILINGUAL, "--overwrite"]
    work.mkdir(parents=True, exist_ok=True)
    for method in ("none", "reweight", "auto", "evidence"):
        rows, model, made = source / "train.parquet", work / f"fakebr-{method}", None
        if method != "none":
            made = lengthwise("rebalance", rows, "-o", f"{model}.parquet", "--method", method, *counted)
            rows = made["output"]
        weights = ["--weight-column", "weight"] * (method == "reweight")
        lengthwise("train", rows, "-o", model, "--linear", *weights, *counted)
        tests = ("test", "test_equal_length")
        found[method] = {name: lengthwise("evaluate", model, source / f"{name}.parquet") for name in tests}
        found[method]["rebalanced"] = made
    return found


def audits(data: Path, work: Path) -> dict[str, Any]:
    corpora = ("amazon", "imdb", "arxiv", "fever", "sms_spam")
    found = {corpus: lengthwise("audit", data / corpus / "train.parquet") for corpus in corpora}
    return {corpus: own | {"next_command": None} for corpus, own in found.items()}  # it names a local path


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "audits": audits,
            "amazon_unbiased": partial(amazon, None, ["--method", "auto", "--seeds", 3]),
            **{f"amazon_{n}_three_seeds": partial(amazon, n, THREE_SEEDS) for n in (0, 50)},
            **{f"amazon_{n}": partial(amazon, n, WITH_MLM) for n in (0, 25, 50, 80)},
            "sms_remedies": sms,
            "fakebr_linear": fakebr_linear,
        },
    )
