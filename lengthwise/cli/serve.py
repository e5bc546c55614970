"""`lengthwise serve`: start the HTTP server, or deploy it to a cluster."""

import os
import time
from contextlib import suppress
from typing import Any

from lengthwise.cli.flags import Json, examples, with_flags
from lengthwise.core.options import EngineOptions, VerbosityOptions
from lengthwise.core.settings import Several, same_as, setting
from lengthwise.serve.settings import ServeSettings

EXAMPLES = examples(
    "serve",
    [
        "",
        "--classifier model --generator generator --shortener model",
        "--config serve/gpu.yaml --address auto",
    ],
)


class _Server(VerbosityOptions):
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


class _Serve(_Server, ServeSettings):
    pass


def serve(as_json: Json = False, **given: Any) -> None:
    """Serve shortening, classifying and generating over HTTP, with a playground at /.

    It runs until Ctrl-C or SIGTERM. With --address it deploys to that cluster, and returns.
    """
    from lengthwise.cli.running import running, show
    from lengthwise.reports.result import Result

    with running(given["quiet"], given["verbose"]) as progress:
        from lengthwise.engines.ray.start import connect_core
        from lengthwise.serve.application import Offer
        from lengthwise.serve.launch import Layout, deploy, drain

        options = _Serve.of(**given)
        layout = Layout() if options.config is None else Layout.read(options.config)
        layout.http |= options.model_dump(include={"host", "port"}, exclude_none=True)
        layout.scale(list(options.replicas), options.gpus_per_worker)
        settings = ServeSettings.of(**layout.args | options.given(ServeSettings))
        layout.check_access(settings)
        embedded = (options.address or os.environ.get("RAY_ADDRESS") or "local") == "local"
        if embedded:
            layout.check_port()
            # This is for Serve's proxy, which inherits our environment and can't be given its own. It doesn't
            # affect this process, which has read the variable already.
            os.environ.setdefault("RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP", "0")
        progress.step("Fetching the models")
        offer = Offer.prepare(settings)
        progress.step("Starting Ray")
        connect_core(options.address, cpus=None, verbose=options.verbose)
        progress.step("Loading the models")
        ingress, url, interrupted = deploy(offer, layout, embedded, options.verbose)
        result = Result({"url": url, "application": layout.name, "deployments": offer.deployments})
        if embedded:
            with suppress(KeyboardInterrupt):
                progress.end()
                progress.notice(f"Ready at {url} (playground) and {url}/docs. Ctrl-C ends it.")
                while not interrupted:
                    time.sleep(3600)
            progress.notice("Finishing the requests in flight.")
            drain(ingress)
        else:
            result.summary = [f"Deployed. The cluster serves it at {url}. Ray's `serve shutdown` ends it."]
    show(result, options.quiet, as_json)


with_flags(serve, _Serve)
