"""A step's networks in a pool of GPU actors, which a pool of CPU actors calls with token ids alone.

A lazy dataset may run late, often or never, so its author can't start or end this pool. The first caller
starts it, every caller keeps it alive, and it frees its GPUs by itself when they have all gone.
"""

import random
import threading
import time
import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import ray

from lengthwise.actors import Step, Transform
from lengthwise.engines.gpu_sharing import SharedDevice
from lengthwise.engines.ray.errors import RETRIES, plain_errors
from lengthwise.engines.ray.workers import assigned_device, limit_threads
from lengthwise.networks.inputs import Sequences

_HEARTBEAT_SECONDS, _ABANDONED_HEARTBEATS = 1.0, 5


@dataclass(frozen=True)
class NetworkPool:
    name: str
    step: Step
    actors: int
    gpus: float  # of each actor
    callers: int

    def join(self) -> list[Any]:
        """Return the actors, and start any that isn't there."""
        # They reserve no CPU, since their callers may hold all but the one that reading needs.
        remote = ray.remote(num_cpus=0, num_gpus=self.gpus, max_concurrency=self.callers + 1)(NetworkActor)
        shared = {"namespace": "lengthwise", "lifetime": "detached", "get_if_exists": True}
        return [
            remote.options(name=f"{self.name}-{number}", **shared).remote(self)
            for number in range(self.actors)
        ]


def served_by_gpus(step: Step, actors: int, gpus: float, callers: int) -> Step:
    """Return the CPU part of a step, for `callers` CPU actors that send its network calls to GPU actors."""
    return Step(partial(_build, NetworkPool(f"networks-{uuid.uuid4().hex}", step, actors, gpus, callers)))


def _build(pool: NetworkPool) -> Transform:
    client = NetworkClient(pool)
    return pool.step.with_networks({name: partial(client.call, name) for name in pool.step.networks}).built()


class NetworkActor:
    def __init__(self, pool: NetworkPool) -> None:
        limit_threads(1)
        device = SharedDevice(assigned_device(), callers=-(-pool.callers // pool.actors))
        self.forwards = device.forwards(pool.step)
        self.missed_heartbeats = 0
        handle = ray.get_runtime_context().current_actor
        threading.Thread(target=self._end_when_abandoned, args=(handle,), daemon=True).start()

    def call(self, name: str, sequences: Sequences) -> np.ndarray:
        return self.forwards[name](sequences)

    def heartbeat(self) -> None:
        self.missed_heartbeats = 0

    def _end_when_abandoned(self, handle: Any) -> None:
        # Heartbeats are counted, not timed, since an import can block this whole process for seconds.
        while self.missed_heartbeats < _ABANDONED_HEARTBEATS:
            self.missed_heartbeats += 1
            time.sleep(_HEARTBEAT_SECONDS)
        ray.kill(handle)


class NetworkClient:
    """Calls the GPU pool from a CPU actor.

    It connects at its first call, so no GPU is reserved unless a row reaches a network.
    """

    def __init__(self, pool: NetworkPool) -> None:
        self.pool = pool
        self.actors: dict[ray.ObjectRef, Any] = {}  # each under its answer to the first heartbeat
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def call(self, name: str, sequences: Sequences) -> np.ndarray:
        with plain_errors():
            for _ in range(RETRIES):
                try:
                    return self._call_once(name, sequences)
                except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
                    self.actors = {}
                    time.sleep(_HEARTBEAT_SECONDS)  # Ray frees a dead actor's name a little later
            return self._call_once(name, sequences)

    def _call_once(self, name: str, sequences: Sequences) -> np.ndarray:
        if not self.actors:
            self.actors = {actor.heartbeat.remote(): actor for actor in self.pool.join()}
        ray.wait(list(self.actors))
        return ray.get(random.choice(self._started()).call.remote(name, sequences))

    def _started(self) -> list[Any]:
        """Return the actors that have started.

        One that is still waiting for a GPU, as after a node is lost, gets no calls.
        """
        actors = self.actors
        answered = ray.wait(list(actors), num_returns=len(actors), timeout=0)[0] if actors else []
        return [actors[answer] for answer in answered]

    def _keep_alive(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            for actor in self._started():
                actor.heartbeat.remote()
