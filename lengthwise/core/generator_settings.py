"""How a generator is trained and sampled, and the attention paper's own settings."""

from typing import Any, Self

from pydantic import Field, model_validator

from lengthwise.core.settings import ModelName, Settings
from lengthwise.core.training_settings import TrainSettings

KEYWORD_SHARE = 0.1

_PAPER_TRAINING = {
    "model": "openai-community/gpt2-medium",
    "max_length": 1024,
    "learning_rate": 5e-4,
    "warmup": 100,
    "epochs": 5,
    "batch_size": 16,
    "weight_decay": 0,
    "blank_labels": 0,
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


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class GeneratorSettings(TrainSettings):
    """Everything that decides a trained generator, besides its rows and its shortener."""

    model: ModelName = "openai-community/gpt2"
    learning_rate: float | None = Field(3e-4, gt=0, lt=1)
    batch_size: int = Field(16, ge=1)
    max_length: int = Field(512, ge=32)
    validation_share: float = Field(0.05, ge=0, lt=1)
    blank_labels: float = Field(0.15, ge=0, le=1)  # the share of examples that show no label

    @classmethod
    def chosen(cls, paper: bool, **options: Any) -> Self:
        return cls.of(**(_PAPER_TRAINING if paper else {}) | _given(options))


class Sampling(Settings):
    """Everything that decides a generated text, besides the model and the prompt."""

    max_new_tokens: int = Field(200, ge=1)
    min_new_tokens: int = Field(1, ge=1)
    temperature: float = Field(0.8, ge=0, le=100)  # 0 takes the likeliest token
    top_k: int = Field(30, ge=0)  # 0 for no limit
    top_p: float = Field(0.9, gt=0, le=1)
    repetition_penalty: float = Field(1.2, ge=1, le=100)
    penalize_prompt: bool = False
    label_guidance: float = Field(3.0, ge=1, le=20)
    keyword_boost: float = Field(2.0, ge=0, le=20)
    seed: int = Field(0, ge=0)

    @classmethod
    def chosen(cls, paper: bool, **options: Any) -> Self:
        given = _given(options)
        values = (_PAPER_SAMPLING if paper else {}) | given
        if paper and "min_new_tokens" not in given:
            values["min_new_tokens"] = min(values["min_new_tokens"], values["max_new_tokens"])
        return cls.of(**values)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.min_new_tokens > self.max_new_tokens:
            raise ValueError("min_new_tokens is above max_new_tokens. Lower it, or raise the other.")
        return self
