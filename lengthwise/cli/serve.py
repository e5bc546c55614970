import os
import time
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from lengthwise.cli import options as o

EXAMPLES = o.examples(
    "serve",
    "serve --classifier model --generator generator --shortener model",
    "serve --config serve/gpu.yaml --address auto",
)


def _model(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Models", **more)


def serve(
    host: Annotated[
        str | None,
        Option(help="Any but loopback needs a key in LENGTHWISE_API_KEY.", show_default="127.0.0.1"),
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="The HTTP port.", show_default="8000")] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Let anyone in who can reach --host.")] = False,
    config: Annotated[
        str | None, Option(metavar="FILE", help="A Serve config file. Options override it.")
    ] = None,
    replicas: Annotated[
        list[str] | None, Option(metavar="[NAME=]N[:MOST]", help="As in 2, or generate=1:4 to autoscale.")
    ] = None,
    classifier: Annotated[str | None, _model("Enables /v1/classify.", metavar="MODEL")] = None,
    generator: Annotated[str | None, _model("Enables /v1/generate.", metavar="MODEL")] = None,
    shortener: Annotated[str | None, _model("A fitted one enables guided.", metavar="DIR")] = None,
    model: Annotated[str | None, _model("The model that scores words.", show_default="BERT base")] = None,
    sentence_model: Annotated[str | None, _model("For similarity.", show_default="MiniLM")] = None,
    methods: Annotated[list[str] | None, _model("The first is the default.", show_default="all")] = None,
    half: o.Half = False,
    gpus_per_worker: o.GpusPerWorker = None,
    address: o.Address = None,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Serve shortening, classifying and generating over HTTP, with a playground at /.

    It runs until Ctrl-C or SIGTERM. With --address it deploys to that cluster, and returns.
    """
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.core.serve_settings import ServeSettings
        from lengthwise.core.settings import Resources
        from lengthwise.serve.application import Offer
        from lengthwise.serve.launch import Layout, deploy, drain

        given = {
            "classifier": classifier,
            "generator": generator,
            "shortener": shortener,
            "model": model,
            "sentence_model": sentence_model,
            "methods": o.split(methods),
            "half": half,
            "no_auth": no_auth,
        }
        layout = Layout() if config is None else Layout.read(config)
        layout.http |= {name: value for name, value in (("host", host), ("port", port)) if value is not None}
        layout.scale(o.split(replicas), Resources.of(gpus_per_worker=gpus_per_worker).gpus_per_worker)
        settings = ServeSettings.of(**layout.args | {name: value for name, value in given.items() if value})
        layout.check_access(settings)
        embedded = (address or os.environ.get("RAY_ADDRESS") or "local") == "local"
        if embedded:
            layout.check_port()
        run.progress.step("Fetching the models")
        offer = Offer.prepare(settings)
        run.connect()
        run.progress.step("Loading the models")
        ingress, url = deploy(offer, layout, verbose)
        run.result = {"url": url, "application": layout.name, "deployments": list(offer.loaders)}
        if not embedded:
            run.summary = [f"Deployed. The cluster serves it at {url}. Ray's `serve shutdown` ends it."]
            return
        run.progress.end()
        run.progress.notice(f"Ready at {url} (playground) and {url}/docs. Ctrl-C ends it.")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
        run.progress.notice("Finishing the requests in flight.")
        drain(ingress)
