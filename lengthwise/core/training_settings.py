"""How a classifier is trained, and the two papers' own settings."""

from typing import Any, Self

from pydantic import Field

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.settings import BERT_BASE, ModelName, Settings

_ROBERTA = {"model": "FacebookAI/roberta-base", "epochs": 2, "batch_size": 8, "weight_decay": 0}

PRESETS: dict[str, dict[str, Any]] = {
    # The attention paper names "the default parameters" for IMDB, which we take to be transformers'.
    "imdb": {"learning_rate": 5e-5, "epochs": 3, "batch_size": 8, "weight_decay": 0, "warmup": 0},
    "arxiv": {
        "model": "allenai/scibert_scivocab_uncased",
        "learning_rate": 3e-5,
        "epochs": 5,
        "batch_size": 16,
        "warmup": 0,
        "validation_share": 0.3,
    },
    "amazon": _ROBERTA | {"learning_rate": 5e-5, "warmup": 0.1},
    "yelp": _ROBERTA | {"learning_rate": 1e-5, "warmup": 35_000},
}


class TrainSettings(Settings):
    """Everything that decides a trained model, besides its rows and its shortener."""

    model: ModelName = BERT_BASE
    epochs: int = Field(2, ge=1)
    learning_rate: float | None = Field(None, gt=0, lt=1)  # None: from the model's width
    batch_size: int = Field(32, ge=1)  # rows a step, over all workers
    weight_decay: float = Field(0.01, ge=0)
    warmup: float = Field(0.1, ge=0)  # below 1 a share of the steps, or else a number of steps
    max_length: int = Field(512, ge=8)
    validation_share: float = Field(0.1, ge=0, lt=1)
    seed: int = Field(0, ge=0)
    half: bool | None = None  # None: on GPUs only

    @classmethod
    def from_preset(cls, preset: str | None, **given: Any) -> Self:
        if preset is not None and preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Presets: {listed(PRESETS)}.")
        return cls.of(**PRESETS.get(preset or "", {}) | {k: v for k, v in given.items() if v is not None})

    def rate_for(self, width: int) -> float:
        """A narrow model needs a higher rate: 4e-5 suits BERT base, and leaves BERT tiny undertrained."""
        return self.learning_rate or 4e-5 * 768 / width
