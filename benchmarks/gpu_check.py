"""Run the commands on a GPU, from file to file on both engines, and compare with the CPU and the plain way.

The models have random weights and the rows are made up, so it needs no download and no data. It fails if a
result differs from the CPU's.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import count, takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import plain_ways
import pyarrow.parquet as pq
import requests
import torch
import transformers
from random_models import RandomModels, Shape

import lengthwise
from lengthwise.engines.ray.start import disconnect
from lengthwise.networks.devices import usable_gpus

SHAPES = {"base": Shape(768, 12, 30_000, 400), "tiny": Shape(64, 2, 500, 40)}
COMPARED_ROWS, TINY_ROWS, REQUEST_ROWS, CLIENTS = 32, 128, 32, 8
_NOT_FOR_THE_SERVER = ("LENGTHWISE_API_KEY", "RAY_ADDRESS")
TRAINING = {"epochs": 1, "dropout": 0, "learning_rate": 1e-5, "validation_share": 0}


def largest_gap(found: list[float], expected: list[float]) -> float:
    return float(np.abs(np.subtract(found, expected)).max())


def other_words(found: list[str], expected: list[str]) -> float:
    """Give the share of words that the texts don't have in common."""
    pairs = zip(found, expected, strict=True)
    return 1 - float(np.mean([SequenceMatcher(None, a.split(), b.split(), False).ratio() for a, b in pairs]))


def partings(found: list[str], expected: list[str]) -> float:
    """Give the share of words at which written texts part, since all that follows differs too."""
    pairs = list(zip(found, expected, strict=True))
    agreed = sum(sum(takewhile(bool, map(eq, first.split(), second.split()))) for first, second in pairs)
    parted = sum(first != second for first, second in pairs)
    return parted / (agreed + parted)


@dataclass(frozen=True)
class Check:
    name: str
    command: Callable[..., Any]
    options: dict[str, Any]
    rows: int  # at the base size
    plain: Callable[[str, str], plain_ways.Work]
    plain_model: str
    plain_rows: int
    column: str  # of the output, which is compared
    difference: Callable[[Any, Any], float] = largest_gap
    allowed: float = 0.02


def checks(models: RandomModels) -> list[Check]:
    encoder, classifier = {"model": models.encoder}, {"model": models.classifier}
    lengths = dict.fromkeys(("min_new_tokens", "max_new_tokens"), plain_ways.NEW_TOKENS)
    sampling = {"model": models.generator, "top_k": 2, **lengths}  # random weights rank all words alike
    scoring = plain_ways.scoring, models.encoder, 4096
    filling = plain_ways.filling, models.encoder, 128
    training = plain_ways.training, models.classifier, 2048
    classifying = plain_ways.classifying, models.classifier, 4096
    generating = plain_ways.generating, models.generator, 256
    mlm = encoder | {"method": "mlm", "replace": True}
    return [
        Check("shorten", lengthwise.shorten, encoder, 100_000, *scoring, "short_text", other_words, 0.01),
        Check("rebalance", lengthwise.rebalance, mlm, 4096, *filling, "text", other_words, 0.05),
        Check("train", lengthwise.train, encoder | TRAINING, 8192, *training, "loss", allowed=0.1),
        Check("predict", lengthwise.predict, classifier, 30_000, *classifying, "score"),
        Check("cascade", lengthwise.predict, {"model": models.cascade}, 100_000, *classifying, "score"),
        Check("generate", lengthwise.generate, sampling, 4096, *generating, "generated_text", partings, 0.3),
    ]


@dataclass
class Timing:
    """A stretch of work, with the card's utilisation at moments within it."""

    started: float = field(default_factory=time.perf_counter)
    ended: float = 0.0
    samples: list[tuple[float, float]] = field(default_factory=list)

    def figures(self, rows: int, tokens: int) -> dict[str, float | None]:
        """Rates count from the last moment before the card's first work, which leaves out loading."""
        first = next((at for at, (_, busy) in enumerate(self.samples) if busy), 0)
        working = self.ended - (self.samples[first - 1][0] if first else self.started)
        return {
            "seconds": self.ended - self.started,
            "rows_per_second": rows / working,
            "tokens_per_second": tokens / working,
            "busy": float(np.mean([busy for _, busy in self.samples[first:]])) if self.samples else None,
        }


def card_utilisation() -> float:
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    shares = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return max((int(share) / 100 for share in shares if share.isdecimal()), default=0.0)


@contextmanager
def timed(watches_card: bool) -> Iterator[Timing]:
    if watches_card:
        time.sleep(1)  # the card reports its last second
    timing, over = Timing(), threading.Event()

    def watch() -> None:
        while watches_card and not over.wait(0.1):
            timing.samples.append((time.perf_counter(), card_utilisation()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield timing
    finally:
        timing.ended = time.perf_counter()
        over.set()
        watcher.join()
        torch.cuda.empty_cache()  # for the processes that come next


def texts_of(path: Path) -> list[str]:
    return pq.read_table(path)["text"].to_pylist()


def tokens_of(texts: list[str]) -> int:
    return sum(text.count(" ") + 1 for text in texts)


class Trial:
    def __init__(self, folder: Path, device: str, size: str) -> None:
        self.models, self.device, self.is_tiny = RandomModels(folder, SHAPES[size]), device, size == "tiny"
        self.watches_card = device == "cuda" and shutil.which("nvidia-smi") is not None
        self.outputs = (folder / f"output-{number}" for number in count())
        self.results: list[dict[str, Any]] = []
        self.plain_rate = cache(self._plain_rate)

    def rows(self, at_base_size: int) -> Path:
        return self.models.rows(TINY_ROWS if self.is_tiny else at_base_size)

    def run(self, check: Check, rows: Path, engine: str, device: str) -> tuple[list[Any], Timing]:
        """Give the compared column of the command's output."""
        output = next(self.outputs).with_suffix("" if check.name == "train" else ".parquet")
        resources = {"gpus_per_worker": 0} if device == "cpu" else {"workers": 1}
        if self.is_tiny:
            resources["workers"] = 1
        with timed(self.watches_card and device != "cpu") as timing:
            check.command(rows, output=output, engine=engine, quiet=True, **resources, **check.options)
        if check.name == "train":
            history = json.loads((output / "lengthwise.json").read_text())["history"]
            return [loss for _, loss in history["losses"]], timing
        return pq.read_table(output)[check.column].to_pylist(), timing

    def on_first_rows(self, check: Check, device: str) -> list[Any]:
        if check.name == "train":
            check = replace(check, options=check.options | {"batch_size": COMPARED_ROWS // 4})
        return self.run(check, self.models.rows(COMPARED_ROWS), "local", device)[0]

    def on_both_engines(self, check: Check) -> None:
        rows, expected = self.rows(check.rows), self.on_first_rows(check, "cpu")
        texts = texts_of(rows)
        tokens = len(texts) * plain_ways.NEW_TOKENS if check.name == "generate" else tokens_of(texts)
        found = {engine: self.run(check, rows, engine, self.device) for engine in ("local", "ray")}
        if check.name == "shorten" and self.device != "cpu":
            found["ray, no GPU"] = self.run(check, rows, "ray", "cpu")
        for engine, (answers, timing) in found.items():
            if check.name != "train":
                differs = check.difference(answers[: len(expected)], expected)
            elif engine == "local":  # a CPU can't repeat the whole training, so both do a short one
                differs = check.difference(self.on_first_rows(check, self.device), expected)
            else:
                differs = check.difference(answers, found["local"][0])
            self.note(check, engine, timing.figures(len(texts), tokens), differs)

    def served(self, check: Check) -> None:
        """Send the rows to the server, from several clients at once."""
        texts, expected = texts_of(self.rows(check.rows // 8)), self.on_first_rows(check, "cpu")
        bodies = [{"inputs": texts[at : at + REQUEST_ROWS]} for at in range(0, len(texts), REQUEST_ROWS)]
        with server(self.models, self.device) as url, ThreadPoolExecutor(CLIENTS) as clients:

            def scores(body: dict[str, Any]) -> list[float]:
                answer = requests.post(f"{url}/v1/classify", json=body, timeout=120)
                answer.raise_for_status()
                return [result["score"] for result in answer.json()["results"]]

            differs = check.difference(scores({"inputs": texts[:COMPARED_ROWS]}), expected)
            with timed(self.watches_card) as timing:
                list(clients.map(scores, bodies))
        self.note(replace(check, name="serve"), "ray", timing.figures(len(texts), tokens_of(texts)), differs)

    def _plain_rate(self, load: Callable[[str, str], plain_ways.Work], model: str, rows: int) -> float:
        work, texts = load(model, self.device), texts_of(self.rows(rows))
        work(texts[: plain_ways.BATCH_ROWS])
        with timed(watches_card=False) as timing:
            work(texts)
        return len(texts) / (timing.ended - timing.started)

    def note(self, check: Check, engine: str, figures: dict[str, Any], differs: float) -> None:
        ratio = figures["rows_per_second"] / self.plain_rate(check.plain, check.plain_model, check.plain_rows)
        passed = differs <= check.allowed
        verdict = {"difference": differs, "allowed": check.allowed, "passed": passed, "times_plain": ratio}
        self.results.append({"check": check.name, "engine": engine} | figures | verdict)
        busy = "" if figures["busy"] is None else f"{figures['busy']:.0%}"
        rates = "{seconds:8.1f}{rows_per_second:10,.0f}{tokens_per_second:12,.0f}".format(**figures)
        line = f"{check.name:11}{engine:12}{rates}{busy:>6}{differs:10.1e}{ratio:9.2f}"
        print(line, " ok" if passed else f" FAILED: {check.allowed:g} is allowed", flush=True)


@contextmanager
def server(models: RandomModels, device: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    words = ["serve", "--classifier", models.classifier, "--model", models.encoder, "--methods", "head"]
    words += ["--port", str(port), "--gpus-per-worker", "0" if device == "cpu" else "0.5"]
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_THE_SERVER}
    command = [sys.executable, "-m", "lengthwise", *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            while not is_healthy(url):
                if process.poll() is not None:
                    sys.exit("The server ended before it was ready. Its own message is above.")
                time.sleep(0.5)
            yield url
        finally:
            process.terminate()


def is_healthy(url: str) -> bool:
    with suppress(requests.ConnectionError, requests.Timeout):
        return requests.get(f"{url}/health", timeout=10).ok
    return False


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--size", choices=SHAPES, default="base", help="base is BERT base's and GPT-2's")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    given = parser.parse_args(arguments)
    if given.device == "cuda" and not usable_gpus():
        parser.error("This torch finds no GPU that it can use. Try --device cpu --size tiny.")
    warnings.simplefilter("ignore")  # of made-up rows, and of their length bias
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    name = torch.cuda.get_device_name() if given.device == "cuda" else "CPU"
    print(f"{name}, with torch {torch.__version__}")
    heads = f"{'seconds':>8}{'rows/s':>10}{'tokens/s':>12}{'busy':>6}{'differs':>10}{'× plain':>9}"
    print(f"{'check':11}{'engine':12}{heads}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), given.device, given.size)
        by_name = {check.name: check for check in checks(trial.models)}
        trial.served(by_name["predict"])
        lengthwise.connect("local")
        try:
            for check in by_name.values():
                trial.on_both_engines(check)
        finally:
            disconnect()
    if given.json:
        facts = {"device": name, "size": given.size, "torch": torch.__version__}
        given.json.write_text(json.dumps(facts | {"checks": trial.results}, indent=2) + "\n")
    return int(not all(result["passed"] for result in trial.results))


if __name__ == "__main__":
    sys.exit(main())
