"""Which classifier is trained and for what, and how a trained one is run."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lengthwise.core.columns import listed
from lengthwise.core.labels import label_name, renaming
from lengthwise.core.options import EngineOptions
from lengthwise.core.settings import (
    MINILM,
    ModelName,
    Settings,
    Several,
    same_as,
    setting,
)
from lengthwise.length_bias.settings import LengthSplitOptions
from lengthwise.networks.settings import LongText, TrainingOptions
from lengthwise.shortening.settings import ScorerOptions, ShortenFirstOptions

DEFAULT_BUDGET = 0.1

ClassWeight = Literal["auto", "none", "balanced"]
ClassMetric = Literal["accuracy", "macro-f1", "micro-f1"]
Metric = Literal[ClassMetric, "rmse"]

_FINE_TUNING = ("epochs", "learning_rate", "batch_size", "weight_decay", "dropout", "warmup", "max_length")

# The stages from the cheapest up, each with the options that are of no use without it.
# A stage's code is the module of its name in `classification/stages`.
STAGES: dict[str, tuple[str, ...]] = {
    "linear": (),
    "embeddings": ("embedding_model",),
    "transformer": (*_FINE_TUNING, "long_text", "preset", "paper"),
}


class ObjectiveSettings(Settings):
    panel = "Rare classes"

    class_weight: ClassWeight = setting(
        "auto", "balanced, none, or auto: balanced if a class has over 3 times another's rows."
    )
    metric: ClassMetric | None = setting(
        None,
        "accuracy, macro-f1 or micro-f1: the metric to optimise on validation rows.",
        shown="macro-f1 with class weights, and micro-f1 for several labels",
    )


def _auto_as_none(given: Any) -> Any:
    return None if given == "auto" else given


LabelName = Annotated[str | None, BeforeValidator(label_name)]


class TaskOption(Settings):
    task: Literal["classification", "regression"] | None = setting(
        None,
        "Whether the labels are classes, or numbers to predict.",
        shown="regression for many different fractions",
        metavar="classification|regression",
    )

    @property
    def labels_are_numbers(self) -> bool | None:
        """None leaves it to the labels."""
        return None if self.task is None else self.task == "regression"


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
        "Share of all tokens that each later stage may read. auto takes the smallest share "
        "that scores nearly as well as the best.",
        metavar="SHARE",
        shown="auto",
    )
    long_text: LongText | None = setting(
        None,
        "How to read a text over the token limit: all, head, head-tail or shorten.",
        shown="all, or head with a preset",
    )
    min_precision: float | None = setting(
        None, "Abstain on unsure rows, so that at least this share of the answers is right.", gt=0, lt=1
    )
    reject_rate: float | None = setting(
        None,
        "Reject rows that are unlike the training rows, at the price of this share of the known ones.",
        metavar="SHARE",
        gt=0,
        le=0.5,
    )
    out_of_scope_label: LabelName = setting(
        None, "The label of rows that belong to no class, and should be rejected.", metavar="LABEL"
    )

    @property
    def rejects(self) -> bool:
        return self.reject_rate is not None or self.out_of_scope_label is not None


# They mean nothing if the labels are numbers.
FOR_CLASSES = (
    *("class_weight", "metric", "budget", "min_precision", "reject_rate", "out_of_scope_label"),
    *("length_split", "short_class"),
)


class ClassifierSettings(ClassifierChoices):
    """The choices, checked against each other."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if len(ways := [name for name in ("linear", "cascade", "stages") if getattr(self, name)]) > 1:
            raise ValueError(f"Two options choose the stages. Give --{ways[0]} or --{ways[1]}, not both.")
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


def _label_map(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        return renaming(given)
    # A comma ends a pair only after its "=", so the model's label may hold one.
    values = [given] if isinstance(given, str) else given
    parts = [part for value in values for part in re.findall("[^=]*=[^,]*,?|[^=]+", str(value))]
    pairs = [part.strip(", ").partition("=") for part in parts if part.strip(", ")]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise ValueError("--label-map takes the model's label, =, and the data's: NEGATIVE=0,POSITIVE=1")
    return renaming({old.strip(): new.strip() for old, _, new in pairs})


class LabelMapOption(Settings):
    label_map: Annotated[dict[str, str] | None, BeforeValidator(_label_map)] = setting(
        None, "Rename the model's labels, as in NEGATIVE=0,POSITIVE=1.", metavar="OWN=DATA,..."
    )


class InferenceOptions(LabelMapOption):
    whole_text: bool = setting(False, "Don't apply the shortener that the model carries.")
    long_text: LongText | None = same_as(ClassifierChoices, "long_text", shown="as trained")
    half: bool | None = setting(None, "Predict in half precision.", shown="on a GPU")


class ClassifierOptions(
    ClassifierChoices, TrainingOptions, ScorerOptions, ShortenFirstOptions, LengthSplitOptions, EngineOptions
):
    """What `train` and `Classifier` both take."""
