"""A command's arguments and flags, made from its settings."""

from collections.abc import Callable, Iterator, Sequence
from inspect import Parameter, Signature, get_annotations
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option

from lengthwise.core.settings import Settings, usage_of

Json = Annotated[
    bool, Option("--json", help="Print the result as one JSON object.", rich_help_panel="Running")
]


def examples(command: str, lines: Sequence[str]) -> str:
    return "Examples:\n\n" + "\n\n".join(f"lengthwise {command} {line}".strip() for line in lines)


def with_flags(command: Callable[..., None], settings: type[Settings], arguments: Sequence[str] = ()) -> None:
    """Add a parameter for each setting to the signature of `command`, so that typer makes it a flag.

    The function receives their values in `**given`. Parameters that it declares itself are kept.
    """
    declared = {
        name: each for name, each in Signature.from_callable(command).parameters.items() if name != "given"
    }
    fields = settings.offered()
    generated = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if fields[name].is_required() else None,
            annotation=_annotation(settings, name, name in arguments),
        )
        for name in dict.fromkeys([*arguments, *fields])
        if name not in declared
    ]
    parameters = [
        *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in declared.values()),
        *generated,
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}


def _annotation(settings: type[Settings], name: str, is_argument: bool) -> Any:
    """Return the annotation that makes a setting a typer argument or option."""
    field = settings.model_fields[name]
    usage, types = usage_of(field), set(_types_in(field.annotation))
    if is_argument:
        return Annotated[str | None, Argument(metavar=usage.metavar, help=field.description)]
    repeats = usage.repeats or not types.isdisjoint((tuple, dict))
    value_type: Any = (
        list[str] if repeats else next((each for each in (bool, int, float) if each in types), str)
    )
    if usage.shown == "auto":  # the value is a number or the word "auto"
        value_type = str
    flag = "--" + name.replace("_", "-")
    flags = usage.flags or (
        f"{flag}/--no-{flag[2:]}" if value_type is bool and field.default is not False else flag,
    )
    declaring = next(base for base in settings.__mro__ if name in get_annotations(base))
    panel = vars(declaring).get("panel")
    shown = _default_text(field) or False
    option = Option(
        *flags, help=field.description, metavar=usage.metavar, show_default=shown, rich_help_panel=panel
    )
    return Annotated[value_type | None, option]


def _types_in(annotation: Any) -> Iterator[Any]:
    """Yield a type and all of the types nested in it, skipping `Annotated` metadata."""
    yield get_origin(annotation) or annotation
    for inner in get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]:
        yield from _types_in(inner)


def _default_text(field: FieldInfo) -> str | None:
    """Return the default as `--help` shows it, or None to show none."""
    if (shown := usage_of(field).shown) is not None or field.is_required() or field.default in (None, ""):
        return shown
    if isinstance(field.default, bool):
        return "on" if field.default else None
    return ",".join(map(str, field.default)) if isinstance(field.default, tuple) else str(field.default)
