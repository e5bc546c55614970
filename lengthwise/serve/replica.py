"""A replica of one model. Small requests and slices of large ones each have a queue and a thread.

One long text can keep a network busy for many seconds, so taking turns on one thread would not be enough.
"""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import ray
from ray import serve
from ray.serve._private import replica as serve_replica

from lengthwise.engines.ray.workers import assigned_device, limit_threads, loading_for_good
from lengthwise.serve.answering import Answer, Model, answers
from lengthwise.serve.settings import BATCH_REQUESTS


def bind_to_node_address() -> None:
    """Make Serve's gRPC port listen only on this node's address.

    After a replica's constructor returns, Serve opens that port on every interface, and has no option to
    change it. Other replicas only call it at the node's address, which is loopback on the embedded Ray.
    """
    from ray._common.tls_utils import add_port_to_grpc_server

    host = ray.util.get_node_ip_address()
    address = f"[{host}]:0" if ":" in host else f"{host}:0"
    serve_replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)


class Replica:
    def __init__(self, load: Callable[[str | None], Model]) -> None:
        bind_to_node_address()
        limit_threads(max(1, math.floor(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))))
        with loading_for_good():
            self.model = load(assigned_device())
        self.threads = ThreadPoolExecutor(2)

    async def reconfigure(self, config: dict[str, Any]) -> None:
        for queue in (self.answer_small, self.answer_large):
            queue.set_max_batch_size(config.get("max_batch_size", BATCH_REQUESTS))
            queue.set_batch_wait_timeout_s(config.get("batch_wait_timeout_s", 0))

    # No wait: a lone request goes at once, and batches form from those that arrive during the last one.
    # The size counts calls, since with `batch_size_fn` Serve requeues a call that doesn't fit at the back.
    @serve.batch(max_batch_size=BATCH_REQUESTS, batch_wait_timeout_s=0)
    async def answer_small(self, calls: list[list[Any]]) -> list[list[Answer]]:
        """Answer a batch of calls. Each holds one request, or a few that the ingress has batched."""
        return await self._answer(calls)

    @serve.batch(max_batch_size=BATCH_REQUESTS, batch_wait_timeout_s=0)
    async def answer_large(self, calls: list[list[Any]]) -> list[list[Answer]]:
        return await self._answer(calls)

    async def _answer(self, calls: list[list[Any]]) -> list[list[Answer]]:
        loop = asyncio.get_running_loop()
        results = iter(await loop.run_in_executor(self.threads, answers, self.model, list(chain(*calls))))
        return [list(islice(results, len(call))) for call in calls]
