"""Whether a model plainly doesn't fit the language of the texts, judged by its tokenizer."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.methods.languages import ENGLISH, LANGUAGES, Language, is_plainly_english, votes
from lengthwise.methods.tokenizer import Tokenizer

MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
MULTILINGUAL_SENTENCE_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_TEXTS_READ, _CHARACTERS_READ = 24, 300
_MISFIT_SHARE = 1 / 3  # of the texts, so that a stray foreign review is no cause
_UNKNOWN_SHARE = 1 / 4  # of a text's letters
_SHREDDED, _FEWEST_TOKENS = 2.5, 12  # letters a token: English has about 4
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")


def scoring_misfit(
    settings: ShortenSettings, tokenizer: Tokenizer, texts: Sequence[str | None], option: str = "--model"
) -> str | None:
    """`misfit` for the model that a shortener scores with."""
    better = MULTILINGUAL_SENTENCE_MODEL if settings.method == "similarity" else MULTILINGUAL_ENCODER
    return misfit(
        settings.model, tokenizer, texts, better=better, option=option, counts_only=not settings.needs_weights
    )


def misfit(
    model: str,
    tokenizer: Tokenizer,
    texts: Sequence[str | None],
    *,
    better: str = MULTILINGUAL_ENCODER,
    option: str = "--model",
    counts_only: bool = False,
) -> str | None:
    """A warning, if one is due. A model that only counts tokens must know the script alone."""
    spread = texts[:: len(texts) // _TEXTS_READ + 1]
    sample = [text[:_CHARACTERS_READ] for text in spread if text]
    doubtful = [text for text in sample if not is_plainly_english(text)]
    enough = max(1, _MISFIT_SHARE * len(sample))
    if len(doubtful) < enough:
        return None
    words = [_WORD.findall(text) for text in doubtful]
    tokens = tokenizer.tokenize([" ".join(own) for own in words])
    unknown_letters = (tokens.ends - tokens.starts) * (tokens.ids == tokenizer.unknown_id)
    unreadable = foreign = 0
    for text, own, start, end in zip(doubtful, words, tokens.bounds, tokens.bounds[1:], strict=False):
        letters = sum(map(len, own))
        # In ASCII, only a word that is too long is unknown.
        unknown = not text.isascii() and unknown_letters[start:end].sum() > _UNKNOWN_SHARE * letters
        shredded = end - start >= max(_FEWEST_TOKENS, letters / _SHREDDED)
        unreadable += unknown
        foreign += unknown or _is_foreign(text, len(own), shredded)

    cure = "Choose a model that was trained on their language."
    if model != better:
        cure = f"Choose a multilingual model, as with {option} {better}"
    if unreadable >= enough:
        return f"{model} can't read these texts: much of their script is missing from its vocabulary. {cure}"
    if foreign >= enough and not counts_only and _knows_english_alone(tokenizer):
        return f"{model} is a model for English, and these texts are in another language. {cure}"
    return None


def _is_foreign(text: str, words: int, shredded: bool) -> bool:
    """A known language clearly beats English, or the words are neither English nor in the vocabulary."""
    counted = votes(text)
    lead = max(counted.values(), default=0) - counted[ENGLISH]
    return lead >= 2 or (shredded and counted[ENGLISH] <= words / 8)


@lru_cache(maxsize=2)
def _knows_english_alone(tokenizer: Tokenizer) -> bool:
    return [language for language in LANGUAGES if _knows(tokenizer, language)] == [ENGLISH]


def _knows(tokenizer: Tokenizer, language: Language) -> bool:
    """A vocabulary made for a language has nearly all of its common words whole."""
    _, ids = tokenizer.encode([(" " * language.spaces).join(sorted(language.common))])
    return tokenizer.unknown_id not in ids and len(ids) <= 1.15 * len(language.common)
