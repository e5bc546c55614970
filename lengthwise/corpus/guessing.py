"""Telling the text and the label by their content, where the columns' names say nothing."""

import re
from statistics import mean

import pyarrow as pa

SAMPLE_ROWS = 1000

_MEANINGLESS = re.compile(r"(column|col|field|var|v|x|unnamed)?[_ :]*\d+", re.IGNORECASE)


def guess_text(sample: pa.Table, strings: list[str]) -> str | None:
    """The only column that is mostly filled with different runs of words."""

    def is_prose(values: list[str | None]) -> bool:
        texts = [value for value in values if value and value.strip()]
        if len(texts) <= len(values) / 2 or _looks_like_classes(values):
            return False
        return (
            mean(
                len(text.split()) if text.isascii() else max(len(text.split()), len(text) / 6)
                for text in texts
            )
            > 2
        )

    found = [name for name in strings if is_prose(sample[name].to_pylist())]
    return found[0] if len(found) == 1 else None


def guess_label(sample: pa.Table, texts: list[str]) -> str | None:
    """The only other column, or the only one without a real name that has a few short values."""
    others = [
        field.name
        for field in sample.schema
        if field.name not in texts and not pa.types.is_nested(field.type)
    ]
    found = [name for name in others if _looks_like_classes(sample[name].to_pylist())]
    return found[0] if len(found) == 1 and (len(others) == 1 or _MEANINGLESS.fullmatch(found[0])) else None


def _looks_like_classes(values: list) -> bool:
    given = [str(value) for value in values if value not in (None, "")]
    few = len(set(given)) <= max(2, len(values) / 2)
    return (
        len(given) > 0.9 * len(values)
        and few
        and max(map(len, given), default=0) <= 40
        and len(set(given)) < len(given)
    )
