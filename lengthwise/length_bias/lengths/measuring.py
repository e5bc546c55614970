"""Measuring rows, in one model's tokens or in words."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import counting_tokenizer, word_counter
from lengthwise.text.tokens import Ints, interleave

WORDS = "(words)"  # in place of a model's name, where words and punctuation marks are counted


def length_counter(model: str) -> Tokenizer:
    """Load a tokenizer that only measures lengths, without importing transformers if that can be avoided."""
    return word_counter() if model == WORDS else counting_tokenizer(model) or Tokenizer.load(model)


def length_unit(tokenizer: Tokenizer) -> str:
    return "words" if tokenizer.vocabulary_hash == word_counter().vocabulary_hash else "tokens"


def row_lengths(
    tokenizer: Tokenizer, texts: Sequence[str | None], pairs: Sequence[str | None] | None
) -> Ints:
    """Of the whole text, without special tokens. A pair's is that of both sides."""
    return tokenizer.count(interleave(texts, pairs)).reshape(-1, 1 if pairs is None else 2).sum(axis=1)


@dataclass(frozen=True)
class SavedSplit:
    """A length classifier, with the tokenizer whose tokens it counts."""

    classifier: LengthClassifier
    model: str
    vocabulary: str

    @classmethod
    def of(cls, classifier: LengthClassifier, model: str, tokenizer: Tokenizer) -> Self:
        return cls(classifier, model, f"{tokenizer.vocabulary_hash:016x}")

    @classmethod
    def restore(cls, stored: dict[str, Any] | None) -> Self | None:
        if stored is None:
            return None
        return cls(LengthClassifier(**stored["classifier"]), stored["model"], stored["vocabulary"])

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def tokenizer(self, at_hand: Tokenizer) -> Tokenizer:
        return at_hand if f"{at_hand.vocabulary_hash:016x}" == self.vocabulary else length_counter(self.model)
