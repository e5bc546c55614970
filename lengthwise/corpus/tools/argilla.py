"""Argilla's records, nested as `to_json` writes them, or flat as `to_datasets` does.

Each question gets a column of its name, with the answer that most annotators submitted.
"""

from functools import partial
from typing import Any

from lengthwise.corpus.edits import Source, cells, decoded
from lengthwise.corpus.tools.base import Export, holds, is_label, majority, new_columns

TITLE = "Argilla"

_RESPONSES = ".responses"
_NOT_SUBMITTED = ("draft", "discarded")


def has_marks(source: Source) -> bool:
    names = source.schema.names
    if {"fields", "responses"} <= set(names):
        return "_server_id" in names or "suggestions" in names
    return any(name.endswith(f"{_RESPONSES}.users") for name in names)


def read(source: Source) -> Export | None:
    names = source.schema.names
    if "responses" in names and holds(source, "fields", dict):
        questions = list(
            dict.fromkeys(name for cell in cells(source, "responses") for name in _answers(cell))
        )
        columns = new_columns(source, ["fields", "responses"], _nested_row)
        aliases = {f"responses.{question}": question for question in questions}
    elif votes := [name for name in names if name.endswith(_RESPONSES)]:
        sources = votes + [f"{name}.status" for name in votes if f"{name}.status" in names]
        columns = new_columns(source, sources, partial(_flat_row, sources))
        plain = {*names, *(field.name for field in columns.fields)}
        aliases = {name: question for name in votes if (question := name.removesuffix(_RESPONSES)) in plain}
    else:
        return None
    return Export(TITLE, columns, list(aliases.values()), aliases=aliases, empty_list="no label")


def _nested_row(fields: Any, responses: Any) -> dict[str, Any]:
    return (decoded(fields) or {}) | _answers(responses)


def _answers(responses: Any) -> dict[str, Any]:
    by_question = decoded(responses) or {}
    return _majorities(
        {
            question: [(vote.get("value"), vote.get("status")) for vote in votes or []]
            for question, votes in by_question.items()
        }
    )


def _flat_row(names: list[str], *row: Any) -> dict[str, Any]:
    lists = {
        name: cell for name, cell in zip(names, map(decoded, row), strict=True) if isinstance(cell, list)
    }
    return _majorities(
        {
            name.removesuffix(_RESPONSES): list(
                zip(values, lists.get(f"{name}.status") or [None] * len(values), strict=False)
            )
            for name, values in lists.items()
            if name.endswith(_RESPONSES)
        }
    )


def _majorities(votes: dict[str, list[tuple[Any, Any]]]) -> dict[str, Any]:
    """Return each question's majority answer, given its (value, status) pairs."""
    submitted = {
        question: [value for value, status in pairs if status not in _NOT_SUBMITTED and is_label(value)]
        for question, pairs in votes.items()
    }
    return {question: majority(values) for question, values in submitted.items() if values}
