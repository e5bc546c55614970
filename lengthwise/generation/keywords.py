"""Keywords: taken from a text by its shortener, or read as a user wrote them."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.text.tokens import Scores, Tokens

_BETWEEN_WORDS = re.compile(r"[\s;]+|(?<!\d),|,(?!\d)")  # 1,000 is one word


def keywords_of(shortener: ShortenerSpec, tokens: Tokens, scores: Scores) -> list[list[str]]:
    """Return each row's kept words or evidence clauses, in order. Only `paper` keeps repeats."""
    keywords, whole = [], shortener.settings.method == "evidence"
    for text, result in zip(tokens.texts, shortener.cut(tokens, scores), strict=True):
        words = [word for start, end in result.spans for word in _split_words(text[start:end], whole)]
        firsts = {word.casefold(): index for index, word in reversed(list(enumerate(words)))}
        keywords.append(
            words if shortener.settings.paper else [words[index] for index in sorted(firsts.values())]
        )
    return keywords


def read_keywords(given: str | Sequence[object] | None, clauses: bool = False) -> list[str]:
    """Parse keywords from a list, a JSON list in a string, or words between commas or spaces.

    With `clauses`, a string is split only at semicolons, and each clause stays whole.
    """
    if isinstance(given, str) and given.startswith("["):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, str):
        given = given.split(";") if clauses else _BETWEEN_WORDS.split(given)
    return [word for entry in given or [] if entry is not None for word in _split_words(str(entry), clauses)]


def _split_words(text: str, whole: bool) -> list[str]:
    words = text.split()
    return [" ".join(words)] if whole and words else words
