"""How a generator is trained and sampled, and which classes `augment` fills out."""

from typing import Any, Literal, Self

from lengthwise.core.errors import UsageError
from lengthwise.core.settings import ModelName, Settings, same_as, setting
from lengthwise.networks.settings import TrainSettings
from lengthwise.shortening.settings import ShortenChoices

Prompts = Literal["keywords", "evidence"]

PROMPT_SHARES = {"keywords": 0.1, "evidence": 0.2}  # of a text's tokens; a clause needs more room than a word

_PAPER_TRAINING = {
    "model": "openai-community/gpt2-medium",
    "max_length": 1024,
    "learning_rate": 5e-4,
    "warmup": 100,
    "epochs": 5,
    "batch_size": 16,
    "weight_decay": 0,
    "blank_labels": 0,
    "validation_share": 0.05,
}
_PAPER_SAMPLING = {
    "min_new_tokens": 100,
    "max_new_tokens": 520,
    "top_k": 30,
    "top_p": 0.7,
    "temperature": 0.9,
    "repetition_penalty": 3.0,
    "penalize_prompt": True,
    "label_guidance": 1,
    "keyword_boost": 0,
}

SamplingName = Literal["guided", "plain", "varied"]

_SAMPLINGS: dict[SamplingName, dict[str, Any]] = {
    "guided": {},
    "plain": {"label_guidance": 1},
    "varied": {"label_guidance": 1, "temperature": 1, "top_k": 200, "top_p": 0.95},
}


class GeneratorSettings(TrainSettings):
    """Everything that decides a trained generator, besides its rows and its shortener."""

    panel = "Training"

    model: ModelName = setting(
        "openai-community/gpt2", "The causal language model to fine-tune.", reads="model"
    )
    epochs: int = same_as(TrainSettings, "epochs", 2, shown=None)
    learning_rate: float | None = same_as(TrainSettings, "learning_rate", 3e-4, shown=None)
    batch_size: int = same_as(TrainSettings, "batch_size", 16)
    max_length: int = setting(512, "Tokens of a prompt and its text.", ge=32)
    blank_labels: float = setting(0.15, "Share of examples that show no label.", ge=0, le=1)

    @classmethod
    def chosen(cls, paper: bool, **given: Any) -> Self:
        return cls.of(**(_PAPER_TRAINING if paper else {}) | given)


class Sampling(Settings):
    """Everything that decides a generated text, besides the model and the prompt."""

    panel = "Sampling"

    max_new_tokens: int = setting(200, "The most tokens in a generated text.", ge=1)
    min_new_tokens: int = setting(1, "The fewest tokens in a generated text.", ge=1)
    temperature: float = setting(0.8, "Higher is more random; 0 takes the likeliest token.", ge=0, le=100)
    top_k: int = setting(30, "Sample from this many of the likeliest tokens; 0 for all.", ge=0)
    top_p: float = setting(0.9, "Sample from the likeliest tokens, up to this total probability.", gt=0, le=1)
    repetition_penalty: float = setting(1.2, "The penalty on repeated tokens; 1 is none.", ge=1, le=100)
    penalize_prompt: bool = setting(
        False,
        "Count the keywords as repeats, as transformers does.",
        flags=("--penalize-prompt/--no-penalize-prompt",),
    )
    label_guidance: float = setting(
        3.0, "How strongly the label steers the text. 1 is off, and twice as fast.", ge=1, le=20
    )
    keyword_boost: float = setting(2.0, "Added to the logit of each unused keyword.", ge=0, le=20)
    seed: int = same_as(TrainSettings, "seed", 0)

    @classmethod
    def chosen(cls, paper: bool, **given: Any) -> Self:
        values = (_PAPER_SAMPLING if paper else {}) | given
        if paper and "min_new_tokens" not in given:
            values["min_new_tokens"] = min(values["min_new_tokens"], values["max_new_tokens"])
        sampling = cls.of(**values)
        if sampling.min_new_tokens > sampling.max_new_tokens:
            raise UsageError("min_new_tokens is above max_new_tokens. Lower it, or raise the other.")
        return sampling


class AugmentSettings(Settings):
    """The options that `augment` and `compare augmentation` share."""

    panel = "Generated rows"

    generator: ModelName = setting(
        GeneratorSettings.model_fields["model"].default,
        "A folder from `train-generator`, or a causal language model to train on the rows first.",
        metavar="MODEL",
        reads="model",
    )
    label: Any = setting(
        None, "A class to fill out. Repeatable.", shown="those under a third of the largest", repeats=True
    )
    fill_to: int | None = setting(
        None, "Fill out every class with fewer rows than this.", shown="the largest class's rows", ge=1
    )
    per_row: float = setting(2, "The most rows that a class gains for each of its own.", gt=0, le=100)
    max_new_tokens: int = same_as(Sampling, "max_new_tokens", 200)
    prompts: Prompts = setting(
        "keywords", "What the generator learns to write from: keywords, or evidence clauses."
    )
    generator_epochs: int = setting(2, "Epochs of the generator's training.", ge=1)
    scorer_model: ModelName | None = same_as(
        ShortenChoices, "model", help="The model that picks the keywords.", shown="BERT base"
    )

    def sampling_named(self, name: SamplingName, seed: int) -> Sampling:
        return Sampling.of(**_SAMPLINGS[name], max_new_tokens=self.max_new_tokens, seed=seed)
