"""`lengthwise serve` under a bounded load on loopback: latency, throughput, errors and memory."""

import asyncio
import socket
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice

import aiohttp
from common import arguments, command, one_core_rate, proportional_bytes, save, texts_of

WARM_UP = (32, 64, 300)
# Texts a request, clients, requests.
LOADS = [(1, 1, 1000), (1, 8, 3000), (1, 64, 6000), (32, 1, 300), (32, 8, 400), (32, 64, 400)]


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


async def loads(port: int, server: subprocess.Popen, texts: Iterator[str]) -> list[dict]:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        while server.poll() is None:
            with suppress(aiohttp.ClientError):
                if (await session.get("/health")).status == 200:
                    break
            await asyncio.sleep(1)
        found = []
        for shape in [WARM_UP, *LOADS]:
            found.append(
                await load(session, texts, *shape) | {"pss_gb": proportional_bytes(server.pid) / 1e9}
            )
            print(found[-1], flush=True)
        return found


def main() -> None:
    path = arguments(__doc__).parse_args().data / "amazon/train.parquet"
    before = one_core_rate(path, 15_000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen(command("serve", "--port", port), stdout=subprocess.DEVNULL) as server:
        try:
            warm_up, *found = asyncio.run(loads(port, server, cycle(texts_of(path))))
        finally:
            server.terminate()
    one_core = statistics.mean([before, one_core_rate(path, 15_000)])  # the machine's speed drifts
    save("serve_load", {"one_core_tokens_per_second": one_core, "warm_up": warm_up, "loads": found})


if __name__ == "__main__":
    main()
