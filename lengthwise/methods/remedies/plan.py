"""A remedy as plain data, decided from the histogram: what travels to workers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from lengthwise.core.errors import UsageError
from lengthwise.core.remedy_settings import RebalanceSettings, Remedy
from lengthwise.methods.lengths.audit import audit
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.methods.model_files import weights_fingerprint
from lengthwise.methods.remedies.choice import choose
from lengthwise.methods.remedies.matching import Matching
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Mask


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
class Plan:
    settings: RebalanceSettings
    remedy: Remedy
    reason: str | None  # why `auto` chose it
    histogram: Histogram
    tokenizer: Tokenizer
    filling_tokenizer: Tokenizer | None

    @classmethod
    def of(
        cls,
        settings: RebalanceSettings,
        histogram: Histogram,
        tokenizer: Tokenizer,
        filling: Tokenizer | None,
    ) -> Self:
        histogram.require_two_classes()
        if settings.method == "auto":
            return cls(
                settings, *choose(histogram, audit(histogram, tokenizer.limit)), histogram, tokenizer, None
            )
        plan = cls(settings, settings.method, None, histogram, tokenizer, filling)
        if plan.remedy == "overlap" and not plan.matching.expected_rows:
            raise NoSharedLengthsError(
                "The classes share no lengths, so no row would remain. Use --method windows."
            )
        return plan

    @cached_property
    def matching(self) -> Matching:
        return Matching.of(self.histogram)

    @property
    def short_classes(self) -> Mask:
        """Those that `mlm` lengthens: the ones whose mean is nearer to the shortest than to the longest."""
        means = self.histogram.means
        return means < (means.min() + means.max()) / 2

    def identity(self) -> dict[str, Any]:
        """Equal for two plans that make the same rows from one input."""
        settings = self.settings
        identity = {"remedy": self.remedy, "seed": settings.seed, "model": settings.measuring_model}
        if self.remedy != "mlm":
            return identity
        filling = {
            "fill_model": settings.filling_model,
            "weights": weights_fingerprint(settings.filling_model),
        }
        return identity | filling | settings.model_dump(include={"rounds", "replace", "half"})
