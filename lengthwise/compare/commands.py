"""The commands under `compare`, and their options."""

from typing import Annotated

from pydantic import Field

from lengthwise.classification.settings import DEFAULT_BUDGET, ClassifierChoices, LabelMapOption, LabelName
from lengthwise.compare.settings import ComparisonOptions, SeededComparison, VariantComparison
from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import ModelName, Several, same_as, setting
from lengthwise.generation.settings import AugmentSettings, SamplingName
from lengthwise.length_bias.settings import LengthSplitOptions, RebalanceSettings
from lengthwise.shortening.settings import ScorerOptions


class CompareModels(Command, o.OverwriteOption, o.LabelledOptions, o.EngineOptions):
    """Is the new model worse? Compares two classifiers row by row, overall and for each class."""

    job = "compare.jobs.models"
    only_evaluates = True
    examples = (
        "old-model new-model test.csv",
        "old-model new-model test.csv --fail-if-worse --report models.html",
    )
    arguments = ("old", "new", "data")
    old: ModelName = setting(..., "The model in use.", metavar="OLD", reads="model")
    new: ModelName = setting(..., "The model that would replace it.", metavar="NEW", reads="model")
    data: o.Data = setting(..., "Labelled rows that neither was trained on.", metavar="TEST", reads="data")
    out_of_scope_label: LabelName = same_as(ClassifierChoices, "out_of_scope_label", shown="as trained")
    fail_if_worse: bool = setting(
        False, "Exit with status 3 if NEW is clearly worse, overall or for any class."
    )
    report: str | None = setting(
        None, "Write a page with the comparison.", metavar="FILE.html", writes="report"
    )


class CompareShortening(Command, ScorerOptions, VariantComparison):
    """How much can I cut, and what does it cost? Trains each method at each keep rate, and recommends one.

    Repeated on the same folder, it trains only the variants that are missing.
    """

    job = "compare.jobs.shortening"
    examples = (
        "train.csv --test test.csv -o comparison",
        "train.csv --test test.csv -o comparison --method guided --keep 0.2,0.1 --seeds 3",
    )
    methods: Several[str] = setting(
        ("attention", "guided", "evidence", "similarity"),
        "Methods to try. +paper or +lowest may follow one.",
        flags=("--method",),
    )
    controls: Several[str] = setting(
        ("head", "head-tail", "random"), "Controls to try, or none.", flags=("--control",)
    )
    keep: Several[float] = setting((0.5, 0.25, 0.1), "Keep rates to try.", min_length=1)
    cascade: bool = setting(True, "Try a cascade too.")
    budgets: Several[Annotated[float, Field(gt=0, le=1)]] = setting(
        (DEFAULT_BUDGET,), "The cascade's budgets to try.", flags=("--budget",), min_length=1
    )
    tolerance: float = setting(0.01, "How much of --metric the recommendation may give up.", ge=0, lt=1)
    sentence_model: ModelName | None = setting(
        None, "The model for similarity.", shown="MiniLM", reads="model"
    )


class CompareLayers(Command, LabelMapOption, ScorerOptions, ComparisonOptions):
    """Evaluate one classifier on text shortened by each layer's attention. Each row takes a forward pass."""

    job = "compare.jobs.layers"
    examples = (
        "train.csv --test test.csv -o layers",
        "test.csv --classifier model --limit 300 --keep 0.5,0.1 -o layers",
    )
    classifier: ModelName | None = setting(
        None, "The classifier to evaluate.", metavar="MODEL", shown="one trained on IN", reads="model"
    )
    keep: Several[float] = setting((0.5,), "Keep rates to try.", min_length=1)


class CompareRemedies(Command, LengthSplitOptions, VariantComparison):
    """Which fix for length bias works on my data? Trains with none and with each, and recommends one.

    Repeated on the same folder, it trains only the variants that are missing.
    """

    job = "compare.jobs.remedies"
    examples = (
        "train.csv --test test.csv -o remedies",
        "train.csv --test test.csv --validation unbiased.csv -o remedies --seeds 3",
    )
    methods: Several[str] = setting(
        ("overlap", "windows", "mlm", "auto"), "Remedies to try beside no fix.", flags=("--method",)
    )
    fill_model: ModelName | None = same_as(RebalanceSettings, "fill_model")
    rounds: int = same_as(RebalanceSettings, "rounds", 1)
    replace: bool = same_as(RebalanceSettings, "replace", False)


class CompareAugmentation(Command, AugmentSettings, SeededComparison):
    """Does generated text help my classifier? Compares it with class weights and oversampling.

    Repeated on the same folder, it writes and trains only what is missing.
    """

    job = "compare.jobs.augmentation"
    examples = (
        "train.csv --test test.csv -o augmentation --linear --generator distilbert/distilgpt2",
        "train.csv --test test.csv -o augmentation --sampling guided,plain,varied --seeds 3",
    )
    linear: bool = setting(False, "Train the linear model instead of a transformer.")
    samplings: Several[SamplingName] = setting(
        ("guided",), "Samplings to try: guided, plain or varied.", flags=("--sampling",), min_length=1
    )
