"""`lengthwise serve` under a bounded load on loopback: latency, throughput, errors and memory."""

import asyncio
import socket
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import psutil
from common import (
    CHECKOUT,
    arguments,
    command,
    environment_for,
    one_core_rate,
    proportional_bytes,
    released,
    save,
    texts_of,
)

# Texts a request, clients, requests.
WARM_UP, BUSIEST = (1, 64, 300), (1, 64, 800)
LOADS = [(1, 1, 300), (1, 8, 800), (32, 1, 150), (32, 8, 200), (32, 64, 300)]
ROUNDS = 5


async def load(
    session: aiohttp.ClientSession, texts: Iterator[str], size: int, clients: int, requests: int
) -> dict:
    waiting, seconds, statuses, tokens = iter(range(requests)), [], Counter(), 0

    async def client() -> None:
        nonlocal tokens
        for _ in waiting:
            sent = time.perf_counter()
            async with session.post("/v1/shorten", json={"inputs": list(islice(texts, size))}) as response:
                answer = await response.json()
            seconds.append(time.perf_counter() - sent)
            statuses[response.status] += 1
            tokens += sum(result["tokens_in"] for result in answer.get("results", []))

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    took, percentiles = time.perf_counter() - started, statistics.quantiles(seconds, n=100)
    return {
        "texts": size,
        "clients": clients,
        "statuses": statuses,
        "requests_per_second": requests / took,
        "tokens_per_second": tokens / took,
        **{f"p{share}_ms": 1000 * percentiles[share - 1] for share in (50, 95, 99)},
    }


async def measured(port: int, server: subprocess.Popen, texts: Iterator[str], shape: tuple) -> dict:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        while server.poll() is None:
            with suppress(aiohttp.ClientError):
                if (await session.get("/health")).status == 200:
                    break
            await asyncio.sleep(1)
        before, found = processor_seconds(server.pid), await load(session, texts, *shape)
    spent = processor_seconds(server.pid) - before
    each = {name: 1000 * seconds / shape[2] for name, seconds in spent.most_common(5)}
    print(found := found | {"pss_gb": proportional_bytes(server.pid) / 1e9, "cpu_ms_a_request": each})
    return found


def processor_seconds(pid: int) -> Counter:
    """By the name of each of the server's processes, and of this one, which plays the clients."""
    found = Counter({"clients": time.process_time()})
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            found[Path(process.cmdline()[0]).stem.strip()] += sum(process.cpu_times()[:2])
    return found


@contextmanager
def served(checkout: Path, texts: list[str]) -> Iterator[Callable[[tuple], dict]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    words, endless = command("serve", "--port", port), cycle(texts)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment_for(checkout)) as server:
        try:
            asyncio.run(measured(port, server, endless, WARM_UP))
            yield lambda shape: asyncio.run(measured(port, server, endless, shape))
        finally:
            server.terminate()


def main() -> None:
    texts = texts_of(path := arguments(__doc__).parse_args().data / "amazon/train.parquet")
    with tempfile.TemporaryDirectory() as folder, served(CHECKOUT, texts) as now:
        with served(released(Path(folder)), texts) as before:  # short turns, as the machine's speed drifts
            rounds = [{"released": before(BUSIEST), "now": now(BUSIEST)} for _ in range(ROUNDS)]
        found = {"rounds": rounds, "loads": [now(shape) for shape in LOADS]}
    ratios = [own["now"]["requests_per_second"] / own["released"]["requests_per_second"] for own in rounds]
    found |= {"times_released": statistics.median(ratios)}
    save("serve_load", found | {"one_core_tokens_per_second": one_core_rate(path, 15_000)})


if __name__ == "__main__":
    main()
