"""Which language texts are in, and whether a model plainly doesn't fit it."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import regex

from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.methods.languages import ENGLISH, LANGUAGES, Language, is_plainly_english, votes
from lengthwise.methods.tokenizer import Tokenizer

MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
MULTILINGUAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_TEXTS_READ, _CHARACTERS_READ = 100, 300
_MISFIT_SHARE = 1 / 3  # of the texts, so that a stray foreign review is no cause
_MAIN_SHARE = 0.8  # of the texts whose script can be told
_UNKNOWN_SHARE = 1 / 4  # of a text's letters
_SHREDDED, _FEWEST_TOKENS = 2.5, 12  # letters a token: English has about 4
_FEWEST_LETTERS = 10  # to tell a text's script by
_CLEAR_LEAD = 2  # in common words, of one language over another
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")

# Trained models store these names.
_LATIN, _UNLISTED = "Latin script", "a language other than English"
_SCRIPT_NAMES = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}
_IN_LATIN_SCRIPT = {_LATIN, _UNLISTED} | {
    language.name for language in LANGUAGES if min(language.common).isascii()
}


class Misfit(IntEnum):
    """How far a model is from texts. One that only counts tokens must know their script alone."""

    NONE = 0
    LANGUAGE = 1
    SCRIPT = 2

    def matters(self, counts_only: bool) -> bool:
        return self is Misfit.SCRIPT or (self is Misfit.LANGUAGE and not counts_only)


def main_language(texts: Sequence[str | None]) -> str | None:
    """The language of nearly all texts, such as "English", or else their script. None if they are mixed."""
    found = Counter(filter(None, map(_language_of, _sample(texts))))
    if not found:
        return None
    in_latin_script = sum(found[name] for name in _IN_LATIN_SCRIPT)
    told = found - Counter({_LATIN: found[_LATIN]})
    for name, count in told.most_common(1):
        fitting = sum(others for other, others in found.items() if not _differs(name, other))
        if count >= _MISFIT_SHARE * found.total() and fitting >= _MAIN_SHARE * found.total():
            return name
    return _LATIN if in_latin_script >= _MAIN_SHARE * found.total() else None


def language_warning(trained: str | None, texts: Sequence[str | None]) -> str | None:
    """A warning, if many of the texts are clearly not in the `main_language` of a model's training rows."""
    if trained is None:
        return None
    sample = _sample(texts)
    others = Counter(name for name in map(_language_of, sample) if name and _differs(trained, name))
    if others.total() < max(1, _MISFIT_SHARE * len(sample)):
        return None
    return (
        f"The model learnt from texts in {trained}, and these are in {others.most_common(1)[0][0]}. "
        "Its answers may be little better than guesses. Train on rows in their language."
    )


def _language_of(text: str) -> str | None:
    """Its language if that is clear, or else its script. None for a text of few letters."""
    if is_plainly_english(text):
        return ENGLISH.name
    words = _WORD.findall(unicodedata.normalize("NFKC", text))
    names = [unicodedata.name(letter, "UNKNOWN").split()[0] for letter in "".join(words)]
    scripts = Counter(_SCRIPT_NAMES.get(name, f"{name.title()} script") for name in names)
    if scripts["Japanese"]:  # which is written with Chinese characters too
        scripts["Japanese"] += scripts.pop("Chinese", 0)
    if scripts.total() < _FEWEST_LETTERS:
        return None
    if (script := scripts.most_common(1)[0][0]) != _LATIN:
        return script
    counted = votes(text)
    first, second = sorted(LANGUAGES, key=counted.__getitem__, reverse=True)[:2]
    if counted[first] - counted[second] >= _CLEAR_LEAD and first.name in _IN_LATIN_SCRIPT:
        return first.name
    is_accented = sum(not word.isascii() for word in words) >= max(4, len(words) / 6)
    return _UNLISTED if is_accented and not counted[ENGLISH] else _LATIN


def _differs(first: str, second: str) -> bool:
    both = {first, second}
    if both <= _IN_LATIN_SCRIPT and (_LATIN in both or (_UNLISTED in both and ENGLISH.name not in both)):
        return False
    return first != second


def multilingual_model(method: str) -> str:
    """What takes the place of a shortening method's English default."""
    return MULTILINGUAL_SENTENCE_MODEL if method == "similarity" else MULTILINGUAL_ENCODER


def scoring_misfit(
    settings: ShortenSettings, tokenizer: Tokenizer, texts: Sequence[str | None], option: str = "--model"
) -> str | None:
    """`misfit` for the model that a shortener scores with."""
    better = multilingual_model(settings.method)
    return misfit(
        settings.model, tokenizer, texts, better=better, option=option, counts_only=not settings.needs_weights
    )


def misfit(
    model: str,
    tokenizer: Tokenizer,
    texts: Sequence[str | None],
    *,
    better: str | None = MULTILINGUAL_ENCODER,
    option: str = "--model",
    counts_only: bool = False,
) -> str | None:
    """A warning, if one is due."""
    found = overall_misfit(tokenizer, texts)
    if not found.matters(counts_only):
        return None
    cure = f"Choose a multilingual model, as with {option} {better}"
    if better in (None, model):
        cure = f"Give {option} a model that was trained on their language."
    if found is Misfit.SCRIPT:
        return f"{model} can't read these texts: much of their script is missing from its vocabulary. {cure}"
    return f"{model} is a model for English, and these texts are in another language. {cure}"


def may_be_foreign(texts: Sequence[str | None]) -> bool:
    """A quick look without a tokenizer, which nearly all English inputs pass."""
    sample = _sample(texts)
    return sum(not is_plainly_english(text) for text in sample) >= max(1, _MISFIT_SHARE * len(sample))


def overall_misfit(tokenizer: Tokenizer, texts: Sequence[str | None]) -> Misfit:
    """The worst that a third of the texts reach."""
    if not may_be_foreign(texts):
        return Misfit.NONE
    found = sorted(misfits(tokenizer, _sample(texts)), reverse=True)
    return found[math.ceil(_MISFIT_SHARE * len(found)) - 1]


def misfits(tokenizer: Tokenizer, texts: Sequence[str | None]) -> list[Misfit]:
    """One for each text, judged by its beginning."""
    found = [Misfit.NONE] * len(texts)
    doubtful = {
        row: text[:_CHARACTERS_READ]
        for row, text in enumerate(texts)
        if text and not is_plainly_english(text)
    }
    if not doubtful:
        return found
    words_by_text = [_WORD.findall(text) for text in doubtful.values()]
    tokens = tokenizer.tokenize([" ".join(words) for words in words_by_text])
    unknown_letters = (tokens.ends - tokens.starts) * (tokens.ids == tokenizer.unknown_id)
    stretches = pairwise(tokens.bounds.tolist())
    for (row, text), words, (start, end) in zip(doubtful.items(), words_by_text, stretches, strict=True):
        letters = sum(map(len, words))
        shredded = end - start >= max(_FEWEST_TOKENS, letters / _SHREDDED)
        # In ASCII, only a word that is too long is unknown.
        if not text.isascii() and unknown_letters[start:end].sum() > _UNKNOWN_SHARE * letters:
            found[row] = Misfit.SCRIPT
        elif _is_foreign(text, len(words), shredded) and _knows_english_alone(tokenizer):
            found[row] = Misfit.LANGUAGE
    return found


def _sample(texts: Sequence[str | None]) -> list[str]:
    """The beginnings of evenly spread texts."""
    return [text[:_CHARACTERS_READ] for text in texts[:: len(texts) // _TEXTS_READ + 1] if text]


def _is_foreign(text: str, words: int, shredded: bool) -> bool:
    """A known language clearly beats English, or the words are neither English nor in the vocabulary."""
    counted = votes(text)
    lead = max(counted.values(), default=0) - counted[ENGLISH]
    return lead >= _CLEAR_LEAD or (shredded and counted[ENGLISH] <= words / 8)


@lru_cache(maxsize=2)
def _knows_english_alone(tokenizer: Tokenizer) -> bool:
    return [language for language in LANGUAGES if _knows(tokenizer, language)] == [ENGLISH]


def _knows(tokenizer: Tokenizer, language: Language) -> bool:
    """A vocabulary made for a language has nearly all of its common words whole."""
    separator = " " if language.spaces else ""
    _, ids = tokenizer.encode([separator.join(sorted(language.common))])
    return tokenizer.unknown_id not in ids and len(ids) <= 1.15 * len(language.common)
