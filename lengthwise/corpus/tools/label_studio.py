"""Label Studio's exports.

The full one has a task a row, with what was imported in `data` and the answers in `annotations`. The short
ones, JSON-MIN and CSV, have an annotation a row, with imported columns and answers side by side.
"""

from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from functools import partial
from typing import Any

from lengthwise.core.progress import Progress
from lengthwise.corpus.column_content import looks_like_classes
from lengthwise.corpus.edits import Computed, Edit, Source, cells, decoded, first_cells
from lengthwise.corpus.tools.base import Export, holds, is_label, majority, new_columns

TITLE = "Label Studio"

_SHORT_MARKS = {"annotator", "annotation_id", "lead_time"}
_ABOUT_THE_ANNOTATION = _SHORT_MARKS | {"id", "created_at", "updated_at", "agreement", "history"}


def has_marks(source: Source) -> bool:
    return _is_full(source) or set(source.schema.names) >= _SHORT_MARKS


def read(source: Source) -> Export | None:
    if _is_full(source):
        questions = dict.fromkeys(name for cell in cells(source, "annotations") for name in _answers(cell))
        columns = new_columns(source, ["data", "annotations"], partial(_plain_row, list(questions)))
        return Export(TITLE, columns, list(questions), empty_list="no label")
    answers = [
        name
        for name in source.schema.names
        if name not in _ABOUT_THE_ANNOTATION and _may_be_answers(first_cells(source, name))
    ]
    return Export(TITLE, None, answers, are_answers_certain=False, label_edits=_short_edits)


def _is_full(source: Source) -> bool:
    return (
        "data" in source.schema.names and holds(source, "annotations", list) and holds(source, "data", dict)
    )


def _plain_row(questions: list[str], data: Any, annotations: Any) -> dict[str, Any]:
    """Flatten a task into a row.

    An imported field that has a question's name is never taken as its answer.
    """
    fields = decoded(data)
    return (fields if isinstance(fields, dict) else {}) | dict.fromkeys(questions) | _answers(annotations)


def _answers(annotations: Any) -> dict[str, Any]:
    votes = defaultdict(list)
    for annotation in listed if isinstance(listed := decoded(annotations), list) else []:
        with suppress(AttributeError, KeyError, TypeError):  # it is some other tool's
            for result in [] if annotation.get("was_cancelled") else annotation["result"] or []:
                if (answer := _answer(result.get("value") or {})) is not None:
                    votes[result["from_name"]].append(answer)
    return {question: majority(answers) for question, answers in votes.items()}


def _answer(value: dict[str, Any]) -> Any:
    """Return a result's choices or rating.

    Return None for other kinds of question, and for an answer about a span.
    """
    if value.get("start") is not None:
        return None
    if (chosen := value.get("choices") or value.get("taxonomy")) is not None:
        chosen = ["/".join(map(str, path)) if isinstance(path, list) else path for path in chosen]
        return chosen if is_label(chosen) else None
    return value.get("rating")


def _short_answer(cell: Any) -> Any:
    """Parse an answer of a short export.

    It has one choice bare, several as an object, and other answers as a list of objects.
    """
    value = decoded(cell)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    answer = _answer(value) if isinstance(value, dict) else None
    return cell if answer is None else answer


def _may_be_answers(sample: list[Any]) -> bool:
    filled = [cell for cell in sample if cell not in (None, "")]
    return any(_short_answer(cell) is not cell for cell in filled) or looks_like_classes(filled)


def _short_edits(source: Source, column: str, known: Set[str] | None, progress: Progress) -> list[Edit]:
    return [Computed.of(source, [column], partial(_short_row, column))]


def _short_row(column: str, cell: Any) -> dict[str, Any]:
    return {column: _short_answer(cell)}
