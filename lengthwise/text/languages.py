"""The languages of `languages.toml`, and which of them a text is in."""

import tomllib
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain

_CHARACTERS_READ = 300
_PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys('.,;:!?¿¡()"«»„“”…<>', " ") | {"’": "'"})


@dataclass(frozen=True, eq=False)
class Language:
    """The word lists of one language. The fields are explained in `languages.toml`."""

    code: str
    name: str
    common: frozenset[str]
    letters: str = ""
    before: frozenset[str] = frozenset()
    around: frozenset[str] = frozenset()
    after: frozenset[str] = frozenset()
    exclusive: frozenset[str] = frozenset()
    conjunctions: frozenset[str] = frozenset()
    ordinal_after: frozenset[str] = frozenset()
    harmless: frozenset[str] = frozenset()
    spaces: bool = True

    @property
    def negations(self) -> frozenset[str]:
        return self.before | self.around | self.after


def _read() -> list[Language]:
    tables = tomllib.loads((files("lengthwise.text") / "languages.toml").read_text(encoding="utf-8"))
    for table in tables.values():
        table |= {key: frozenset(table[key].split()) for key in table.keys() - {"name", "letters", "spaces"}}
    return [Language(code, **table) for code, table in tables.items()]


LANGUAGES = _read()
ENGLISH = LANGUAGES[0]


def _languages_by_word() -> dict[str, list[Language]]:
    by_word: dict[str, list[Language]] = {}
    for language in LANGUAGES:
        if language.spaces:
            for word in language.common | language.negations | language.harmless:
                by_word.setdefault(word, []).append(language)
    return by_word


_BY_WORD = _languages_by_word()
_ENGLISH_ONLY = frozenset(word for word, languages in _BY_WORD.items() if languages == [ENGLISH])
_FOREIGN = frozenset(_BY_WORD) - ENGLISH.common - ENGLISH.negations


def _words(beginning: str) -> list[str]:
    return beginning.lower().translate(_PUNCTUATION_TO_SPACES).split()


def is_plainly_english(text: str) -> bool:
    """Return whether a text is clearly English, by a check that is quicker than `votes`."""
    beginning = text[:_CHARACTERS_READ]
    words = set(_words(beginning)) if beginning.isascii() else set()
    return len(words & _ENGLISH_ONLY) > len(words & _FOREIGN)


def votes(text: str) -> Counter[Language]:
    """Count each language's words in the text's beginning. Its special letters count as one more word."""
    beginning = text[:_CHARACTERS_READ]
    matches = [_BY_WORD[word] for word in _BY_WORD.keys() & _words(beginning)]
    counted = Counter(chain.from_iterable(matches))
    if not beginning.isascii():
        characters = set(beginning.lower())
        for language in LANGUAGES:
            if not characters.isdisjoint(language.letters):
                counted[language] += 1
            if not language.spaces:
                counted[language] += len(characters & language.common)
    return counted


def likely_languages(text: str) -> list[Language]:
    """Return the languages with the most votes, or only English if it ties or there are no votes."""
    if is_plainly_english(text):
        return [ENGLISH]
    counted = votes(text)
    max_votes = max(counted.values(), default=0)
    return (
        [ENGLISH]
        if counted[ENGLISH] == max_votes
        else [language for language in LANGUAGES if counted[language] == max_votes]
    )
