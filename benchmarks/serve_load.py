"""`lengthwise serve` under bounded loads on loopback: throughput, and small requests beside the largest.

The clients run in this process, and share the machine with the server.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import psutil
import requests
from common import BERT_BASE, CHECKOUT, arguments, command, environment_for, row_slice, save, texts_of

from lengthwise.classification.spec import ClassifierSpec
from lengthwise.serve import settings as limits

ROUNDS = 5
JSON = {"Content-Type": "application/json"}
ONE_LINE = json.dumps({"inputs": ["The cable is a little short, but it charges quickly."]})


@dataclass
class Server:
    process: subprocess.Popen
    url: str

    def load(
        self, route: str, bodies: Sequence[str], clients: int, seconds: float, beside: Sequence[str] = ()
    ) -> dict:
        """Each client sends the bodies in turn. Each body `beside` has a client that keeps sending it."""
        before = self._processor_seconds()
        found = asyncio.run(self._load(f"/v1/{route}", cycle(bodies), clients, seconds, beside))
        spent = self._processor_seconds() - before
        answered = sum(found["statuses"].values())
        found["cpu_ms_a_request"] = {name: 1000 * each / answered for name, each in spent.most_common(4)}
        found["cores_used"] = spent.total() / found["seconds"]
        found["machine_load"] = os.getloadavg()[0]
        print(route, found, flush=True)
        return found

    async def _load(
        self, route: str, bodies: Iterator[str], clients: int, seconds: float, beside: Sequence[str]
    ):
        waits, statuses, large_statuses = [], Counter(), Counter()

        async def post(body: str, counts: Counter) -> None:
            async with session.post(route, data=body, headers=JSON) as response:
                await response.read()
            counts[response.status] += 1

        async def client() -> None:
            while (sent := time.perf_counter()) < started + seconds:
                await post(next(bodies), statuses)
                waits.append(time.perf_counter() - sent)

        async def large_client(body: str) -> None:
            while True:
                await post(body, large_statuses)

        async with aiohttp.ClientSession(self.url) as session:
            large = [asyncio.create_task(large_client(body)) for body in beside]
            await asyncio.sleep(0.5 if beside else 0)
            started = time.perf_counter()
            await asyncio.gather(*(client() for _ in range(clients)))
            took = time.perf_counter() - started
            for task in large:
                task.cancel()
        assert statuses.keys() | large_statuses.keys() == {200}, (statuses, large_statuses)
        percentiles = statistics.quantiles(waits, n=100, method="inclusive")
        return {
            "clients": clients,
            "seconds": took,
            "statuses": statuses,
            "large_clients": len(beside),
            "large_requests_answered": large_statuses.total(),
            "requests_per_second": len(waits) / took,
            **{f"p{share}_ms": 1000 * percentiles[share - 1] for share in (50, 95)},
        }

    def _processor_seconds(self) -> Counter:
        """By the name of each of the server's processes, and of this one."""
        found = Counter({"clients": time.process_time()})
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found[Path(process.cmdline()[0]).stem.strip()] += sum(process.cpu_times()[:2])
        return found


@contextmanager
def served(checkout: Path, classifier: Path, method: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    words = command("serve", "--port", port, "--classifier", classifier, "--methods", method, "--quiet")
    # Ray's workers import from the working directory first.
    place = {"cwd": checkout, "env": environment_for(checkout)}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, **place) as process:
        try:
            server = Server(process, f"http://127.0.0.1:{port}")
            while not _is_ready(server):
                assert process.poll() is None, "The server did not start."
                time.sleep(0.5)
            yield server
        finally:
            process.terminate()


def _is_ready(server: Server) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(f"{server.url}/health").ok
    return False


def bodies_of(texts: list[str], size: int) -> list[str]:
    return [json.dumps({"inputs": texts[start : start + size]}) for start in range(0, len(texts), size)]


def long_texts(texts: list[str], rows: int, characters: int) -> list[str]:
    endless = cycle(texts)
    return [" ".join(islice(endless, characters // 20))[:characters] for _ in range(rows)]


def fullest_body(texts: list[str], **options: object) -> str:
    """The longest texts, as many as a body holds."""
    rows = limits.MAX_BODY_BYTES // limits.MAX_TEXT_CHARACTERS
    return json.dumps({"inputs": long_texts(texts, rows, limits.MAX_TEXT_CHARACTERS), **options})


def hardest_body(texts: list[str], model: Path) -> str:
    """Pairs to explain, as many as the limit on work allows."""
    rows = min(
        limits.MAX_TEXTS,
        int(limits.MAX_CLASSIFIED_TOKENS / ClassifierSpec.load(str(model)).work(2400, True)),
    )
    sides = long_texts(texts, 2 * rows, 1200)
    return json.dumps({"inputs": sides[:rows], "pairs": sides[rows:], "explain": True})


def with_linear_model(rows: Path, texts: list[str], work: Path, other: Path | None) -> dict:
    checkouts = {"now": CHECKOUT} | ({"other": other.resolve()} if other else {})
    singles = bodies_of(texts, 1)
    with ExitStack() as stack:
        servers = {}
        for name, checkout in checkouts.items():
            training = command("train", rows, "-o", work / name, "--linear", "--quiet")
            subprocess.run(training, check=True, stdout=subprocess.DEVNULL, env=environment_for(checkout))
            servers[name] = stack.enter_context(served(checkout, work / name, "attention"))
            servers[name].load("classify", singles, 64, 1)
        # Short turns, since a machine's speed drifts.
        rounds = [
            {name: server.load("classify", singles, 64, 2) for name, server in servers.items()}
            for _ in range(ROUNDS)
        ]
        server = servers["now"]
        server.load("shorten", bodies_of(texts, 32), 2, 2)
        found = {
            "linear_rounds": rounds,
            "linear_requests_per_second": statistics.median(
                each["now"]["requests_per_second"] for each in rounds
            ),
            "linear_one_client": server.load("classify", singles, 1, 1),
            "linear_beside_large": server.load(
                "classify", [ONE_LINE], 1, 4, [fullest_body(texts, explain=True)] * 8
            ),
            "shorten_one_client": server.load("shorten", singles, 1, 2),
            "shorten_64_clients": server.load("shorten", singles, 64, 3),
            "shorten_32_texts": server.load("shorten", bodies_of(texts, 32), 8, 3),
            "shorten_beside_large": server.load(
                "shorten", [ONE_LINE], 1, 4, [fullest_body(texts, scores=True)] * 8
            ),
        }
    if other:
        ratios = [
            each["now"]["requests_per_second"] / each["other"]["requests_per_second"] for each in rounds
        ]
        found["linear_times_other"] = statistics.median(ratios)
    return found


def with_transformer(texts: list[str], model: Path) -> dict:
    """Its head is untrained, which makes no difference to its speed."""
    import transformers

    transformers.AutoModelForSequenceClassification.from_pretrained(BERT_BASE).save_pretrained(model)
    transformers.AutoTokenizer.from_pretrained(BERT_BASE).save_pretrained(model)
    with served(CHECKOUT, model, "head") as server:
        return {
            "transformer_one_client": server.load("classify", [ONE_LINE], 1, 3),
            "transformer_beside_large": server.load(
                "classify", [ONE_LINE], 1, 12, [hardest_body(texts, model)]
            ),
        }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--against", type=Path, help="another checkout, whose linear model is served in turns"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = row_slice(given.data / "amazon/train.parquet", 0, 3200, work := Path(folder))
        texts = texts_of(given.data / "amazon/test.parquet")[:3200]
        found = with_linear_model(rows, texts, work, given.against)
        save("serve_load", found | with_transformer(texts, work / "transformer"))


if __name__ == "__main__":
    main()
