"""Sizing actor pools from the cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from lengthwise.actors import Step
from lengthwise.core.errors import UsageError
from lengthwise.core.options import EngineOptions
from lengthwise.engines.ray.start import has_detected_its_gpus

_ACTOR_BYTES = 1.2 * 2**30
_MAX_HELPERS_PER_GPU = 16
# A core tokenises about 5 million tokens a second and cuts 2 million, so the work after a GPU needs more.
_WORK_BEFORE, _WORK_AFTER = 1 / 5, 1 / 2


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
            from lengthwise.networks.devices import usable_gpus

            gpus = min(gpus, usable_gpus())
        working = max(1, sum(node.get("CPU", 0) > 0 for node in nodes))
        return cls(cpus, gpus, working, memory, state.get_max_resources_from_cluster_config() or {})

    @property
    def max_cpus(self) -> float:
        return max(self.cpus, self.reachable.get("CPU", 0))

    @property
    def max_gpus(self) -> float:
        return max(self.gpus, self.reachable.get("GPU", 0))

    @property
    def is_one_machine(self) -> bool:
        return self.nodes == 1 and (self.max_cpus, self.max_gpus) == (self.cpus, self.gpus)

    def cpu_claim(self, actors: int) -> float:
        """Return the logical CPUs that each of a job's actors may reserve.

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
    helpers: tuple[Pool, ...] = ()  # the CPU pools that work beside a GPU pool


def gpus_per_worker(cluster: Cluster, resources: EngineOptions) -> float:
    if resources.gpus_per_worker is not None:
        return resources.gpus_per_worker
    return 1.0 if cluster.max_gpus else 0.0


def size_pools(
    cluster: Cluster,
    resources: EngineOptions,
    *,
    wants_gpu: bool,
    most: int | None = None,
    helper_work: Sequence[float] = (),
    one_a_node: bool = False,
) -> Pools:
    """Decide how many actors each pool has, and their CPUs, GPUs and threads.

    `most` is the number of actors that there is work for. `one_a_node` gives all of a CPU node's cores to one
    actor.

    The cores beside a GPU pool are shared among CPU pools in proportion to their `helper_work`.
    """
    gpus = gpus_per_worker(cluster, resources) if wants_gpu else 0.0
    cores = max(1, int(cluster.cpus))
    room = min(cores, int(cluster.memory // _ACTOR_BYTES))
    if gpus:
        sharing = math.floor(1 / gpus + 1e-9)
        if (resources.workers or 1) > int(cluster.max_gpus) * sharing:
            raise UsageError(
                f"{resources.workers or 1} workers with {gpus:g} GPU each don't fit: the cluster can have "
                f"{cluster.max_gpus:g} GPUs. Lower --workers or --gpus-per-worker, which can be 0."
            )
        fitting = max(1, int(cluster.gpus)) * sharing  # an autoscaler adds nodes for what is asked beyond
    else:
        fitting = min(room, cluster.nodes) if one_a_node else room

    def needed(actors: int) -> int:
        return max(1, actors if most is None else min(actors, most))

    actors = needed(resources.workers or fitting)
    spare = min(room - actors, _MAX_HELPERS_PER_GPU * actors)
    helpers = [needed(round(spare * work / sum(helper_work))) for work in helper_work] if gpus else []
    total = actors + sum(helpers)
    claim = cluster.cpu_claim(total)
    threads = max(1, cores // max(total, cluster.nodes))
    return Pools(Pool(actors, claim, gpus, threads), tuple(Pool(count, claim, 0, 1) for count in helpers))


def assign_pools(
    steps: Sequence[Step], resources: EngineOptions, most: int | None
) -> list[tuple[Sequence[Step], Pool]]:
    """Divide the steps among actor pools, and return (steps, pool) pairs.

    Without GPUs, one pool runs them all.

    With GPUs, the steps before and after those with a model get CPU pools. A step with networks runs in a
    CPU pool too, and calls GPU actors of its own.
    """
    cluster = Cluster.current()
    if not (gpus_per_worker(cluster, resources) and any(step.runs_model for step in steps)):
        return [(steps, size_pools(cluster, resources, wants_gpu=False, most=most).model)]
    from lengthwise.engines.ray.networks import served_by_gpus  # not before: it imports Ray

    with_model = [number for number, step in enumerate(steps) if step.has_model]
    first, last = (with_model[0], with_model[-1] + 1) if with_model else (len(steps), len(steps))
    before, middle, after = steps[:first], steps[first:last], steps[last:]
    helper_work = [work for group, work in ((before, _WORK_BEFORE), (after, _WORK_AFTER)) if group]
    pools = size_pools(cluster, resources, wants_gpu=True, most=most, helper_work=helper_work)
    # Pools that run at once share each GPU, or else one would wait for ever for the other's.
    gpu_pools = bool(middle) + sum(bool(step.networks) for step in (*before, *after))
    on_gpus = replace(pools.model, gpus=pools.model.gpus / gpu_pools)

    def on_cpus(group: Sequence[Step], pool: Pool) -> tuple[Sequence[Step], Pool]:
        sizes = on_gpus.actors, on_gpus.gpus, pool.actors
        return [served_by_gpus(step, *sizes) if step.networks else step for step in group], pool

    assignments = [on_cpus(before, pools.helpers[0])] if before else []
    if middle:
        assignments.append((middle, on_gpus))
    if after:
        assignments.append(on_cpus(after, pools.helpers[-1]))
    return assignments
