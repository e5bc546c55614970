"""`lengthwise serve`: start the HTTP server, or deploy it to a cluster."""

import os
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from lengthwise.cli.flags import Json, examples, with_flags
from lengthwise.core.errors import UsageError
from lengthwise.core.options import EngineOptions, VerbosityOptions
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Several, same_as, setting
from lengthwise.serve.settings import ServeSettings

if TYPE_CHECKING:
    from lengthwise.reports.result import Result

EXAMPLES = examples(
    "serve",
    [
        "",
        "--classifier model --generator generator --shortener model",
        "--classifier exported --engine local --methods none",
        "--config serve/gpu.yaml --address auto",
    ],
)


class _Server(VerbosityOptions):
    engine: Literal["auto", "local", "ray"] = setting(
        "auto", "local serves from this one process. auto takes Ray Serve if Ray is installed."
    )
    host: str | None = setting(
        None,
        "The address to listen on. Other than loopback, it needs a key in LENGTHWISE_API_KEY.",
        shown="127.0.0.1",
    )
    port: int | None = setting(None, "The HTTP port.", shown="8000", ge=1, le=65535)
    config: str | None = setting(None, "A Serve config file. Options override it.", metavar="FILE")
    replicas: Several[str] = setting(
        (), "Replicas of each model: 2, or generate=1:4 to autoscale one.", metavar="[NAME=]N[:MAX]"
    )
    gpus_per_worker: float | None = same_as(EngineOptions, "gpus_per_worker")
    address: str | None = same_as(EngineOptions, "address")
    dry_run: bool = setting(
        False, "Load and try the models in this process, and exit. That compiles their code."
    )


class _Serve(_Server, ServeSettings):
    pass


def serve(as_json: Json = False, **given: Any) -> None:
    """Serve shortening, classifying and generating over HTTP, with a playground at /.

    It runs until Ctrl-C or SIGTERM. With --address it deploys to that cluster, and returns.
    """
    from lengthwise.cli.running import running, show

    with running(given["quiet"], given["verbose"]) as progress:
        options = _Serve.of(**given)
        for_ray = [name for name in ("config", "replicas", "address") if getattr(options, name)]
        if for_ray and (options.engine == "local" or options.dry_run):
            local = "--dry-run" if options.dry_run else "--engine local"
            raise UsageError(
                f"--{for_ray[0]} is for Ray Serve, and {local} runs in this process. Leave one out."
            )
        is_local = options.engine == "local" or not (options.engine == "ray" or for_ray or find_spec("ray"))
        result = (_in_this_process if is_local or options.dry_run else _on_ray)(options, progress)
    show(result, options.quiet, as_json)


def _in_this_process(options: _Serve, progress: Progress) -> "Result":
    from lengthwise.reports.result import Result
    from lengthwise.serve.listening import HOST, PORT, check_access, listening_socket, url_of
    from lengthwise.serve.local import LocalServer
    from lengthwise.serve.offer import Offer

    host, port = options.host or HOST, options.port or PORT
    if not options.dry_run:
        check_access(host, options.no_auth)
        listening_socket(host, port).close()
    progress.step("Loading the models")
    offer = Offer.prepare(ServeSettings.of(**options.given(ServeSettings)))
    server = LocalServer(offer, "cpu" if options.gpus_per_worker == 0 else None)
    if options.dry_run:
        return Result(
            {"engine": "local"}, summary=["The models load and answer, and their code is compiled."]
        )
    server.start(listening_socket(host, port))
    _wait_for_signal(url := url_of(host, port), progress)
    server.drain()
    return Result({"url": url, "engine": "local"})


def _on_ray(options: _Serve, progress: Progress) -> "Result":
    from lengthwise.engines.ray.start import connect_core
    from lengthwise.reports.result import Result
    from lengthwise.serve.launch import Layout, deploy, drain
    from lengthwise.serve.listening import check_access, listening_socket
    from lengthwise.serve.offer import Offer

    layout = Layout() if options.config is None else Layout.read(options.config)
    layout.http |= options.model_dump(include={"host", "port"}, exclude_none=True)
    layout.scale(list(options.replicas), options.gpus_per_worker)
    settings = ServeSettings.of(**layout.args | options.given(ServeSettings))
    check_access(layout.http["host"], settings.no_auth)
    embedded = (options.address or os.environ.get("RAY_ADDRESS") or "local") == "local"
    if embedded:
        listening_socket(layout.http["host"], layout.http["port"]).close()
        # This is for Serve's proxy, which inherits our environment and can't be given its own. It doesn't
        # affect this process, which has read the variable already.
        os.environ.setdefault("RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP", "0")
    progress.step("Fetching the models")
    offer = Offer.prepare(settings)
    progress.step("Starting Ray")
    connect_core(options.address, cpus=None, verbose=options.verbose)
    progress.step("Loading the models")
    ingress, url, interrupted = deploy(offer, layout, embedded, options.verbose)
    result = Result(
        {"url": url, "engine": "ray", "application": layout.name, "deployments": offer.deployments}
    )
    if embedded:
        _wait_for_signal(url, progress, interrupted)
        drain(ingress)
    else:
        result.summary = [f"Deployed. The cluster serves it at {url}. Ray's `serve shutdown` ends it."]
    return result


def _wait_for_signal(url: str, progress: Progress, has_come: bool = False) -> None:
    with suppress(KeyboardInterrupt):
        progress.end()
        progress.notice(f"Ready at {url} (playground) and {url}/docs. Ctrl-C ends it.")
        while not has_come:
            time.sleep(3600)
    progress.notice("Finishing the requests in flight.")


with_flags(serve, _Serve)
