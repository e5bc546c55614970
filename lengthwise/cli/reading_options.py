"""The options that say how to read an input, which every command that has one shares."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Annotated, Any

from typer import Option


def _option(kind: Any, help: str, *flags: str, **more: Any) -> Any:
    return Annotated[
        kind | None, Option(*flags, help=help, rich_help_panel="Reading (found unless given)", **more)
    ]


_OPTIONS = {
    "format": _option(str, "csv, tsv, jsonl, json, parquet, xlsx, fasttext, lines or documents."),
    "delimiter": _option(str, "One character, tab or none."),
    "quote": _option(str, "One character, or none if quote marks are plain text."),
    "encoding": _option(str, "Such as utf-8, cp1252 or utf-16."),
    "header": _option(bool, "Whether the first row names the columns.", "--header/--no-header"),
    "skip_rows": _option(int, "Lines before the table."),
    "sheet": _option(str, "A workbook's sheet, by name or number."),
    "split": _option(str, "The split of IN, for a dataset or a folder that has several."),
    "subset": _option(str, "A Hub dataset's configuration."),
    "on_bad_row": _option(
        str, "stop, or skip: count malformed rows and write them aside.", show_default="stop"
    ),
}
_TEXT_COLUMNS = Annotated[
    list[str] | None,
    Option(
        help="The text. Several, as in title,content, are joined. Found when obvious.",
        rich_help_panel="Columns",
    ),
]


@dataclass(frozen=True)
class ReadFlags:
    given: dict[str, Any]  # for `ReadSettings`
    output: str | None

    def preferring(self, split: str) -> "ReadFlags":
        """For IN, where --split can say otherwise."""
        return replace(self, given=self.given | {"usual_split": split})

    def for_split(self, split: str) -> "ReadFlags":
        """For another input, such as --test."""
        return replace(self, given=self.given | {"usual_split": split, "split": None})


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as its first argument."""
    own = list(inspect.signature(command).parameters.values())[1:]
    own = [each.replace(annotation=_TEXT_COLUMNS) if each.name == "text_column" else each for each in own]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _OPTIONS.items()
    ]

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        arguments["text_column"] = ",".join(arguments["text_column"] or []) or None
        given = {name: arguments.pop(name) for name in _OPTIONS} | {"text_column": arguments["text_column"]}
        command(ReadFlags(given, arguments.get("output")), **arguments)

    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return with_options
