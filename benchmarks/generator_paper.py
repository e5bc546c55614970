"""The attention paper's generator, gpt2-medium on IMDB, on as many rows as one CPU core learns in an hour."""

from pathlib import Path
from typing import Any

from common import half_if_faster, once, run_experiments
from generator_quality import JUDGE, reviews

TRAINING_ROWS, TEST_ROWS = 120, 50
# The paper's five epochs would leave time for a fifth of the rows, and its batch of 16 for 8 steps.
TRAINING = ["--paper", "--epochs", 1, "--batch-size", 2, "--validation-share", 0.03]


def paper(data: Path, work: Path) -> dict[str, Any]:
    train = reviews(data, "train", 0, TRAINING_ROWS, work, "imdb")
    test, model = reviews(data, "test", 0, TEST_ROWS, work, "imdb"), work / "generator"
    found = {"training": once(work / "training.json", "train-generator", train, "-o", model, *TRAINING)}
    for name, options, measures in (
        ("with_label", [], ["--train", train]),
        ("without_label", ["--no-label"], ["--no-bertscore"]),
    ):
        path = work / f"{name}.parquet"
        written = once(
            work / f"{name}.json", "generate", model, test, "-o", path, "--paper", *half_if_faster(), *options
        )
        judged = once(
            work / f"{name}-judged.json", "evaluate-generated", path, "--classifier", JUDGE, *measures
        )
        found[name] = {"generate": written} | judged
    return found


if __name__ == "__main__":
    run_experiments(__doc__, {"generator_paper": paper})
