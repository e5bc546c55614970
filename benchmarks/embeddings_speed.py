"""The embeddings stage and the Banking77 cascade beside sentence-transformers, in CPU time on one core.

    python benchmarks/embeddings_speed.py DATA WORK [--only embeddings_speed embeddings_cascade first_answer]

Both sides use MiniLM. sentence-transformers' ONNX back end is timed too if it loads. `first_answer` runs the
Python that LIGHT_PYTHON names, such as that of a light install, or else this one.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import common
from common import median_seconds

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TIMED_ROWS = {"banking77": 1000, "ohsumed": 100}  # short texts, and those that fill the model's 256 tokens


def peers() -> tuple[dict[str, Any], dict[str, str]]:
    """Return the encoders that load, and why the others don't."""
    from sentence_transformers import SentenceTransformer

    encoders, failures = {"sentence_transformers": SentenceTransformer(MINILM, device="cpu")}, {}
    for backend in ("onnx", "openvino"):
        try:
            encoders[backend] = SentenceTransformer(MINILM, device="cpu", backend=backend)
        except Exception as error:
            failures[backend] = str(error).partition(". ")[0]
    return encoders, failures


def stage_speed(data: Path, work: Path) -> dict[str, Any]:
    from linear_accuracy import read

    from lengthwise import Classifier

    (encoders, failures), figures = peers(), {}
    for corpus, count in TIMED_ROWS.items():
        train, test = read(data, corpus)
        model = Classifier(stages="embeddings", quiet=True).fit(train["text"][:200], train["label"][:200])
        texts = test["text"][:count].tolist()
        calls = {"lengthwise": model.predict} | {name: each.encode for name, each in encoders.items()}
        seconds = median_seconds(*(partial(call, texts) for call in calls.values()), repeats=1, rounds=3)
        rates = {name: round(count / each, 1) for name, each in zip(calls, seconds, strict=True)}
        figures[corpus] = {"rows_a_second": rates, "times_as_fast": round(seconds[1] / seconds[0], 2)}
    return figures | {"back_ends_that_did_not_load": failures}


def cascade(data: Path, work: Path) -> dict[str, Any]:
    """Training is timed once both sides have their encoder's files, and our compiled code is cached."""
    from accuracy import fit_logistic_regression
    from linear_accuracy import read
    from sentence_transformers import SentenceTransformer

    from lengthwise import Classifier

    figures: dict[str, Any] = {}
    for corpus in ("banking77_ten", "banking77"):
        train, test = read(data, corpus)
        started = time.process_time()
        model = Classifier(stages="linear,embeddings", quiet=True).fit(train["text"], train["label"])
        our_seconds, texts = time.process_time() - started, test["text"].tolist()
        figures[corpus] = {"accuracy": model.score(texts, test["label"])}
    model.save(work / "cascade", overwrite=True)
    started = time.process_time()
    encoder = SentenceTransformer(MINILM, device="cpu")
    head = fit_logistic_regression(encoder.encode(train["text"].tolist()), train)
    their_seconds = time.process_time() - started
    seconds = median_seconds(
        partial(model.predict, texts), lambda: head(encoder.encode(texts)), repeats=1, rounds=3
    )
    return figures | {
        "training_cpu_seconds": {"lengthwise": our_seconds, "peer": their_seconds},
        "training_times_as_fast": their_seconds / our_seconds,
        "rows_a_second": {"lengthwise": len(texts) / seconds[0], "peer": len(texts) / seconds[1]},
        "predicting_times_as_fast": seconds[1] / seconds[0],
        "int8_against_float32": precisions(work / "cascade", texts),
    }


def precisions(folder: Path, texts: list[str]) -> dict[str, Any]:
    """Compare the answers with those of the float32 encoder in torch, under the same head."""
    from unittest.mock import patch

    from lengthwise import Classifier
    from lengthwise.classification.stages.embeddings.encoder_files import EncoderFiles

    rounded = Classifier.load(folder).predict(texts)
    with patch.object(EncoderFiles, "has_graph", False):
        exact = Classifier.load(folder).predict(texts)
    return {"rows": len(texts), "different_answers": int((rounded != exact).sum())}


def first_answer(data: Path, work: Path) -> dict[str, Any]:
    """Time the whole command, for a text that the cascade of `embeddings_cascade` must embed."""
    python = os.environ.get("LIGHT_PYTHON", sys.executable)
    words = [
        python,
        "-m",
        "lengthwise",
        "predict",
        work / "cascade",
        "--text",
        "I'd like a mortgage",
        "--json",
    ]

    def cpu_seconds(cache: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        environment = common.environment_for(common.CHECKOUT) | {"NUMBA_CACHE_DIR": cache}
        assert (
            b'"embeddings"' in subprocess.run(words, env=environment, check=True, capture_output=True).stdout
        )
        return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]), 2)

    with tempfile.TemporaryDirectory() as cache:
        compiling, *later = (cpu_seconds(cache) for _ in range(6))
    return {"light_install": python != sys.executable, "compiling": compiling, "compiled": sorted(later)[2]}


if __name__ == "__main__":
    common.pin_to_one_core()
    warnings.simplefilter("ignore", UserWarning)
    experiments = {
        "embeddings_speed": stage_speed,
        "embeddings_cascade": cascade,
        "first_answer": first_answer,
    }
    common.run_experiments(__doc__, experiments)
