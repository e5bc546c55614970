"""How a classifier is trained, and the two papers' own settings."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.settings import BERT_BASE, MINILM, ROBERTA_BASE, ModelName, Settings, Several, setting

CHECKPOINT_STEPS = 500
USUAL_BUDGET = 0.1

ClassWeight = Literal["auto", "none", "balanced"]
Metric = Literal["accuracy", "macro-f1", "micro-f1"]
LongText = Literal["all", "head", "head-tail", "shorten"]

_FINE_TUNING = ("epochs", "learning_rate", "batch_size", "weight_decay", "dropout", "warmup", "max_length")

# The stages from the cheapest up, each with the options that are of no use without it.
# A stage's code is the module of its name in `classification/stages`.
STAGES: dict[str, tuple[str, ...]] = {
    "linear": (),
    "embeddings": ("embedding_model",),
    "transformer": (*_FINE_TUNING, "long_text", "preset", "paper"),
}

# Fine-tuning needs about this many steps, and so many more for each class.
_LEAST_STEPS, _STEPS_A_CLASS = 300, 20
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 20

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
        "The peak rate.",
        shown="4e-5 x 768 / model width, up to twice that with many classes",
        gt=0,
        lt=1,
    )
    batch_size: int = setting(32, "Rows a step, over all workers.", ge=1)
    weight_decay: float = setting(0.01, "AdamW's.", ge=0)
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
        return self.epochs or _FEWEST_EPOCHS

    def rate_for(self, width: int, classes: int = 2) -> float:
        """A narrow model needs a higher rate: 4e-5 suits BERT base, and leaves BERT tiny undertrained.

        Many classes raise it, but at most to twice that, since a base model can diverge from about 1e-4.
        """
        for_classes = min(1 + math.log2(max(classes, 2) / 2) / 4, 2)
        return self.learning_rate or 4e-5 * 768 / width * for_classes

    def fitted_to(self, rows: int, classes: int, width: int) -> Self:
        """Fill in the epochs and the rate, if they weren't given, for a classifier of this size."""
        enough = math.ceil((_LEAST_STEPS + _STEPS_A_CLASS * classes) / math.ceil(rows / self.batch_size))
        epochs = self.epochs or min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS)
        return self.changed(epochs=epochs, learning_rate=self.rate_for(width, classes))


class ObjectiveSettings(Settings):
    panel = "Rare classes"

    class_weight: ClassWeight = setting(
        "auto", "balanced, none, or auto: balanced if a class has over 3 times another's rows."
    )
    metric: Metric | None = setting(
        None,
        "accuracy, macro-f1 or micro-f1: what choices on validation rows go by.",
        shown="macro-f1 with class weights, and micro-f1 for several labels",
    )


def _auto_as_none(given: Any) -> Any:
    return None if given == "auto" else given


class ClassifierChoices(ObjectiveSettings):
    """The kind of model, as the user asks for it."""

    panel = "Kind of model"

    linear: bool = setting(False, "Train the linear model alone, in seconds.")
    cascade: bool = setting(False, "Try every stage from the cheapest up, and keep those that help.")
    stages: Several[str] | None = setting(
        None,
        f"The stages to try, of {', '.join(STAGES)}.",
        metavar="STAGE,...",
        shown="all; with only a transformer's options, transformer",
    )
    embedding_model: ModelName = setting(
        MINILM, "The frozen sentence encoder of the embeddings stage.", shown="MiniLM", reads="model"
    )
    budget: Annotated[Annotated[float, Field(gt=0, le=1)] | None, BeforeValidator(_auto_as_none)] = setting(
        None,
        "Share of all tokens that each later stage may read. auto takes the least that is nearly the best.",
        metavar="SHARE",
        shown="auto",
    )
    long_text: LongText | None = setting(
        None,
        "What is read of a text past the limit: all, head, head-tail or shorten.",
        shown="all, or head with a preset",
    )
    min_precision: float | None = setting(
        None, "Abstain where that is needed for this share of the answers to be right.", gt=0, lt=1
    )


class ClassifierSettings(ClassifierChoices):
    """The choices, checked against each other."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(ways := [name for name in ("linear", "cascade", "stages") if getattr(self, name)]) > 1:
            raise ValueError(f"Each names the stages to train. Give --{ways[0]} or --{ways[1]}, not both.")
        if unknown := [name for name in self.stages or () if name not in STAGES]:
            raise ValueError(f"There is no stage {listed(unknown)}. Stages: {listed(STAGES)}.")
        if self.budget is not None and len(self.stage_names) == 1:
            raise ValueError("--budget is what a cascade's later stages read. Add --cascade.")
        if self.long_text not in (None, "all") and len(self.stage_names) > 1:
            raise ValueError("A cascade chooses what it reads of a long text. Leave out --long-text.")
        return self

    @property
    def stage_names(self) -> list[str]:
        """The stages to try, from the cheapest up."""
        if self.cascade:
            return list(STAGES)
        if self.linear:
            return ["linear"]
        return [name for name in STAGES if name in (self.stages or ("transformer",))]
