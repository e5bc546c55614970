"""Each command as a function over a `ray.data.Dataset`. Call `lengthwise.connect()` before making one."""

from functools import partial
from inspect import cleandoc
from typing import TYPE_CHECKING, Any

import ray.data

from lengthwise.core.commands import COMMANDS
from lengthwise.core.errors import UsageError
from lengthwise.core.options import Data, Labelled, Running
from lengthwise.core.progress import NoticesAsWarnings
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.hub import tables_in_memory
from lengthwise.corpus.memory import library_of
from lengthwise.engines.ray.start import connect
from lengthwise.functions import Path, documented, parameters_in_words, signature_with
from lengthwise.jobs import run_job
from lengthwise.jobs.common.run import USUAL_SPLITS, Run

if TYPE_CHECKING:
    from lengthwise.methods.shortener import Shortener

__all__ = [
    "audit",
    "compare_layers",
    "compare_remedies",
    "compare_shortening",
    "evaluate",
    "evaluate_generated",
    "generate",
    "predict",
    "read",
    "rebalance",
    "shorten",
    "skew",
    "train",
    "train_generator",
]

_gives_rows = partial(documented, returns="A lazy Ray dataset, in the input's order.")
_gives_figures = partial(documented, returns="What `--json` prints, as a dict.")


class _Read(Labelled, Running):
    pass


def read(source: Data, **options: Any) -> ray.data.Dataset:
    """Anything that a command takes as IN, or a table in memory, as a lazy dataset in order.

    {parameters}

    Example:
        >>> pipelines.read("hf:stanfordnlp/imdb", split="train").take(3)
    """
    given = _Read.of(data=source, **options | {"engine": "ray"})
    if library_of(source) == "datasets":
        return _streamed(source, ReadSettings.of(**given.given(ReadSettings)), given.limit)
    rows: Any = Run(given, NoticesAsWarnings(), lazy=True).open().rows()
    return rows.dataset


read.__signature__ = _signature = signature_with(read, Labelled)  # type: ignore[attr-defined]
read.__doc__ = cleandoc(read.__doc__ or "").format(
    parameters=parameters_in_words(_signature, Labelled, source="The rows.")
)


def _streamed(dataset: Any, settings: ReadSettings, limit: int | None) -> ray.data.Dataset:
    """A Hugging Face dataset may be larger than this process's memory."""
    connect()
    if not (blocks := [ray.put(table) for table in tables_in_memory(dataset, settings, limit)]):
        raise UsageError("The dataset has no rows.")
    rows = ray.data.from_arrow_refs(blocks)
    rows.context.execution_options.preserve_order = True
    return rows


def _call(name: str, dataset: Data, **given: Any) -> Any:
    given = {"engine": "ray"} | given | {"data": dataset}
    for option, value in given.items():
        if library_of(value) == "datasets":
            given[option] = _streamed(value, ReadSettings(usual_split=USUAL_SPLITS.get(option)), None)
    if "preset" in COMMANDS[name].model_fields:
        given["preset"] = given.get("preset") or ""  # here `paper` implies none
    result = run_job(COMMANDS[name].of(**given), NoticesAsWarnings(), lazy=True)
    result.pop("next_command", None)
    return dict(result) if result.rows is None else result.rows


@_gives_rows
def shorten(dataset: Data, shortener: "Shortener | None" = None, **options: Any) -> ray.data.Dataset:
    """>>> pipelines.shorten(dataset, keep=0.3).write_parquet("short")"""
    return _call("shorten", dataset, shortener=shortener, **options)


@_gives_figures
def train(dataset: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> pipelines.train(dataset, "model", shortener=Shortener("guided", keep=0.1))["accuracy"]"""
    return _call("train", dataset, output=output, **options)


@_gives_rows
def predict(dataset: Data, model: Path, **options: Any) -> ray.data.Dataset:
    """>>> pipelines.predict(dataset, "model").take(3)"""
    return _call("predict", dataset, model=model, **options)


@_gives_figures
def evaluate(dataset: Data, model: Path | None = None, **options: Any) -> dict[str, Any]:
    """>>> pipelines.evaluate(dataset, "model")["macro_f1"]"""
    return _call("evaluate", dataset, model=model, **options)


@_gives_figures
def audit(dataset: Data, **options: Any) -> dict[str, Any]:
    """>>> pipelines.audit(dataset)["verdict"]"""
    return _call("audit", dataset, **options)


@_gives_rows
def skew(dataset: Data, **options: Any) -> ray.data.Dataset:
    """>>> pipelines.skew(dataset, overlap=0.5).count()"""
    return _call("skew", dataset, **options)


@_gives_rows
def rebalance(dataset: Data, **options: Any) -> ray.data.Dataset:
    """>>> pipelines.train(pipelines.rebalance(dataset), "model")"""
    return _call("rebalance", dataset, **options)


@_gives_figures
def train_generator(dataset: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> pipelines.train_generator(dataset, "generator")["validation"]"""
    return _call("train_generator", dataset, output=output, **options)


@_gives_rows
def generate(dataset: Data, model: Path, **options: Any) -> ray.data.Dataset:
    """>>> pipelines.generate(dataset, "generator", label="negative").take(3)"""
    return _call("generate", dataset, model=model, **options)


@_gives_figures
def evaluate_generated(dataset: Data, **options: Any) -> dict[str, Any]:
    """>>> pipelines.evaluate_generated(generated, classifier="model")["label_agreement"]"""
    return _call("evaluate_generated", dataset, **options)


@_gives_figures
def compare_shortening(dataset: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> pipelines.compare_shortening(dataset, "comparison", test=test)["recommended"]"""
    return _call("compare_shortening", dataset, output=output, **options)


@_gives_figures
def compare_layers(dataset: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> pipelines.compare_layers(test, "layers", classifier="model")["layers"]"""
    return _call("compare_layers", dataset, output=output, **options)


@_gives_figures
def compare_remedies(dataset: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> pipelines.compare_remedies(dataset, "remedies", test=test)["recommended"]"""
    return _call("compare_remedies", dataset, output=output, **options)
