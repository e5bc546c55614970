"""The cascade on IMDB with RoBERTa base: its accuracy, and its speed beside its transformer on whole text.

Each command's result is kept in the work folder, and training has checkpoints, so a rerun does only what is
missing. On a CPU without bfloat16, training takes about an hour of two cores.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from common import once, row_slice, run_experiments

OPTIONS = ["--stages", "linear,transformer", "--budget", 0.1, "--model", "FacebookAI/roberta-base"]
OPTIONS += ["--epochs", 1, "--batch-size", 16, "--learning-rate", 2e-5, "--dropout", 0]
TEST_ROWS = 10_000

_SCORES = ("rows", "accuracy", "accuracy_interval", "macro_f1", "share_of_tokens_read", "answered_by")
_TRAINING = ("rows", "hard_rows", "cascade", "stages", "tokens", "training_seconds", "command_seconds")


def accuracy(data: Path, work: Path) -> dict[str, Any]:
    """The test rows are judged by a command of their own, so that they add nothing to the training time."""
    model, test = work / "cascade", row_slice(data / "imdb/test.parquet", 0, TEST_ROWS, work)
    words = ["train", data / "imdb/train.parquet", "-o", model, "--checkpoint-steps", 50, *OPTIONS]
    trained, judged = once(work / "train.json", *words), once(work / "test.json", "evaluate", model, test)
    return {
        "options": " ".join(map(str, OPTIONS)),
        **{key: trained[key] for key in _TRAINING},
        "validation": {key: trained["validation"][key] for key in _SCORES},
        "test": {key: judged[key] for key in _SCORES},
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
    accuracy(data, work)
    once(work / "export.json", "export", work / "cascade", "-o", work / "exported", "--overwrite")
    rates = {
        "whole": rows_a_second(transformer_alone(work / "cascade"), 300, data, work),
        "cascade": rows_a_second(work / "cascade", 2000, data, work),
        "exported": rows_a_second(work / "exported", 5000, data, work),
    }
    return {
        name: {"rows_a_second": rate, "times_as_fast": rate / rates["whole"]} for name, rate in rates.items()
    }


if __name__ == "__main__":
    run_experiments(__doc__, {"cascade_imdb": accuracy, "cascade_speed": speed})
