"""How a classifier is trained, and the two papers' own settings."""

from typing import Any, Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.settings import BERT_BASE, ROBERTA_BASE, ModelName, Settings, setting

CHECKPOINT_STEPS = 500

_ROBERTA = {"model": ROBERTA_BASE, "epochs": 2, "batch_size": 8, "weight_decay": 0}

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

    panel = "Training"

    model: ModelName = setting(BERT_BASE, "The encoder to fine-tune.", shown="BERT base", reads="model")
    epochs: int = setting(2, "Passes over the rows.", ge=1)
    learning_rate: float | None = setting(
        None, "The peak rate.", shown="4e-5 x 768 / model width", gt=0, lt=1
    )
    batch_size: int = setting(32, "Rows a step, over all workers.", ge=1)
    weight_decay: float = setting(0.01, "AdamW's.", ge=0)
    warmup: float = setting(0.1, "Below 1 a share of the steps, or else a number of steps.", ge=0)
    max_length: int = setting(512, "Tokens that the classifier reads.", ge=8)
    validation_share: float = setting(0.1, "Share of IN to hold out.", ge=0, lt=1)
    seed: int = setting(0, "Decides every random choice.", ge=0)
    half: bool | None = setting(None, "Mixed precision.", shown="on GPUs")

    @classmethod
    def from_preset(cls, preset: str | None, **given: Any) -> Self:
        if preset and preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Presets: {listed(PRESETS)}.")
        return cls.of(**PRESETS.get(preset or "", {}) | given)

    def rate_for(self, width: int) -> float:
        """A narrow model needs a higher rate: 4e-5 suits BERT base, and leaves BERT tiny undertrained."""
        return self.learning_rate or 4e-5 * 768 / width
