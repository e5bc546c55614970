"""Texts and labels as callers hold them: in lists, arrays, series and frames."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from lengthwise.core.columns import names_label
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import is_missing, label_name

Texts = Iterable[str | None]
Method = TypeVar("Method", bound=Callable[..., Any])

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_SCIKIT_LEARN_NAMES = {"X": "texts", "y": "labels"}


def taking_x_and_y(method: Method) -> Method:
    """Let an estimator's method be given its `texts` as `X=`, and its `labels` as `y=`."""

    @wraps(method)
    def renaming(*arguments: Any, **keywords: Any) -> Any:
        if not keywords:
            return method(*arguments)
        renamed = {_SCIKIT_LEARN_NAMES.get(name, name): value for name, value in keywords.items()}
        if len(renamed) < len(keywords):
            raise TypeError("X is another name for texts, and y for labels. Give each of them once.")
        if renamed.keys().isdisjoint(_SCIKIT_LEARN_NAMES.values()):
            return method(*arguments, **renamed)
        # By position, since scikit-learn's wrapper of `transform` knows its texts as X alone.
        given = signature(method).bind(*arguments, **renamed)
        return method(*given.args, **given.kwargs)

    return cast(Method, renaming)


def texts_and_pairs(texts: Any, pairs: Texts | None) -> tuple[list[str | None], list[str | None] | None]:
    """Validate a caller's texts and optional pairs, and return them as lists."""
    texts, pairs = split_text_inputs(texts, pairs)
    firsts = checked_texts(texts, "texts")
    seconds = None if pairs is None else checked_texts(pairs, "pairs")
    if seconds is not None:
        check_pair_count(len(firsts), len(seconds))
    return firsts, seconds


def check_pair_count(texts: int, pairs: int) -> None:
    if texts != pairs:
        raise UsageError(f"There are {texts:,} texts but {pairs:,} pairs. Give one for each.")


def split_text_inputs(texts: Any, pairs: Texts | None) -> tuple[Texts, Texts | None]:
    """Unpack a table of one column into texts, or of two into texts and pairs. Other input is unchanged."""
    shape: Any = getattr(texts, "shape", ())
    if len(shape) == 2:
        names = getattr(texts, "column_names", getattr(texts, "columns", ()))
        allowed_widths = (1, 2) if pairs is None else (1,)
        if shape[1] not in allowed_widths or any(names_label(str(name)) for name in names):
            raise UsageError(f"texts is a table of {shape[1]} columns. Give its column of texts alone.")
        columns = texts.columns if hasattr(texts, "to_batches") else np.asarray(texts, object).T
        texts = columns[0]
        if shape[1] == 2:
            pairs = columns[1]
    return texts, pairs


def checked_labels(labels: Any, texts: int, several: bool = False) -> list[Any]:
    """Validate the labels, and return one for each text.

    With `several` (multi-label), return a list for each text if any text has a collection of labels.
    """
    if len(getattr(labels, "shape", ())) == 2:
        matrix = labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels)
        labels = matrix[:, 0] if matrix.shape[1] == 1 else matrix.tolist()
    values = flat = [] if labels is None else _values(labels)
    if any(issubclass(kind, _COLLECTIONS) for kind in set(map(type, values))):
        if not several:
            raise UsageError("This takes one label for each text, and not a list of them.")
        values = [list(value) if isinstance(value, _COLLECTIONS) else [value] for value in values]
        flat = [label for row in values for label in row]
    if len(values) != texts or None in map(label_name, flat):
        raise UsageError(f"Give one label for each of the {texts:,} texts, and none that is empty.")
    return values


def indicator_width(rows: list[Any]) -> int:
    """Return the number of columns if the rows form a 0/1 indicator matrix, and otherwise 0."""
    width = len(rows[0]) if rows and isinstance(rows[0], list) else 0
    if width > 1 and all(len(row) == width and all(mark in (0, 1) for mark in row) for row in rows):
        return width
    return 0


def with_text_input(tags: Any) -> Any:
    """Mark scikit-learn's tags as those of an estimator that reads a list of strings."""
    tags.input_tags.two_d_array, tags.input_tags.one_d_array, tags.input_tags.string = False, True, True
    return tags


def _values(given: Any) -> list[Any]:
    return given.to_pylist() if hasattr(given, "to_pylist") else list(given)


def checked_texts(texts: Texts, name: str) -> list[str | None]:
    """Validate texts and return them as a list, with None for missing ones. Errors call them `name`."""
    if isinstance(texts, str):
        raise UsageError(f"{name} must be a list of texts, not one string: write [text].")
    checked = [None if is_missing(text) else text for text in _values(texts)]
    for number, text in enumerate(checked):
        if text is not None and not isinstance(text, str):
            raise UsageError(f"{name}[{number}] is {type(text).__name__}, not a string.")
        try:
            if text is not None and not text.isascii():
                text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{name}[{number}] holds half of a surrogate pair. Decode it again.") from None
    return checked
