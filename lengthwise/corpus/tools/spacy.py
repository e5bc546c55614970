"""spaCy's `cats`, an object with a score for each label: in a row, or as in `[text, {"cats": ...}]`."""

from typing import Any

from lengthwise.corpus.edits import Source, decoded, first_cells
from lengthwise.corpus.tools.base import Export, holds, new_columns

TITLE = "spaCy"

_PAIR = ["column_1", "column_2"]


def has_marks(source: Source) -> bool:
    return holds(source, "cats", dict) or _has_pairs(source)


def read(source: Source) -> Export | None:
    if "cats" in source.schema.names:
        return Export(TITLE, answers=["cats"], empty_list="no label")
    if _has_pairs(source):
        return Export(TITLE, new_columns(source, _PAIR, _plain_row), ["cats"], empty_list="no label")
    return None


def _has_pairs(source: Source) -> bool:
    return source.schema.names == _PAIR and any(map(_cats, first_cells(source, _PAIR[1])))


def _cats(cell: Any) -> Any:
    return annotations.get("cats") if isinstance(annotations := decoded(cell), dict) else None


def _plain_row(text: Any, annotations: Any) -> dict[str, Any]:
    return {"text": text, "cats": _cats(annotations)}
