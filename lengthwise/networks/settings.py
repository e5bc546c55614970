"""How a network is fine-tuned, and the two papers' own settings."""

import math
from typing import Any, Literal, Self

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.options import OverwriteOption
from lengthwise.core.settings import BERT_BASE, ROBERTA_BASE, ModelName, Settings, setting

CHECKPOINT_STEPS = 500
LongText = Literal["all", "head", "head-tail", "shorten"]

# Fine-tuning needs about this many steps, and so many more for each class.
_MIN_STEPS, _STEPS_A_CLASS = 300, 20
_MIN_EPOCHS, _MAX_EPOCHS = 2, 20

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
    epochs: int | None = setting(
        None, "Passes over the rows.", shown="2 to 20, by the rows and classes, until validation stalls", ge=1
    )
    learning_rate: float | None = setting(
        None,
        "The peak learning rate.",
        shown="4e-5 x 768 / model width, up to twice that with many classes",
        gt=0,
        lt=1,
    )
    batch_size: int = setting(32, "Rows per step, over all workers.", ge=1)
    weight_decay: float = setting(0.01, "AdamW's weight decay.", ge=0)
    dropout: float | None = setting(
        None, "Share of values dropped. 0 is quicker on a CPU.", shown="the model's own", ge=0, lt=1
    )
    warmup: float = setting(0.1, "Below 1 a share of the steps, or else a number of steps.", ge=0)
    max_length: int = setting(512, "Tokens that the classifier reads.", ge=8)
    validation_share: float = setting(0.1, "Share of IN that a transformer does not learn from.", ge=0, lt=1)
    seed: int = setting(0, "Decides every random choice.", ge=0)
    half: bool | None = setting(None, "Mixed precision.", shown="on GPUs, and CPUs with bfloat16")

    @classmethod
    def from_preset(cls, preset: str | None, **given: Any) -> Self:
        if preset and preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Presets: {listed(PRESETS)}.")
        return cls.of(**PRESETS.get(preset or "", {}) | given)

    @property
    def epoch_count(self) -> int:
        return self.epochs or _MIN_EPOCHS

    def rate_for(self, width: int, classes: int = 2) -> float:
        """Return the peak learning rate: the user's, or else one chosen by model width and number of classes.

        A narrow model needs a higher rate: 4e-5 suits BERT base, and leaves BERT tiny undertrained.

        Many classes raise it, but at most to twice that, since a base model can diverge from about 1e-4.
        """
        for_classes = min(1 + math.log2(max(classes, 2) / 2) / 4, 2)
        return self.learning_rate or 4e-5 * 768 / width * for_classes

    def fitted_to(self, rows: int, classes: int, width: int) -> Self:
        """Fill in the epochs and the rate, if they weren't given, for a classifier of this size."""
        enough = math.ceil((_MIN_STEPS + _STEPS_A_CLASS * classes) / math.ceil(rows / self.batch_size))
        epochs = self.epochs or min(max(enough, _MIN_EPOCHS), _MAX_EPOCHS)
        return self.changed(epochs=epochs, learning_rate=self.rate_for(width, classes))


class TrainingOptions(TrainSettings):
    panel = "Training"

    preset: str | None = setting(
        None, f"A paper's settings: {', '.join(PRESETS)}.", shown="imdb with --paper"
    )

    @property
    def preset_name(self) -> str | None:
        return "imdb" if self.preset is None and getattr(self, "paper", False) else self.preset

    def train_settings(self) -> TrainSettings:
        return TrainSettings.from_preset(self.preset_name, **self.given(TrainSettings))


class CheckpointOptions(OverwriteOption):
    checkpoint_steps: int = setting(CHECKPOINT_STEPS, "Steps between checkpoints.", ge=1)
