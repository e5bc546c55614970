"""A remedy as plain data, decided from the histogram: what travels to workers."""

from dataclasses import dataclass
from typing import Any, Self

from lengthwise.core.arrays import Mask
from lengthwise.core.errors import UsageError
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.matching import rows_that_stay
from lengthwise.length_bias.settings import REMEDIES, RebalanceSettings, RemedyKind
from lengthwise.linear.model import LinearModel
from lengthwise.networks.model_files import weights_fingerprint
from lengthwise.networks.tokenizer import Tokenizer

_UNCHANGED = RemedyKind("remedy:Remedy", "leaves the rows as they are")


class NoSharedLengthsError(UsageError):
    """`overlap` would leave nothing."""


def filling_tokenizer(settings: RebalanceSettings) -> Tokenizer | None:
    """Fetch and check the model that `mlm` needs, so that a wrong one fails before any work."""
    if settings.method != "mlm":
        return None
    tokenizer = Tokenizer.load(settings.filling_model)
    if tokenizer.mask_id is None:
        raise UsageError(
            f"{settings.filling_model!r} has no mask token. Name one that has with --fill-model."
        )
    weights_fingerprint(settings.filling_model)
    return tokenizer


@dataclass(frozen=True)
class RemedyPlan:
    settings: RebalanceSettings
    remedy: str  # of `REMEDIES`, or none
    histogram: Histogram
    tokenizer: Tokenizer
    filling_tokenizer: Tokenizer | None = None
    adds_hashes: bool = False  # of the sources' texts
    adds_linear_weights: bool = False  # which only the linear model is trained with
    fold_models: LinearModel | None = None  # once fitted, for a remedy that `learns`

    @classmethod
    def of(
        cls,
        settings: RebalanceSettings,
        remedy: str,
        histogram: Histogram,
        tokenizer: Tokenizer,
        filling: Tokenizer | None,
    ) -> Self:
        histogram.require_two_classes()
        if remedy == "overlap" and not rows_that_stay(histogram):
            raise NoSharedLengthsError(
                "The classes share no lengths, so no row would remain. Use --method ends."
            )
        rewrites = REMEDIES.get(remedy, _UNCHANGED).rewrites
        return cls(settings, remedy, histogram, tokenizer, filling, rewrites, remedy == "ends")

    @property
    def kind(self) -> RemedyKind:
        return REMEDIES.get(self.remedy, _UNCHANGED)

    @property
    def short_classes(self) -> Mask:
        """Mark those that `mlm` lengthens, whose mean is nearer to the shortest than to the longest."""
        means = self.histogram.means
        return means < (means.min() + means.max()) / 2

    def identity(self) -> dict[str, Any]:
        """It is equal for two plans that make the same rows from one input."""
        settings = self.settings
        identity = {"remedy": self.remedy, "seed": settings.seed, "model": settings.measuring_model}
        if self.remedy != "mlm":
            return identity
        filling = {
            "fill_model": settings.filling_model,
            "weights": weights_fingerprint(settings.filling_model),
        }
        editing = {"rounds": settings.rounds, "replace": settings.replace, "half": bool(settings.half)}
        # In this order, which the names of a comparison's stored runs are hashed from.
        return identity | filling | editing
