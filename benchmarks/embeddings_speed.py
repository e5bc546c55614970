"""The embeddings stage and the Banking77 cascade beside sentence-transformers, in CPU time on one core.

    python benchmarks/embeddings_speed.py DATA WORK [--only embeddings_speed embeddings_cascade first_answer]

Both sides use MiniLM. `first_answer` runs the Python that LIGHT_PYTHON names, such as a light install's,
or else this one. To time sentence-transformers' ONNX back end too, set ONNX_PEER_PATH=DIR after this:

    pip install --no-deps --target DIR sentence-transformers==5.7.0 optimum==2.1.0 optimum-onnx==0.1.0 \\
      transformers==4.57.6 tokenizers==0.22.2 huggingface_hub==0.36.2 datasets==3.6.0
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import common
from common import median_seconds

Timer = Callable[[list[str]], float]  # gives the CPU seconds for some texts

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TIMED_ROWS = {"banking77": 1000, "ohsumed": 100}  # short texts, and those that fill the model's 256 tokens


@contextmanager
def onnx_peer(work: Path) -> Iterator[dict[str, Timer]]:
    if not (packages := os.environ.get("ONNX_PEER_PATH")):
        yield {}
        return
    words = [sys.executable, Path(__file__).with_name("onnx_peer.py"), MINILM, work / "onnx-peer"]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=os.environ | {"PYTHONPATH": packages}, **pipes) as peer:

        def seconds(texts: list[str]) -> float:
            print(json.dumps(texts), file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield {"sentence_transformers_onnx_int8": seconds}


def timed(call: Callable[[list[str]], object]) -> Timer:
    return lambda texts: median_seconds(partial(call, texts), repeats=1, rounds=1)[0]


def stage_speed(data: Path, work: Path) -> dict[str, Any]:
    from linear_accuracy import read
    from sentence_transformers import SentenceTransformer

    from lengthwise import Classifier

    peer, figures = timed(SentenceTransformer(MINILM, device="cpu").encode), {}
    with onnx_peer(work) as other_peers:
        for corpus, count in TIMED_ROWS.items():
            train, test = read(data, corpus)
            model = Classifier(stages="embeddings", quiet=True).fit(train["text"][:200], train["label"][:200])
            timers = {"lengthwise": timed(model.predict), "sentence_transformers": peer} | other_peers
            rounds = [[timer(test["text"][:count].tolist()) for timer in timers.values()] for _ in range(3)]
            seconds = list(map(median, zip(*rounds, strict=True)))
            rates = {name: round(count / each, 1) for name, each in zip(timers, seconds, strict=True)}
            figures[corpus] = {"rows_a_second": rates, "times_as_fast": round(seconds[1] / seconds[0], 2)}
    return figures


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
        "What is the weather today?",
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
