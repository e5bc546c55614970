"""The options that the comparisons share."""

from lengthwise.classification.settings import ObjectiveSettings
from lengthwise.core.options import Data, GroupColumn, Labelled, Running, Testing, Writing, output
from lengthwise.core.settings import same_as, setting
from lengthwise.networks.settings import Training


class Comparing(Writing, Testing, Training, Labelled, Running):
    output: str = output("comparison", "DIR", "A folder for results.json, plot.png and report.html.")


class ComparingSeeds(Comparing, GroupColumn):
    test: Data = same_as(Testing, "test", ...)
    seeds: int = setting(1, "How many times to train each variant.", ge=1)

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)


class ComparingVariants(ComparingSeeds, ObjectiveSettings):
    """A comparison that leaves class weights and the metric to the user."""
