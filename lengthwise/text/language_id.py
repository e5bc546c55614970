"""Which language a text is in, by py3langid.

Its model takes half a second to load, so texts that are plainly English or very short never reach it.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from lengthwise.text.languages import ENGLISH, LANGUAGES, is_plainly_english

CHARACTERS_READ = 300
FOREIGN_SHARE = 1 / 3  # of the texts, so that a stray foreign review causes no warning

TEXTS_READ = 500
_MAIN_SHARE = 0.8
_MIN_BYTES = 10  # of a text's letters
_CLEAR_ODDS = 30  # of one language against another
_NO_LANGUAGE = "zxx"  # numbers, markup and ids
_NAMES = {language.code: language.name for language in LANGUAGES}
_CODES = {name: code for code, name in _NAMES.items()}


def other_language(text: str, expected: str = ENGLISH.code) -> str | None:
    """Return the ISO 639 code of the text's language, if that is clearly not the expected one."""
    probabilities = _probabilities(text[:CHARACTERS_READ])
    likeliest = next(iter(probabilities), _NO_LANGUAGE)
    if likeliest == _NO_LANGUAGE or probabilities[likeliest] < _CLEAR_ODDS * probabilities.get(expected, 0):
        return None
    return likeliest


def main_language(texts: Sequence[str | None]) -> str | None:
    """Name the language of nearly all texts, such as "English" or "th". Give None if they are mixed."""
    sample = [text for text in text_beginnings(texts) if _has_words(text)]
    if not sample:
        return None
    if not may_be_foreign(sample):
        return ENGLISH.name
    ((code, _),) = Counter(next(iter(_probabilities(text))) for text in sample).most_common(1)
    fitting = sum(other_language(text, code) is None for text in sample)
    return _NAMES.get(code, code) if fitting >= _MAIN_SHARE * len(sample) and code != _NO_LANGUAGE else None


def language_warning(trained: str | None, texts: Sequence[str | None]) -> str | None:
    """Return a warning if many of the texts are clearly not in the `main_language` of the training rows."""
    if trained is None or (trained == ENGLISH.name and not may_be_foreign(texts)):
        return None
    sample, expected = text_beginnings(texts), _CODES.get(trained, trained)
    if expected in _identifier().labels:
        others = Counter(filter(None, (other_language(text, expected) for text in sample)))
    else:  # a stored name such as "Cyrillic script", which tells only whether it could be English
        others = Counter(
            ENGLISH.code for text in sample if is_plainly_english(text) and "Latin" not in trained
        )
    if others.total() < max(1, FOREIGN_SHARE * len(sample)):
        return None
    return (
        f"The model learnt from texts in {_display_name(trained)}, and these are in "
        f"{_display_name(others.most_common(1)[0][0])}. Its answers may be little better than guesses. "
        "Train on rows in their language."
    )


def may_be_foreign(texts: Sequence[str | None]) -> bool:
    """Return whether many of the texts may not be English, by a quick check that loads no model."""
    sample = text_beginnings(texts)
    return sum(not is_plainly_english(text) for text in sample) >= max(1, FOREIGN_SHARE * len(sample))


def text_beginnings(texts: Sequence[str | None]) -> list[str]:
    """Return the beginnings of an evenly spaced sample of the texts."""
    step = max(1, -(-len(texts) // TEXTS_READ))
    return [text[:CHARACTERS_READ] for text in texts[::step] if text]


def _display_name(language: str) -> str:
    is_code = len(language) <= 3
    return _NAMES.get(language, f"the language with the ISO 639 code {language!r}" if is_code else language)


def _has_words(text: str) -> bool:
    return len("".join(filter(str.isalpha, text)).encode()) >= _MIN_BYTES


@lru_cache(maxsize=TEXTS_READ)
def _probabilities(beginning: str) -> dict[str, float]:
    """Return each language's probability, the likeliest first. A text of few letters has none."""
    if is_plainly_english(beginning):
        return {ENGLISH.code: 1.0}
    return dict(_identifier().rank(beginning)) if _has_words(beginning) else {}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
