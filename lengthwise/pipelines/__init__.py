"""Each command as a function over a `ray.data.Dataset`. Call `lengthwise.connect()` before making one."""

from collections.abc import Callable
from inspect import Parameter, Signature, cleandoc
from typing import Any, Protocol, TypeVar

import ray.data

from lengthwise import functions
from lengthwise.commands import COMMANDS, run_job
from lengthwise.core.errors import UsageError
from lengthwise.core.options import Data, EngineOptions, LabelledOptions
from lengthwise.core.progress import NoticesAsWarnings
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.hub import tables_in_memory
from lengthwise.corpus.memory import library_of
from lengthwise.engines.ray.start import connect
from lengthwise.functions import documented, parameters_in_words, signature_with
from lengthwise.jobs.run import DEFAULT_SPLITS, Run

_IN_THIS_PROCESS = {"inspect", "export"}  # they read a few rows, and need no Ray
_RETURNS_ROWS = "A lazy Ray dataset, in the input's order."
_RETURNS_METRICS = "What `--json` prints, as a dict."

Returned_co = TypeVar("Returned_co", covariant=True)


class _Pipeline(Protocol[Returned_co]):
    def __call__(self, dataset: Data, *arguments: Any, **options: Any) -> Returned_co: ...


# These declarations are for editors and type checkers. The functions are generated below.
augment: _Pipeline[ray.data.Dataset]
check_labels: _Pipeline[ray.data.Dataset]
generate: _Pipeline[ray.data.Dataset]
label: _Pipeline[ray.data.Dataset]
predict: _Pipeline[ray.data.Dataset]
rebalance: _Pipeline[ray.data.Dataset]
shorten: _Pipeline[ray.data.Dataset]
skew: _Pipeline[ray.data.Dataset]
audit: _Pipeline[dict[str, Any]]
compare_augmentation: _Pipeline[dict[str, Any]]
compare_layers: _Pipeline[dict[str, Any]]
compare_models: _Pipeline[dict[str, Any]]
compare_remedies: _Pipeline[dict[str, Any]]
compare_shortening: _Pipeline[dict[str, Any]]
evaluate: _Pipeline[dict[str, Any]]
evaluate_generated: _Pipeline[dict[str, Any]]
train: _Pipeline[dict[str, Any]]
train_generator: _Pipeline[dict[str, Any]]


class _Read(LabelledOptions, EngineOptions):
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


read.__signature__ = _signature = signature_with(read, LabelledOptions)  # type: ignore[attr-defined]
read.__doc__ = cleandoc(read.__doc__ or "").format(
    parameters=parameters_in_words(_signature, LabelledOptions, source="The rows.")
)


def _streamed(dataset: Any, settings: ReadSettings, limit: int | None) -> ray.data.Dataset:
    """Convert a Hugging Face dataset to a Ray dataset batch by batch, since it may not fit in memory."""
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
            given[option] = _streamed(value, ReadSettings(usual_split=DEFAULT_SPLITS.get(option)), None)
    if given.get("paper") and "preset" in COMMANDS[name].model_fields:
        given["preset"] = given.get("preset") or ""  # in pipelines, `paper` doesn't imply a preset
    result = run_job(COMMANDS[name].of(**given), NoticesAsWarnings(), lazy=True)
    result.pop("next_command", None)
    return dict(result) if result.rows is None else result.rows


def _pipeline(name: str) -> Callable[..., Any]:
    """Build the pipeline version of a top-level function.

    It takes a dataset as its first argument, and returns any rows as a lazy dataset.
    """
    command = COMMANDS[name]
    output = command.model_fields.get("output")
    returns_rows = output is not None and not output.is_required()
    positional = [Parameter("dataset", Parameter.POSITIONAL_OR_KEYWORD, annotation=Data)]
    for option in _positional_options(name):
        default = Parameter.empty if command.model_fields[option].is_required() else None
        positional.append(Parameter(option, Parameter.POSITIONAL_OR_KEYWORD, default=default))
    signature = Signature(
        [*positional, Parameter("options", Parameter.VAR_KEYWORD)],
        return_annotation=ray.data.Dataset if returns_rows else dict[str, Any],
    )

    def pipeline(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        options = given.pop("options", {})
        return _call(name, **given, **options)

    pipeline.__name__ = pipeline.__qualname__ = name
    pipeline.__signature__ = signature  # type: ignore[attr-defined]
    pipeline.__doc__ = _example(name, returns_rows)
    return documented(pipeline, _RETURNS_ROWS if returns_rows else _RETURNS_METRICS)


def _positional_options(name: str) -> list[str]:
    """Return the options that may follow the dataset as positional arguments."""
    if name == "shorten":
        return ["shortener"]
    fields = COMMANDS[name].model_fields
    parameters = Signature.from_callable(getattr(functions, name)).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD]
    return [option for option in names[1:] if option != "output" or fields[option].is_required()]


def _example(name: str, returns_rows: bool) -> str:
    """Adapt the example in the top-level function's docstring to its pipeline."""
    example = getattr(functions, name).__doc__.rpartition("lengthwise.")[2].replace("(frame", "(dataset")
    if returns_rows:
        example = example.rpartition(")")[0] + ").take(3)"
    return f">>> pipelines.{example}"


__all__ = ["read"]
for _name in sorted(COMMANDS.keys() - _IN_THIS_PROCESS):
    globals()[_name] = _pipeline(_name)
    __all__.append(_name)
