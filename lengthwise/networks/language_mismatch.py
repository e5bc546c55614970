"""Whether a model plainly doesn't fit the language of some texts."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import regex

from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.language_id import (
    CHARACTERS_READ,
    FOREIGN_SHARE,
    may_be_foreign,
    other_language,
    text_beginnings,
)
from lengthwise.text.languages import ENGLISH, LANGUAGES, Language, is_plainly_english

MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
MULTILINGUAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_UNKNOWN_SHARE = 1 / 4  # of a text's letters
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")


class Mismatch(IntEnum):
    """How badly a model fits some texts. A model that only counts tokens needs to know just their script."""

    NONE = 0
    LANGUAGE = 1
    SCRIPT = 2

    def matters(self, counts_only: bool) -> bool:
        return self is Mismatch.SCRIPT or (self is Mismatch.LANGUAGE and not counts_only)


def multilingual_model(method: str | None) -> str:
    """Return the multilingual replacement for an English default. `method` is the shortening method."""
    return MULTILINGUAL_SENTENCE_MODEL if method == "similarity" else MULTILINGUAL_ENCODER


def mismatch_warning(
    model: str,
    tokenizer: Tokenizer,
    texts: Sequence[str | None],
    *,
    better: str | None = MULTILINGUAL_ENCODER,
    option: str = "--model",
    counts_only: bool = False,
) -> str | None:
    """Return a warning if the model doesn't fit the texts' language, or else None."""
    found = overall_mismatch(tokenizer, texts)
    if not found.matters(counts_only):
        return None
    cure = f"Choose a multilingual model, as with {option} {better}"
    if better in (None, model):
        cure = f"Give {option} a model that was trained on their language."
    if found is Mismatch.SCRIPT:
        return f"{model} can't read these texts: much of their script is missing from its vocabulary. {cure}"
    return f"{model} is a model for English, and these texts are in another language. {cure}"


def overall_mismatch(tokenizer: Tokenizer, texts: Sequence[str | None]) -> Mismatch:
    """Return the worst mismatch that at least a third of the texts have."""
    if not may_be_foreign(texts):
        return Mismatch.NONE
    found = sorted(mismatches(tokenizer, text_beginnings(texts)), reverse=True)
    return found[math.ceil(FOREIGN_SHARE * len(found)) - 1]


def mismatches(tokenizer: Tokenizer, texts: Sequence[str | None]) -> list[Mismatch]:
    """Return the mismatch of each text, based on its first characters."""
    found = [Mismatch.NONE] * len(texts)
    doubtful = {
        row: text[:CHARACTERS_READ] for row, text in enumerate(texts) if text and not is_plainly_english(text)
    }
    if not doubtful:
        return found
    words_by_text = [_WORD.findall(text) for text in doubtful.values()]
    tokens = tokenizer.tokenize([" ".join(words) for words in words_by_text])
    unknown_letters = (tokens.ends - tokens.starts) * (tokens.ids == tokenizer.unknown_id)
    token_ranges = pairwise(tokens.bounds.tolist())
    for (row, text), words, (start, end) in zip(doubtful.items(), words_by_text, token_ranges, strict=True):
        letters = sum(map(len, words))
        # In ASCII, only a word that is too long is unknown.
        if not text.isascii() and unknown_letters[start:end].sum() > _UNKNOWN_SHARE * letters:
            found[row] = Mismatch.SCRIPT
        elif _knows_english_alone(tokenizer) and other_language(text):
            found[row] = Mismatch.LANGUAGE
    return found


@lru_cache(maxsize=2)
def _knows_english_alone(tokenizer: Tokenizer) -> bool:
    return [language for language in LANGUAGES if _knows(tokenizer, language)] == [ENGLISH]


def _knows(tokenizer: Tokenizer, language: Language) -> bool:
    """Return whether the vocabulary has nearly all of a language's common words as single tokens."""
    separator = " " if language.spaces else ""
    _, ids = tokenizer.encode([separator.join(sorted(language.common))])
    return tokenizer.unknown_id not in ids and len(ids) <= 1.15 * len(language.common)
