"""How a classifier is trained, and the two papers' own settings."""

from typing import Any, Literal, Self

from pydantic import model_validator

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.settings import BERT_BASE, ROBERTA_BASE, ModelName, Settings, setting

CHECKPOINT_STEPS = 500

DEFAULT_BUDGET = 0.1

ClassWeight = Literal["auto", "none", "balanced"]
Metric = Literal["accuracy", "macro-f1"]
LongText = Literal["head", "head-tail", "shorten"]

_FIRST_SETTINGS = {
    *("model", "epochs", "learning_rate", "batch_size", "weight_decay", "warmup", "max_length"),
    *("validation_share", "seed", "half", "blank_labels"),
}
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
    dropout: float | None = setting(
        None, "Share of values dropped. 0 is quicker on a CPU.", shown="the model's own", ge=0, lt=1
    )
    warmup: float = setting(0.1, "Below 1 a share of the steps, or else a number of steps.", ge=0)
    max_length: int = setting(512, "Tokens that the classifier reads.", ge=8)
    validation_share: float = setting(0.1, "Share of IN to hold out.", ge=0, lt=1)
    seed: int = setting(0, "Decides every random choice.", ge=0)
    half: bool | None = setting(None, "Mixed precision.", shown="on GPUs, and CPUs with bfloat16")

    @classmethod
    def from_preset(cls, preset: str | None, **given: Any) -> Self:
        if preset and preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Presets: {listed(PRESETS)}.")
        return cls.of(**PRESETS.get(preset or "", {}) | given)

    def identity(self) -> dict[str, Any]:
        """What a resume compares. A newer setting counts only off its default, so older runs continue."""
        return {
            name: own
            for name, own in self.stored().items()
            if name in _FIRST_SETTINGS or own != type(self).model_fields[name].default
        }

    def rate_for(self, width: int) -> float:
        """A narrow model needs a higher rate: 4e-5 suits BERT base, and leaves BERT tiny undertrained."""
        return self.learning_rate or 4e-5 * 768 / width


class ObjectiveSettings(Settings):
    panel = "Rare classes"

    class_weight: ClassWeight = setting(
        "auto", "balanced, none, or auto: balanced if a class has over 3 times another's rows."
    )
    metric: Metric | None = setting(
        None,
        "accuracy or macro-f1: what choices on validation rows go by.",
        shown="macro-f1 with class weights",
    )


class ClassifierChoices(ObjectiveSettings):
    """As the user gives them."""

    panel = "Kind of model"

    linear: bool = setting(False, "Train the linear model alone, in seconds.")
    cascade: bool = setting(
        False, "Train the linear model, and a transformer for the rows that it finds hard."
    )
    budget: float | None = setting(
        None, "Share of all tokens that a cascade's transformer reads.", shown=str(DEFAULT_BUDGET), gt=0, le=1
    )
    long_text: LongText = setting(
        "head", "What is read of a text past the limit: head, head-tail or shorten."
    )


class ClassifierSettings(ClassifierChoices):
    """What kind of classifier is trained, and for what."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.linear and self.cascade:
            raise ValueError("A cascade includes the linear model. Give --linear or --cascade, not both.")
        if self.budget is not None and not self.cascade:
            raise ValueError("--budget is what a cascade's transformer reads. Add --cascade.")
        if self.long_text != "head" and self.kind != "transformer":
            raise ValueError(
                f"The linear model reads all of every text. Leave out --long-text or --{self.kind}."
            )
        return self

    @property
    def kind(self) -> str:
        return "linear" if self.linear else "cascade" if self.cascade else "transformer"

    @property
    def share(self) -> float:
        return self.budget or DEFAULT_BUDGET
