"""Keywords: taken from a text by its shortener, or read as a user wrote them."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.text.tokens import Scores, Tokens

_BETWEEN_WORDS = re.compile(r"[\s;]+|(?<!\d),|,(?!\d)")  # 1,000 is one word


def keywords_of(shortener: ShortenerSpec, tokens: Tokens, scores: Scores) -> list[list[str]]:
    """Each row's kept words or evidence clauses, in the text's order. Only the paper's way repeats one."""
    found, whole = [], shortener.settings.method == "evidence"
    for text, result in zip(tokens.texts, shortener.cut(tokens, scores), strict=True):
        words = [word for start, end in result.spans for word in _parted(text[start:end], whole)]
        firsts = {word.casefold(): place for place, word in reversed(list(enumerate(words)))}
        found.append(
            words if shortener.settings.paper else [words[place] for place in sorted(firsts.values())]
        )
    return found


def read_keywords(given: str | Sequence[object] | None, clauses: bool = False) -> list[str]:
    """From a list, from a list as a CSV file holds it, or from words between commas or spaces.

    Clauses stay whole, and stand between semicolons.
    """
    if isinstance(given, str) and given.startswith("["):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, str):
        given = given.split(";") if clauses else _BETWEEN_WORDS.split(given)
    return [word for entry in given or [] if entry is not None for word in _parted(str(entry), clauses)]


def _parted(text: str, whole: bool) -> list[str]:
    words = text.split()
    return [" ".join(words)] if whole and words else words
