"""Each batch command as a function. Its keywords and their help come from the command's settings."""

import os
from collections.abc import Callable
from inspect import Parameter, Signature, cleandoc
from typing import Any, TypeVar

from lengthwise.commands import COMMANDS
from lengthwise.core.options import Data
from lengthwise.core.settings import Settings

Path = str | os.PathLike[str]
Function = TypeVar("Function", bound=Callable[..., Any])

_DATA = "A path, a list of dicts, a pandas or Polars frame, an Arrow table, or a Hugging Face or Ray dataset."
_RETURNS_FIGURES = "What `--json` prints: a dict that also shows itself in a notebook, and with `print`."
_RETURNS_ROWS = (
    "The rows, as the kind of table that was given, or for a path as a pandas frame.\n"
    "    With `output` they are written, and the result is what `--json` prints."
)


def signature_with(
    function: Callable[..., Any], settings: type[Settings], defaults: bool = True
) -> Signature:
    """Return the function's signature, with a keyword for each setting in place of `**options`."""
    signature = Signature.from_callable(function)
    declared = [each for each in signature.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    taken = {each.name for each in declared} | {"data"}
    added = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if field.is_required() else field.default if defaults else None,
        )
        for name, field in settings.offered().items()
        if name not in taken
    ]
    return signature.replace(parameters=declared + added)


def parameters_in_words(signature: Signature, settings: type[Settings], **other_helps: str) -> str:
    """Return the "Parameters:" section of a docstring, from the settings' help texts."""
    helps = {name: str(field.description) for name, field in settings.offered().items()} | other_helps
    lines = [f"    {name}: {helps[name]}" for name in signature.parameters if name in helps]
    return "\n".join(["Parameters:", *lines])


def documented(function: Function, returns: str | None = None) -> Function:
    """Give a function its command's signature and help. Its own docstring becomes the example."""
    command = COMMANDS[function.__name__]
    signature = signature_with(function, command)
    maps_rows = "output" in command.model_fields and not command.model_fields["output"].is_required()
    sections = [
        cleandoc(command.__doc__ or ""),
        parameters_in_words(signature, command, data=_DATA, dataset=_DATA),
        f"Returns:\n    {returns or (_RETURNS_ROWS if maps_rows else _RETURNS_FIGURES)}",
        "Example:\n    " + cleandoc(function.__doc__ or "").replace("\n", "\n    "),
    ]
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__doc__ = "\n\n".join(sections)
    return function


def _call(name: str, **given: Any) -> Any:
    from lengthwise.commands import run_job
    from lengthwise.reports.notebook import for_python

    options = COMMANDS[name].of(**given)
    with for_python(bool(given.get("quiet"))) as progress:
        result = run_job(options, progress)
    return result if result.rows is None else result.rows


@documented
def inspect(data: Data, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.inspect("reviews.csv")["labels"]"""
    return _call("inspect", data=data, **options)


@documented
def shorten(data: Data = None, output: Path | None = None, **options: Any) -> Any:
    """>>> lengthwise.shorten(frame, keep=0.3)["short_text"]"""
    return _call("shorten", data=data, output=output, **options)


@documented
def train(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.train(frame, "model", shorten="guided", keep=0.1)["accuracy"]"""
    return _call("train", data=data, output=output, **options)


@documented
def predict(data: Data = None, model: Path | None = None, output: Path | None = None, **options: Any) -> Any:
    """>>> lengthwise.predict(frame, "model")["prediction"]"""
    return _call("predict", data=data, model=model, output=output, **options)


@documented
def evaluate(data: Data, model: Path | None = None, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.evaluate(frame, "model")["macro_f1"]"""
    return _call("evaluate", data=data, model=model, **options)


@documented
def check_labels(data: Data, output: Path | None = None, **options: Any) -> Any:
    """>>> lengthwise.check_labels(frame)["label_score"]"""
    return _call("check_labels", data=data, output=output, **options)


@documented
def label(data: Data, output: Path | None = None, **options: Any) -> Any:
    """>>> lengthwise.label(frame, labels=["spam", "ham"], teacher=ask_my_model)["prediction"]"""
    return _call("label", data=data, output=output, **options)


@documented
def export(model: Path, output: Path, data: Data = None, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.export("model", "exported", frame)["check"]["agreement"]"""
    return _call("export", data=data, model=model, output=output, **options)


@documented
def audit(data: Data, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.audit(frame)["verdict"]"""
    return _call("audit", data=data, **options)


@documented
def skew(data: Data, output: Path | None = None, **options: Any) -> Any:
    """>>> skewed = lengthwise.skew(frame, overlap=0.5)"""
    return _call("skew", data=data, output=output, **options)


@documented
def rebalance(data: Data, output: Path | None = None, **options: Any) -> Any:
    """>>> balanced = lengthwise.rebalance(frame, method="windows")"""
    return _call("rebalance", data=data, output=output, **options)


@documented
def train_generator(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.train_generator(frame, "generator", model="distilbert/distilgpt2")"""
    return _call("train_generator", data=data, output=output, **options)


@documented
def generate(data: Data = None, model: Path | None = None, output: Path | None = None, **options: Any) -> Any:
    """>>> lengthwise.generate(frame, "generator", samples=2)["generated_text"]"""
    return _call("generate", data=data, model=model, output=output, **options)


@documented
def augment(data: Data, output: Path | None = None, **options: Any) -> Any:
    """>>> more = lengthwise.augment(frame, generator="distilbert/distilgpt2")"""
    return _call("augment", data=data, output=output, **options)


@documented
def evaluate_generated(data: Data = None, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.evaluate_generated(generated, classifier="model")["label_agreement"]"""
    return _call("evaluate_generated", data=data, **options)


@documented
def compare_shortening(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.compare_shortening(frame, "comparison", test=test, keep=[0.2, 0.1])["recommended"]"""
    return _call("compare_shortening", data=data, output=output, **options)


@documented
def compare_layers(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.compare_layers(test, "layers", classifier="model")["layers"]"""
    return _call("compare_layers", data=data, output=output, **options)


@documented
def compare_models(data: Data, old: Path, new: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.compare_models(frame, "old-model", "new-model")["worse"]"""
    return _call("compare_models", data=data, old=old, new=new, **options)


@documented
def compare_remedies(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.compare_remedies(frame, "remedies", test=test)["recommended"]"""
    return _call("compare_remedies", data=data, output=output, **options)


@documented
def compare_augmentation(data: Data, output: Path, **options: Any) -> dict[str, Any]:
    """>>> lengthwise.compare_augmentation(frame, "augmentation", test=test, linear=True)["verdict"]"""
    return _call("compare_augmentation", data=data, output=output, **options)
