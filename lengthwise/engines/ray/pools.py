"""Sizing actor pools from the cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from lengthwise.actors import Step
from lengthwise.core.errors import UsageError
from lengthwise.core.options import Running
from lengthwise.engines.ray.start import has_detected_its_gpus

_ACTOR_BYTES = 1.2 * 2**30
_HELPERS_PER_GPU = 8  # tokenising actors that keep one GPU fed


@dataclass(frozen=True)
class Cluster:
    cpus: float
    gpus: float
    nodes: int
    memory: float
    reachable: dict[str, float] = field(default_factory=dict)  # the most that an autoscaler would give

    @classmethod
    def current(cls) -> Self:
        import ray
        from ray._private.state import state

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cpus, gpus, memory = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU", "memory"))
        if gpus and has_detected_its_gpus():  # it counts Apple Silicon, and cards that this torch can't use
            from lengthwise.methods.devices import usable_gpus

            gpus = min(gpus, usable_gpus())
        working = max(1, sum(node.get("CPU", 0) > 0 for node in nodes))
        return cls(cpus, gpus, working, memory, state.get_max_resources_from_cluster_config() or {})

    @property
    def most_cpus(self) -> float:
        return max(self.cpus, self.reachable.get("CPU", 0))

    @property
    def most_gpus(self) -> float:
        return max(self.gpus, self.reachable.get("GPU", 0))

    @property
    def is_one_machine(self) -> bool:
        return self.nodes == 1 and (self.most_cpus, self.most_gpus) == (self.cpus, self.gpus)

    def cpu_claim(self, actors: int) -> float:
        """The logical CPUs that each of a job's actors may reserve.

        Ray Data's read tasks need one whole free CPU, and wait for ever without it. Leaving one for
        each node makes sure that some node has it. The actors still use a real core each.
        """
        return min(1.0, max(0.0, math.floor(100 * (self.cpus - self.nodes) / actors) / 100))


@dataclass(frozen=True)
class Pool:
    actors: int
    cpus: float
    gpus: float
    threads: int


@dataclass(frozen=True)
class Pools:
    model: Pool
    helpers: Pool | None = None  # the size of each CPU pool before and after a GPU pool


def size_pools(
    cluster: Cluster,
    resources: Running,
    *,
    wants_gpu: bool,
    most: int | None = None,
    helper_pools: int = 0,
    one_a_node: bool = False,
) -> Pools:
    """`most` is how many actors there is work for. `one_a_node` gives a CPU node's cores to one actor."""
    gpus = resources.gpus_per_worker
    if gpus is None:
        gpus = 1.0 if cluster.most_gpus else 0.0
    gpus = gpus if wants_gpu else 0.0
    cores = max(1, int(cluster.cpus))
    if gpus:
        sharing = math.floor(1 / gpus + 1e-9)
        if (resources.workers or 1) > int(cluster.most_gpus) * sharing:
            raise UsageError(
                f"{resources.workers or 1} workers with {gpus:g} GPU each don't fit: the cluster can have "
                f"{cluster.most_gpus:g} GPUs. Lower --workers or --gpus-per-worker, which can be 0."
            )
        fitting = max(1, int(cluster.gpus)) * sharing  # an autoscaler adds nodes for what is asked beyond
    else:
        fitting = max(
            1, min(cores, int(cluster.memory // _ACTOR_BYTES), cluster.nodes if one_a_node else cores)
        )
    actors = max(1, min(resources.workers or fitting, math.inf if most is None else most))
    helpers = min(max(1, (cores - actors) // 2), _HELPERS_PER_GPU * actors) if gpus and helper_pools else 0
    total = int(actors + helper_pools * helpers)
    claim = cluster.cpu_claim(total)
    threads = max(1, cores // max(total, cluster.nodes))
    return Pools(
        Pool(int(actors), claim, gpus, threads), Pool(int(helpers), claim, 0, 1) if helpers else None
    )


def place(steps: Sequence[Step], resources: Running, most: int | None) -> list[tuple[Sequence[Step], Pool]]:
    """One pool for all steps on CPUs. With GPUs, the steps before and after the models get CPU pools."""
    with_model = [number for number, step in enumerate(steps) if step.runs_model]
    first, last = (with_model[0], with_model[-1] + 1) if with_model else (0, len(steps))
    before, middle, after = steps[:first], steps[first:last], steps[last:]
    helpers = bool(before) + bool(after)
    pools = size_pools(
        Cluster.current(), resources, wants_gpu=bool(with_model), most=most, helper_pools=helpers
    )
    if pools.helpers is None:
        return [(steps, pools.model)]
    groups = [(before, pools.helpers), (middle, pools.model), (after, pools.helpers)]
    return [(group, pool) for group, pool in groups if group]
