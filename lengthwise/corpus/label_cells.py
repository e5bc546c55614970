"""Lists of labels as programs write them into one cell of a CSV file or a sheet."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMBER = r"-?\d+(?:\.\d*)?|[Tt]rue|[Ff]alse"
_LIST = re.compile(
    rf"[\[({{]\s*(?:(?:{_QUOTED})[,\s]*)+[\])}}]|\[\s*(?:(?:{_NUMBER})(?:[,\s]+|(?=\])))*\]",
)
_EMPTY = {"()", "{}", "set()", "frozenset()", "character(0)"}
_WRAPPER = re.compile(r"frozenset\((\{.*\})\)|c(\(.*\))", re.DOTALL)  # the second is R's
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|{_NUMBER})\)")
_BARE_LIST = re.compile(r"\[[^\[\]]*\]|\([^\[\]]*\)|\{[^{}]*\}")


def written_list(text: str) -> list[Any] | None:
    """Parse a list, tuple or set of quoted strings, or a list of numbers. Other text gives None."""
    if text in _EMPTY:
        return []
    if wrapped := _WRAPPER.fullmatch(text):
        text = wrapped[1] or wrapped[2]
    if _LIST.fullmatch(text := _NUMPY_SCALAR.sub(r"\1", text)):
        with suppress(ValueError, SyntaxError):
            items = re.findall(f"{_QUOTED}|{_NUMBER}", text)
            return [json.loads(item) if item[0] in '"tf' else ast.literal_eval(item) for item in items]
    return None


def bare_list(text: str, separator: str) -> list[str] | None:
    """Parse Spark's `[a, b]` or PostgreSQL's `{a,b}`. Other text gives None."""
    if not _BARE_LIST.fullmatch(text):
        return None
    return [item.strip().strip('"') for item in text[1:-1].split(separator)]


def written_object(text: str) -> dict[Any, Any] | None:
    if text.startswith(('{"', "{'")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return json.loads(text) if text[1] == '"' else dict(ast.literal_eval(text))
    return None


def labels_in_object(cell: dict[Any, Any]) -> Any:
    """Return the one list that an object wraps, or its keys that score 0.5 or more.

    Other objects are returned unchanged.
    """
    values = list(cell.values())
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    if all(isinstance(score, int | float | None) and 0 <= (score or 0) <= 1 for score in values):
        is_labelled = any(score is not None for score in values)
        return [label for label, score in cell.items() if (score or 0) >= 0.5] if is_labelled else None
    return cell
