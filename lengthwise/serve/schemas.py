"""The bodies of requests and responses. No field of a request names a model, a path or a pattern."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from lengthwise.classification.settings import InferenceOptions
from lengthwise.core.settings import same_as
from lengthwise.generation.commands import Generate
from lengthwise.generation.settings import Sampling
from lengthwise.serve import settings as limits
from lengthwise.shortening.settings import Method, ShortenChoices

Text = Annotated[str, Field(max_length=limits.MAX_TEXT_CHARACTERS)]
Texts = Annotated[list[Text], Field(max_length=limits.MAX_TEXTS)]
Word = Annotated[str, Field(min_length=1, max_length=limits.MAX_WORD_CHARACTERS)]
Words = Annotated[list[Word], Field(max_length=limits.MAX_WORDS)]
WordsInLine = Annotated[str, Field(max_length=limits.MAX_WORDS * 20)]
Seed = Annotated[int, Field(ge=0, le=2**53)]
Span = tuple[int, int]
Label = bool | int | float | str


def _example(rules: dict[str, Any] | None = None, /, **body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body], **(rules or {})})


def _all_present(*names: str) -> dict[str, Any]:
    """Return a JSON Schema that requires these fields to be present and not null."""
    return {"required": list(names), "properties": {name: {"not": {"type": "null"}} for name in names}}


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _integral_float_to_int(cls, value: object) -> object:
        """Accept 40.0 as an integer, as JSON Schema does."""
        return (
            int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
        )


class InputsBody(Body):
    def only(self, rows: list[int]) -> Self:
        """Return a copy of the request with only the inputs at these indices."""
        columns = {name: getattr(self, name, None) for name in ("inputs", "pairs")}
        subset = {name: [column[row] for row in rows] for name, column in columns.items() if column}
        return self.model_copy(update=subset)


class TextsBody(InputsBody):
    inputs: Texts = Field(description="The texts. Each gets one result, in order.")
    pairs: Texts | None = Field(default=None, description="A second text for each input: as many as inputs.")

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.pairs is not None and len(self.pairs) != len(self.inputs):
            raise ValueError("Give as many pairs as inputs.")
        return self

    def characters(self) -> list[int]:
        """Return the number of characters in each input, including its pair."""
        if self.pairs is None:
            return [len(text) for text in self.inputs]
        return [len(text) + len(pair) for text, pair in zip(self.inputs, self.pairs, strict=True)]


class ShortenBody(TextsBody):
    model_config = _example(
        {"not": _all_present("keep", "max_tokens")},
        inputs=["The plot was thin, but the acting was superb."],
        keep=0.5,
    )

    method: Method | None = Field(
        default=None, description="One of the methods of /v1/info: its first, unless given."
    )
    keep: float | None = same_as(
        ShortenChoices, "keep", help="The share of tokens to keep: 0.5, or a saved shortener's."
    )
    max_tokens: int | None = same_as(
        ShortenChoices, "max_tokens", help="A fixed budget, in place of keep.", le=10**6
    )
    protect: Annotated[list[Word], Field(max_length=20)] = Field(
        default=[], description="Words that hold one of these strings are always kept. They are not patterns."
    )
    seed: Seed | None = Field(default=None, description="Decides what the method random keeps.")
    scores: bool = Field(default=False, description="Add each token's offsets and score.")


class ClassifyBody(TextsBody):
    model_config = _example(inputs=["The acting was superb."])

    whole_text: bool = same_as(InferenceOptions, "whole_text", False)
    explain: bool = Field(default=False, description="Add the evidence, and what the model read.")
    top: int | None = Field(
        default=None, ge=1, le=10**6, description="Add this many of the likeliest labels."
    )


class Prompt(Body):
    model_config = _example(
        {"oneOf": [_all_present("keywords"), _all_present("text")]}, keywords=["battery", "lasts"]
    )

    keywords: Words | WordsInLine | None = Field(
        default=None, description="The words to write from, as a list or in one string. Give these or a text."
    )
    text: Text | None = Field(default=None, description="A text to take the keywords from.")
    label: Word | Annotated[int, Field(ge=-(2**53), le=2**53)] | None = Field(
        default=None, description="The class to write for: one of generator_labels in /v1/info."
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.keywords is None) == (self.text is None):
            raise ValueError("Give keywords or a text, and not both.")
        return self


class GenerateBody(InputsBody):
    """Sampling fields that are left out have the defaults of `lengthwise generate`."""

    model_config = _example(inputs=[{"keywords": ["battery", "lasts", "charger"]}], max_new_tokens=40)

    inputs: Annotated[list[Prompt], Field(max_length=limits.MAX_GENERATED)] = Field(
        description="What to write from. Each gets one text, in order."
    )
    keep: float | None = same_as(Generate, "keep")
    max_new_tokens: int | None = same_as(Sampling, "max_new_tokens", le=limits.MAX_NEW_TOKENS)
    temperature: float | None = same_as(Sampling, "temperature")
    top_k: int | None = same_as(Sampling, "top_k", le=10**6)
    top_p: float | None = same_as(Sampling, "top_p")
    repetition_penalty: float | None = same_as(Sampling, "repetition_penalty")
    label_guidance: float | None = same_as(Sampling, "label_guidance")
    keyword_boost: float | None = same_as(Sampling, "keyword_boost")
    seed: Seed | None = Field(
        default=None, description="The same seed writes the same text. It is 0 unless given."
    )


class ShortText(BaseModel):
    text: str
    spans: list[Span] = Field(description="Start and end of each kept stretch, in Unicode code points.")
    tokens_in: int
    tokens_out: int
    pair: str | None = None
    pair_spans: list[Span] | None = None
    offsets: list[Span] | None = None
    scores: list[float] | None = None
    pair_offsets: list[Span] | None = None
    pair_scores: list[float] | None = None
    warning: str | None = Field(
        default=None, description="Given if the model doesn't fit this text's language."
    )


class Evidence(BaseModel):
    text: str = Field(description="What the model read of a clause.")
    spans: list[Span] = Field(description="Where those words are in the source.")
    start: int = Field(description="In Unicode code points.")
    end: int
    side: Literal["text", "pair"]
    weight: float = Field(
        description="The log-odds that it gives the answer over the runner-up, or what it adds to a number."
    )
    label: Label | None = Field(default=None, description="With several labels, the one that it supports.")


class Prediction(BaseModel):
    label: Label | list[Label] | None = Field(
        description="A list if the model gives several labels, and a regressor's number. Null for a blank "
        "text, and if the model abstains or rejects the text."
    )
    score: float | None
    scores: dict[str, float] = Field(description="Empty for a blank text, and from a regressor.")
    top_labels: list[Label] | None = None
    top_scores: list[float] | None = None
    abstained: bool = Field(description="Whether the score is under the model's threshold.")
    out_of_scope: bool | None = Field(
        default=None, description="Whether the text was rejected. Only a model that rejects texts gives it."
    )
    answered_by: str | None = Field(description="The stage: linear, embeddings or transformer.")
    tokens_read: int
    cut: bool = Field(description="Whether the text is past the model's limit, and was not read in full.")
    evidence: list[Evidence] | None = Field(
        default=None, description="The clauses that decided, strongest first."
    )
    reason: str | None = Field(default=None, description="Why that stage answered.")
    read: str | None = Field(default=None, description="What the model that answered was given.")
    read_pair: str | None = None


class GeneratedText(BaseModel):
    text: str
    keywords: list[str]
    prompt_was_cut: bool


class ShortTexts(BaseModel):
    results: list[ShortText]


class Predictions(BaseModel):
    results: list[Prediction]


class GeneratedTexts(BaseModel):
    results: list[GeneratedText]


class Health(BaseModel):
    status: str


class Info(BaseModel):
    methods: list[str]
    classifier_labels: list[str] | None
    classifier_predicts_number: bool = Field(default=False, description="A regressor has no labels.")
    classifier_reads_pairs: bool = False
    classifier_columns: list[str] | None = Field(
        default=None, description="The names of the text column, and of any pair column, in training."
    )
    classifier_threshold: float | None = Field(
        default=None, description="With several labels, each one from this score on is predicted."
    )
    classifier_min_score: float | None = Field(default=None, description="Under this score it abstains.")
    generator_labels: list[str] | None
    limits: dict[str, int]


class Error(BaseModel):
    error: str
    error_type: str
