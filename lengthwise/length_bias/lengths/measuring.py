"""Counting lengths in a model's tokens or in words, and saving a length split with its unit."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import counting_tokenizer, word_counter

WORDS = "(words)"  # in place of a model's name, where words and punctuation marks are counted


def length_counter(model: str) -> Tokenizer:
    """Load a tokenizer that only measures lengths, without importing transformers if that can be avoided."""
    return word_counter() if model == WORDS else counting_tokenizer(model) or Tokenizer.load(model)


def length_unit(tokenizer: Tokenizer) -> str:
    return "words" if tokenizer.vocabulary_hash == word_counter().vocabulary_hash else "tokens"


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
