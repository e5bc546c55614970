"""The exports of labelling tools. Each tool has one reader, which recognises its export by its columns.

- `base`: what such a reader provides
- `argilla`, `doccano`, `label_studio`, `prodigy`, `rasa`, `spacy`: one for each tool
"""

from dataclasses import replace

from lengthwise.core.errors import UsageError
from lengthwise.corpus.edits import AnySource, Source
from lengthwise.corpus.tools import argilla, doccano, label_studio, prodigy, rasa, spacy
from lengthwise.corpus.tools.base import PLAIN, Export

__all__ = ["PLAIN", "Export", "ask_about_tool", "require_tool", "with_plain_rows"]

# Each has `TITLE`, `has_marks(source)` and `read(source)`, which gives None if the input lacks its columns.
READERS = {
    "label-studio": label_studio,
    "prodigy": prodigy,
    "argilla": argilla,
    "doccano": doccano,
    "spacy": spacy,
    "rasa": rasa,
}


def with_plain_rows(source: AnySource, tool: str | None) -> tuple[AnySource, Export]:
    """Detect a labelling tool's export, and add a plain column for each of its fields and questions.

    `tool` is the value of --labelling-tool, if it was given.
    """
    if tool == "none":
        return source, Export(is_declared=True)
    name = tool or next((name for name, reader in READERS.items() if reader.has_marks(source)), None)
    if name is None or (export := READERS[name].read(source)) is None:
        return source, PLAIN
    export = replace(export, is_declared=tool is not None)
    return source if export.columns is None else source.edited(export.columns), export


def require_tool(export: Export, tool: str | None) -> None:
    if tool in READERS and export.tool is None:
        raise UsageError(
            f"The input lacks the columns of an export of {READERS[tool].TITLE}. Leave out --labelling-tool."
        )


def ask_about_tool(source: Source, column: str, export: Export) -> None:
    """Ask the user if the input may be an export without its identifying columns, which would change its
    labels.
    """
    if export.tool is None and not export.is_declared:
        prodigy.ask_if_unmarked(source, column)
