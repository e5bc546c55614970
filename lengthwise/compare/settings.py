"""The options that the comparisons share."""

from lengthwise.classification.settings import ObjectiveSettings
from lengthwise.core.options import (
    Data,
    EngineOptions,
    GroupColumn,
    HeldOutOptions,
    LabelledOptions,
    OverwriteOption,
    output,
)
from lengthwise.core.settings import same_as, setting
from lengthwise.networks.settings import TrainingOptions


class ComparisonOptions(OverwriteOption, HeldOutOptions, TrainingOptions, LabelledOptions, EngineOptions):
    output: str = output("comparison", "DIR", "A folder for results.json, plot.png and report.html.")


class SeededComparison(ComparisonOptions, GroupColumn):
    test: Data = same_as(HeldOutOptions, "test", ...)
    seeds: int = setting(1, "How many times to train each variant.", ge=1)

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)


class VariantComparison(SeededComparison, ObjectiveSettings):
    """A comparison that leaves class weights and the metric to the user."""
