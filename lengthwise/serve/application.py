"""Building the Serve application: the ingress, and a deployment for each model."""

from collections.abc import Mapping
from typing import Any

from ray import serve

from lengthwise.serve import settings as limits
from lengthwise.serve.errors import RETRY_SECONDS
from lengthwise.serve.ingress import Ingress
from lengthwise.serve.offer import Offer
from lengthwise.serve.replica import Replica

INGRESS = "api"

# A CPU shortens one text at a time, so larger batches gain nothing. All clients would wait for the whole
# batch, and the replica would then sit idle until their next requests.
_CPU_SHORTEN_REQUESTS = 4
_COMMON_OPTIONS = {
    "logging_config": {"enable_access_log": False},  # a query string is the user's text too
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": limits.DRAIN_SECONDS,
}
# Our handlers never block the event loop, so Serve's extra threads would only add overhead.
_ONE_LOOP = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}


def application(
    offer: Offer, changes: Mapping[str, dict[str, Any]], address: tuple[str, int] | None = None
) -> Any:
    """Bind the deployments into a Serve application.

    `changes` overrides Serve's options, by deployment name. With an `address`, the ingress listens there
    itself instead of behind Serve's proxy.
    """
    handles = {}
    for name in offer.deployments:
        options: dict[str, Any] = {
            "ray_actor_options": {"num_cpus": 0.25},
            # Leave room for small requests, however many large ones are running.
            "max_ongoing_requests": limits.MAX_LARGE_REQUESTS + limits.BATCH_REQUESTS,
            "max_queued_requests": limits.MAX_QUEUED[name],
            "max_constructor_retry_count": 2,
            "name": name,
        } | changes.get(name, {})
        if name == "shorten" and not options["ray_actor_options"].get("num_gpus"):
            options.setdefault("user_config", {"max_batch_size": _CPU_SHORTEN_REQUESTS})
        handles[name] = _deployment(Replica, options).bind(offer.services[name].load)
    options = {
        "name": INGRESS,
        "ray_actor_options": {"num_cpus": 0},
        # Higher than our own limit, so that clients get our error format and not Serve's.
        "max_ongoing_requests": 2 * limits.MAX_OPEN_REQUESTS,
        "max_queued_requests": limits.MAX_OPEN_REQUESTS,
        "max_constructor_retry_count": 2,
        "backpressure_config": {"status_code": 429, "retry_after_s": RETRY_SECONDS},
    } | changes.get(INGRESS, {})
    return _deployment(Ingress, options).bind(handles, offer.services, offer.info, offer.access, address)


def _deployment(deployment_class: type, options: dict[str, Any]) -> Any:
    actor = options["ray_actor_options"]
    environment = actor.get("runtime_env", {})
    environment = environment | {"env_vars": _ONE_LOOP | environment.get("env_vars", {})}
    return serve.deployment(
        deployment_class,
        **_COMMON_OPTIONS | options | {"ray_actor_options": actor | {"runtime_env": environment}},
    )
