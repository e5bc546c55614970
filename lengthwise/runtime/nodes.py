"""Asking every node of the cluster."""

from collections.abc import Sequence
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import is_uri

_WAIT_SECONDS = 60


def require_visible(paths: Sequence[Path]) -> None:
    """Refuse paths that another working node lacks, before any model is loaded there."""
    names, own = [str(path) for path in paths if not is_uri(path)], ray.get_runtime_context().get_node_id()
    others = [n for n in ray.nodes() if n["Alive"] and n["NodeID"] != own and n["Resources"].get("CPU")]
    if not names or not others:
        return
    missing = ray.remote(num_cpus=0)(lambda: [name for name in names if not Path(name).exists()])
    asked = {
        missing.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], True)
        ).remote(): node
        for node in others
    }
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_WAIT_SECONDS)[0]:
        if lacking := ray.get(answer):
            raise UsageError(
                f"The node {asked[answer]['NodeManagerHostname']} can't see {lacking[0]}. Use a disk that "
                "every node mounts at the same path, or a URI such as s3://bucket/name."
            )
