"""The plan of a remedy: plain data that is derived from the histogram and sent to the workers."""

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
    """Raised when the `overlap` remedy would drop every row."""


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
    remedy: str  # a key of `REMEDIES`, or `NO_REMEDY`
    histogram: Histogram
    tokenizer: Tokenizer
    filling_tokenizer: Tokenizer | None = None
    adds_hashes: bool = False  # whether to add a column with the hash of each source row's text
    adds_linear_weights: bool = False  # whether to add weights that only the linear model trains with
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
        """A mask of the classes that `mlm` lengthens: those whose mean length is nearer the shortest."""
        means = self.histogram.means
        return means < (means.min() + means.max()) / 2

    def identity(self) -> dict[str, Any]:
        """Return a dict that is equal for two plans that produce the same rows from the same input."""
        settings = self.settings
        identity = {"remedy": self.remedy, "seed": settings.seed, "model": settings.measuring_model}
        if self.remedy != "mlm":
            return identity
        filling = {
            "fill_model": settings.filling_model,
            "weights": weights_fingerprint(settings.filling_model),
        }
        editing = {"rounds": settings.rounds, "replace": settings.replace, "half": bool(settings.half)}
        # Keep this key order: the file names of a comparison's saved runs are hashed from it.
        return identity | filling | editing
