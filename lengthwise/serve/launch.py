"""Starting and ending the server, from options or from a Serve config file."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import ValidationError
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.schema import ServeDeploySchema

from lengthwise.core.columns import listed
from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.engines.ray.pools import Cluster
from lengthwise.serve.application import INGRESS, application
from lengthwise.serve.listening import HOST, PORT, url_of
from lengthwise.serve.offer import Offer
from lengthwise.serve.settings import DRAIN_SECONDS

IMPORT_PATH = "lengthwise.serve:build"

_MODELS = ("shorten", "classify", "generate")
# Serve replaces a proxy that misses three checks of 5 seconds, as one that starts on a busy machine does.
_PATIENT_CONTROLLER = {"runtime_env": {"env_vars": {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60"}}}


@dataclass
class Layout:
    """The server's configuration: a Serve config file, overridden by the command's options."""

    args: dict[str, Any] = field(default_factory=dict)
    deployments: dict[str, dict[str, Any]] = field(default_factory=dict)
    http: dict[str, Any] = field(default_factory=lambda: {"host": HOST, "port": PORT})
    name: str = "lengthwise"

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            config = yaml.safe_load(Path(path).read_text(encoding="utf-8"))
            ServeDeploySchema.model_validate(config)
        except (OSError, yaml.YAMLError, ValidationError) as error:
            raise UsageError(
                f"{path} is not a Serve config file: {' '.join(str(error).split())[:300]}"
            ) from None
        first, *others = config["applications"] or [{}]
        if others or first.get("import_path") != IMPORT_PATH or first.get("runtime_env"):
            raise UsageError(
                f"{path} must hold one application, with the import_path {IMPORT_PATH} and no runtime_env. "
                "Deploy any other file with Ray's `serve deploy`."
            )
        deployments = {each.pop("name"): each for each in first.get("deployments", [])}
        if unknown := deployments.keys() - {*_MODELS, INGRESS}:
            raise UsageError(
                f"{path} names {listed(unknown)}. The deployments are {listed([*_MODELS, INGRESS])}."
            )
        http = cls().http | config.get("http_options", {})
        return cls(first.get("args", {}), deployments, http, first.get("name", cls.name))

    def scale(self, replicas: list[str], gpus: float | None) -> None:
        """Apply --replicas and --gpus-per-worker. Each entry is [NAME=]COUNT or [NAME=]MIN:MAX."""
        for entry in replicas:
            match = re.fullmatch(rf"(?:({'|'.join(_MODELS)})=)?(\d+)(?::(\d+))?", entry)
            min_replicas, max_replicas = (int(match[2]), int(match[3] or match[2])) if match else (0, 0)
            if not match or max_replicas < max(1, min_replicas):
                raise UsageError(f"--replicas takes 2, 1:4 or generate=1:4, not {entry!r}.")
            for name in [match[1]] if match[1] else _MODELS:
                options = self.deployments.setdefault(name, {})
                options.pop("num_replicas", None)
                bounds = {
                    "min_replicas": min_replicas,
                    "initial_replicas": max(1, min_replicas),
                    "max_replicas": max_replicas,
                }
                options["autoscaling_config"] = (
                    {"target_ongoing_requests": 8} | options.get("autoscaling_config", {}) | bounds
                )
        if gpus is not None:
            for name in _MODELS:
                options = self.deployments.setdefault(name, {})
                options.setdefault("ray_actor_options", {"num_cpus": 0.25})["num_gpus"] = gpus

    @property
    def needs_proxy(self) -> bool:
        """Whether a config file sets anything that Serve's proxy would act on."""
        return INGRESS in self.deployments or self.http.keys() != {"host", "port"}

    def check_fits(self, names: list[str], cluster: Cluster) -> None:
        """Refuse replicas that the cluster can never fit, since Serve would wait for them for ever."""
        for resource, available, default in (("cpus", cluster.max_cpus, 0.25), ("gpus", cluster.max_gpus, 0)):
            needed = sum(
                _initial_replicas(options)
                * options.get("ray_actor_options", {}).get(f"num_{resource}", default)
                for options in (self.deployments.get(name, {}) for name in names)
            )
            if needed > available + 1e-6:
                raise UsageError(
                    f"The replicas need {needed:g} {resource[:3].upper()}s; the cluster can have "
                    f"{available:g}. Ask for fewer replicas, or a smaller share for each."
                )


def _initial_replicas(options: dict[str, Any]) -> int:
    count = options.get("num_replicas")
    return (
        count
        if isinstance(count, int)
        else max(1, (options.get("autoscaling_config") or {}).get("min_replicas", 1))
    )


def deploy(offer: Offer, layout: Layout, embedded: bool, verbose: bool) -> tuple[Any, str, bool]:
    """Deploy the application, and wait until every model is loaded.

    Return the ingress's handle, its URL, and whether a signal to stop arrived just as it became ready.
    """
    layout.check_fits(offer.deployments, Cluster.current())
    logging.getLogger("ray.serve").disabled = not verbose
    # On one machine there is no load to balance, and the proxy costs several times what a short text does. So
    # the ingress listens directly.
    address = (layout.http["host"], layout.http["port"]) if embedded and not layout.needs_proxy else None
    _start_serve(layout.http, with_proxy=address is None)
    interrupted = False
    try:
        ingress = serve.run(application(offer, layout.deployments, address), name=layout.name)
    except KeyboardInterrupt:
        # Requests come in before `run` notices that all is up, and those must be finished too.
        app_status = serve.status().applications.get(layout.name)
        if app_status is None or app_status.status != "RUNNING":
            raise
        ingress, interrupted = serve.get_app_handle(layout.name), True
    except RuntimeError as error:
        # The error names only the deployment. Its status ends with the constructor's exception.
        app_status = serve.status().applications.get(layout.name)
        deployments = app_status.deployments.values() if app_status else []
        failed = [each.message for each in deployments if each.status == "DEPLOY_FAILED"]
        cause = failed[0].strip().splitlines()[-1] if failed else first_line(error)
        serve.delete(layout.name)
        raise LengthwiseError(
            f"A model's replica can't start: {cause}\nSee --verbose for the details."
        ) from error
    # A Serve that was running already keeps its own address.
    http = serve.context._get_global_client().http_config
    return ingress, url_of(http.host, http.port), interrupted


def _start_serve(http: dict[str, Any], with_proxy: bool) -> None:
    try:
        serve.start(
            proxy_location=None if with_proxy else "Disabled",
            http_options=http,
            logging_config={"enable_access_log": False},  # the proxy's
            controller_options=_PATIENT_CONTROLLER,
        )
    except (RayActorError, TimeoutError) as error:
        raise LengthwiseError(
            "Ray Serve's controller or proxy did not start in time. The usual causes are a busy machine, too "
            f"little memory, and port {http['port']} being in use on a node. Run the command again, with "
            "--verbose for Ray's logs."
        ) from error


def drain(ingress: Any) -> None:
    """Finish the requests in flight, and then shut Serve down.

    Serve alone would stop all deployments at once, and strand the requests that are waiting for a model.
    """
    with suppress(TimeoutError):
        ingress.broadcast("drain").results(timeout_s=DRAIN_SECONDS)
    serve.shutdown()
