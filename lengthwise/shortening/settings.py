"""The shortening methods, and their settings."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from lengthwise.core.settings import BERT_BASE, MINILM, ModelName, Settings, same_as, setting

DEFAULT_KEEP = 0.5


@dataclass(frozen=True)
class ShorteningMethod:
    scorer: str  # MODULE:NAME in `scoring`, which makes a `Scorer` of settings, tokenizer and device
    model: str = BERT_BASE
    needs_weights: bool = False
    uses_attention: bool = False
    learns: bool = False  # from labelled rows


METHODS = {
    "attention": ShorteningMethod("attention:load", needs_weights=True, uses_attention=True),
    "guided": ShorteningMethod("attention:load", needs_weights=True, uses_attention=True, learns=True),
    "evidence": ShorteningMethod("controls:Even", learns=True),
    "similarity": ShorteningMethod("similarity:SimilarityScorer", MINILM, needs_weights=True),
    "head": ShorteningMethod("controls:Head"),
    "head-tail": ShorteningMethod("controls:HeadTail"),
    "random": ShorteningMethod("controls:Random"),
}

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*METHODS]
Patterns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class ShortenChoices(Settings):
    """The shortening options as the user gives them. Names of stored runs depend on the fields' order."""

    panel = "Shortening"

    method: Method = setting("attention", ", ".join(METHODS) + ".")
    keep: float | None = setting(None, "Share of each text's tokens to keep.", shown="0.5", gt=0, le=1)
    max_tokens: int | None = setting(None, "A fixed budget, in place of --keep.", ge=1)
    model: ModelName = setting(
        BERT_BASE, "The model that scores the words.", shown="BERT base; MiniLM for similarity", reads="model"
    )
    layer: int = setting(1, "The layer whose attention scores the words; 1 is by far the fastest.", ge=1)
    protect: Patterns = setting((), "Always keep the words that match. Repeatable.", metavar="REGEX")
    paper: bool = setting(
        False, "Follow the paper: keep word pieces of the first 512 tokens, and protect none."
    )
    lowest: bool = setting(False, "Keep the lowest-scoring words instead, as a baseline.")
    seed: int = setting(0, "The seed of every random choice.", ge=0)
    half: bool = setting(False, "Run models in half precision.")


class ShortenSettings(ShortenChoices):
    """Everything that decides what a text is shortened to."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = dict(given)
        if values.get("keep") is None and values.get("max_tokens") is None:
            values["keep"] = DEFAULT_KEEP
        if method := METHODS.get(values.get("method", "")):
            values.setdefault("model", method.model)
        return values

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.keep is not None and self.max_tokens is not None:
            raise ValueError("Give one budget, keep or max_tokens, not both.")
        if self.paper and self.protect:
            raise ValueError("The paper's procedure protects nothing: leave out paper or protect.")
        if self.paper and self.method == "evidence":
            raise ValueError("The paper doesn't have the method evidence: leave out paper.")
        if self.layer != 1 and not self.uses_attention:
            raise ValueError(f"Method {self.method} doesn't use attention: leave out layer.")
        for pattern in self.protect:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"protect: {pattern!r} is not a regular expression ({error}).") from None
        return self

    @property
    def uses_attention(self) -> bool:
        return METHODS[self.method].uses_attention

    @property
    def learns(self) -> bool:
        return METHODS[self.method].learns

    @property
    def needs_weights(self) -> bool:
        return METHODS[self.method].needs_weights


class SavedShortenerOption(Settings):
    panel = "Shortening"

    shortener: Any = setting(
        None, "A saved shortener, or a model that has one.", metavar="DIR", reads="model"
    )


class ScorerOptions(Settings):
    panel = "Shortening"

    scorer_model: ModelName | None = same_as(ShortenChoices, "model", shown="BERT base")
    paper: bool = same_as(ShortenChoices, "paper", False)


class ShortenFirstOptions(SavedShortenerOption):
    panel = "Shortening"

    shorten: Method | None = setting(None, "Train on text shortened by this method.", metavar="METHOD")
    keep: float | None = same_as(ShortenChoices, "keep")
    max_tokens: int | None = same_as(ShortenChoices, "max_tokens")
    layer: int | None = same_as(ShortenChoices, "layer")
    protect: Patterns = same_as(ShortenChoices, "protect", ())
    lowest: bool = same_as(ShortenChoices, "lowest", False)
