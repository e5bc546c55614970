"""Label names. Labels are compared as strings, so the integer 1 in Parquet equals the "1" in a CSV file."""

import ast
import base64
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Number
from unicodedata import normalize

from lengthwise.core.columns import listed

MAX_CLASSES = 5000  # a column with more distinct values is not a label column
FEW_CLASSES = 20  # up to this many labels always count as classes, even numbers such as half stars
UNEVEN = 3  # classes are imbalanced if the largest has over this many times the rows of the smallest

_WHOLE_DECIMAL = re.compile(r"(-?\d+)[.,]0{1,2}")
_LONG_DECIMAL = re.compile(r"-?\d+\.\d{12,}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def is_missing(value: object) -> bool:
    """Return whether a value is None, NaN, or pandas' NA or NaT."""
    if type(value) is str:
        return False
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, Number) and value != value)
    )


def label_name(value: object) -> str | None:
    """Return a label as a string, or None if it is missing. 1, 1.0 and "1.0" all give "1"."""
    if is_missing(value):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    name = str(value).strip()
    return whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(name)) else name or None


def spelling_key(name: str) -> str:
    """Return a key that is equal for the different spellings of one label.

    Spellings differ in case, spaces or Unicode form, or in how a format writes a number, a time or bytes.
    """
    with suppress(ValueError, SyntaxError, TypeError, OverflowError):
        if _DATE.fullmatch(name):
            moment = datetime.fromisoformat(name)
            name = str(moment.astimezone(UTC) if moment.tzinfo else moment)
        elif _LONG_DECIMAL.fullmatch(name):
            name = f"{float(name):.15g}"  # a sheet keeps 15 digits
        elif name.startswith(("b'", 'b"')):
            name = base64.b64encode(ast.literal_eval(name)).decode()
    key = " ".join(normalize("NFKC", name).casefold().split())
    return whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(key)) else key


def sorted_labels(names: Iterable[str]) -> list[str]:
    """Sort labels: integers first and numerically, so that label 10 is class 10, then the rest
    alphabetically.
    """
    return sorted(names, key=lambda name: (0, int(name), name) if is_integer(name) else (1, 0, name))


def renaming(label_map: Mapping[str, object] | None) -> dict[str, str]:
    return {str(label_name(name)): str(label_name(new)) for name, new in (label_map or {}).items()}


def match_spelling(labels: Sequence[str], found: Set[str]) -> list[str]:
    """Return a model's labels as the data spells them.

    Only spelling variants, and LABEL_0 for 0, are matched automatically.
    """
    spellings = {spelling_key(name): name for name in found} | {f"label_{name}": name for name in found}
    return [name if name in found else spellings.get(spelling_key(name), name) for name in labels]


def label_map_hint(labels: Sequence[str], found: Set[str]) -> str:
    """Return advice on using --label-map.

    It suggests no pairing, since guessing by order could swap the classes.
    """
    example = ",".join(f"{name}=NAME" for name in labels[:3])
    return (
        f"If they are other names for the same classes, match them with --label-map {example}, "
        f"where each NAME is one of {listed(sorted_labels(found), 10)}."
    )


def are_uneven(class_rows: Sequence[float]) -> bool:
    return max(class_rows) > UNEVEN * min(class_rows)


def is_integer(name: str) -> bool:
    return name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name
