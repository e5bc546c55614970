"""Choosing among an input's training, validation and test rows, which must never be read as one."""

import re
from collections.abc import Sequence

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import ReadSettings

_SPLIT = re.compile(r"(?:^|[-_.])(train|test|valid|val|dev)(?:ing|ation)?(?:$|[-_.\d])", re.IGNORECASE)
_SAME = {"val": "validation", "valid": "validation", "dev": "validation"}


def split_in(name: str) -> str | None:
    """The split that the name of a file or folder speaks of."""
    found = _SPLIT.search(name)
    return _SAME.get(found[1].lower(), found[1].lower()) if found else None


def chosen_split(splits: Sequence[str], settings: ReadSettings, where: object) -> str:
    wanted = settings.split or settings.usual_split
    if wanted is None and len(splits) == 1:
        return splits[0]
    for split in sorted(splits, key=lambda split: split != wanted):
        if wanted and (split == wanted or split_in(wanted) == split):
            return split
    lack = f"has no split {wanted!r}" if wanted else "has several splits"
    raise UsageError(f"{where} {lack}. Choose one with --split: {listed(splits)}.")
