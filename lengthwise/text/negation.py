"""Finding which word negates which, since a word that is kept without its "not" says the opposite."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.text.characters import CLAUSE_END, UNSPACED, Characters
from lengthwise.text.languages import ENGLISH, LANGUAGES, Language, likely_languages

_WORDS_REACHED = 3  # enough for "not a very good"
_CHARACTERS_AHEAD, _CHARACTERS_BACK = 5, 7  # enough for 没有任何问题 and おすすめはできません
_APOSTROPHES = ("'", "’", "‘", "´", "`", "ʼ", "＇", "\\'", "''")
_NEGATING = ("before", "after")

# An entry of a language without spaces, as found in a text: the list that it is from, its start and its end.
Entry = tuple[str, int, int]
# A negation's word, how many words it reaches back and ahead, and the conjunctions that end it sooner.
_Negation = tuple[int, int, int, frozenset[str]]


def _spellings() -> dict[str, tuple[str, list[Language]]]:
    """Map each way to type a negation to its listed spelling, and the languages that have it."""
    spellings: dict[str, tuple[str, list[Language]]] = {}
    for word in {word for language in LANGUAGES if language.spaces for word in language.negations}:
        typed = [unicodedata.normalize("NFD", word), *(word.replace("'", mark) for mark in _APOSTROPHES)]
        languages = [language for language in LANGUAGES if word in language.negations]
        spellings |= dict.fromkeys(typed, (word, languages))
    return spellings


def _signature(first: Ints, second: Ints, last: Ints, length: Ints) -> Ints:
    """Pack three of a word's letters and its length into a cheap hash that ignores case."""
    return (first & 31) << 13 | (second & 31) << 8 | (last & 31) << 3 | length & 7


_SPELLINGS = _spellings()
_AMBIGUOUS = {word for word, languages in _SPELLINGS.values() if len(languages) > 1}.union(
    *(language.exclusive | language.harmless for language in LANGUAGES)
)
_SIGNATURES = np.zeros(1 << 18, bool)
_SIGNATURE_PARTS = np.array([(*map(ord, word[:2] + word[-1]), len(word)) for word in _SPELLINGS])
_SIGNATURES[_signature(*_SIGNATURE_PARTS.T)] = True

_UNSPACED_KINDS = {
    entry: kind
    for language in LANGUAGES
    for kind in (*_NEGATING, "conjunctions", "harmless")
    for entry in (() if language.spaces else getattr(language, kind))
}
# The longest entry wins, so that 非常 ("very") hides its 非.
_UNSPACED_ENTRY = re.compile("|".join(sorted(_UNSPACED_KINDS, key=len, reverse=True)))


def may_negate(word: str) -> bool:
    """Return whether the word is a negation in any language."""
    kinds = (_UNSPACED_KINDS[entry] for entry in _UNSPACED_ENTRY.findall(word))
    return word.lower() in _SPELLINGS or any(kind in _NEGATING for kind in kinds)


def _language_of(negation: str, languages: list[Language], text_languages: list[Language]) -> Language | None:
    """Return the language in which a word is a negation here, or None if it is none in this text.

    `languages` list the word as a negation, and `text_languages` are those that the text may be in.
    """
    if all(negation in language.harmless for language in text_languages):
        return None
    likely = [language for language in text_languages if language in languages]
    return next(
        iter(likely or [language for language in languages if negation not in language.exclusive]), None
    )


def unspaced_entries(characters: Characters) -> list[Entry]:
    """Find the listed words of languages without spaces, such as Chinese and Japanese."""
    if not (characters.flags & UNSPACED).any():
        return []
    return [
        (_UNSPACED_KINDS[entry[0]], *entry.span()) for entry in _UNSPACED_ENTRY.finditer(characters.joined)
    ]


def within_negations(entries: list[Entry]) -> list[int]:
    """Return the positions at which a cut would split a negation, such as ません."""
    return [at for kind, start, end in entries if kind in _NEGATING for at in range(start + 1, end)]


def find_negators(
    characters: Characters, starts: Ints, ends: Ints, entries: list[Entry]
) -> tuple[Ints, Mask]:
    """Return, for each word, the index of the word that negates it (or -1), and whether it is a negation."""
    negators, negates = np.full(len(starts), -1), np.zeros(len(starts), bool)
    negations = [*_spaced(characters, starts, ends), *_unspaced(entries, starts.data, ends.data)]
    if not negations:
        return negators, negates
    opens_clause = _clause_openers(characters, starts, ends, entries).data
    joined, start_of, end_of = characters.joined, starts.data, ends.data
    # The nearest negation wins, and in a tie the later one: the "pas" of "ne marche pas".
    # A negation that applies backwards has no negator itself, so that no two words negate each other.
    nearest = {source: (0, 0, -1) for source, back, _, _ in negations if back}
    for source, back, ahead, conjunctions in negations:
        for step, reach in ((-1, back), (1, ahead)):
            for distance in range(1, reach + 1):
                word = source + step * distance
                if (
                    opens_clause[word + (step < 0)]
                    or joined[start_of[word] : end_of[word]].lower() in conjunctions
                ):
                    break
                if word not in nearest or (distance, step, source) < nearest[word]:
                    nearest[word] = (distance, step, source)
    negators[list(nearest)] = [source for _, _, source in nearest.values()]
    negates[[source for source, _, _, _ in negations]] = True
    return negators, negates


def _spaced(characters: Characters, starts: Ints, ends: Ints) -> Iterator[_Negation]:
    """Yield the negations of languages that put spaces between words."""
    # Few words share a negation's signature, so few have to be compared as strings.
    codes = characters.codes
    signatures = _signature(codes.take(starts), codes[1:].take(starts), codes.take(ends - 1), ends - starts)
    words = _SIGNATURES.take(signatures).nonzero()[0]
    columns = (words, characters.text_at(starts[words]), starts[words], ends[words])
    text_languages: dict[int, list[Language]] = {}
    for word, text, start, end in zip(*(column.tolist() for column in columns), strict=True):
        if not (known := _SPELLINGS.get(characters.joined[start:end].lower())):
            continue
        listed, languages = known
        language: Language | None = languages[0]
        # An early "the" shows that the text is English, without detecting its language.
        if listed in _AMBIGUOUS and not (language is ENGLISH and " the " in characters.texts[text][:400]):
            text_languages[text] = text_languages.get(text) or likely_languages(characters.texts[text])
            language = _language_of(listed, languages, text_languages[text])
        if language:
            back = 0 if listed in language.before else _WORDS_REACHED
            ahead = 0 if listed in language.after else _WORDS_REACHED
            yield word, back, ahead, language.conjunctions


def _unspaced(entries: list[Entry], starts: Sequence[int], ends: Sequence[int]) -> Iterator[_Negation]:
    """Yield the negations of languages without spaces.

    Their scope is measured in characters, since tokenizers differ in what a word is.
    """
    for kind, start, end in entries:
        word = bisect_right(ends, start)
        if bisect_right(starts, start) <= word:  # in no word, as within a tag
            continue
        if kind == "before":
            yield word, 0, bisect_left(starts, end + _CHARACTERS_AHEAD) - 1 - word, frozenset()
        elif kind == "after":
            yield word, word - bisect_right(ends, start - _CHARACTERS_BACK), 0, frozenset()


def _clause_openers(characters: Characters, starts: Ints, ends: Ints, entries: list[Entry]) -> Mask:
    """Mark each word, and the batch's end, if a clause or a text ends just before it."""
    stops, opens = characters.where(CLAUSE_END), np.zeros(len(starts) + 1, bool)
    following = starts.searchsorted(stops, "right")
    opens[following[stops >= ends[following - 1]]] = True
    opens[starts.searchsorted(characters.bases)] = True
    opens[starts.searchsorted([end for kind, _, end in entries if kind == "conjunctions"])] = True
    return opens
