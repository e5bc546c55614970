"""A remedy as plain data, decided from the histogram: what travels to workers."""

from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

from lengthwise.core.errors import UsageError
from lengthwise.core.remedy_settings import REMEDIES, RebalanceSettings
from lengthwise.methods.lengths.audit import FLAGGED, audit
from lengthwise.methods.lengths.histogram import FEWEST_ROWS, Histogram
from lengthwise.methods.linear.model import LinearModel
from lengthwise.methods.model_files import weights_fingerprint
from lengthwise.methods.remedies.matching import ENOUGH_ROWS, Matching
from lengthwise.methods.remedies.remedy import Remedy
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Mask

# Real texts teach better than windows do, as long as enough of them are left.
_ENOUGH_SHARE, _PLENTY_OF_ROWS = 0.4, 20_000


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
    remedy: str  # of `REMEDIES`, or none
    reason: str | None  # why `auto` chose it
    histogram: Histogram
    tokenizer: Tokenizer
    filling_tokenizer: Tokenizer | None
    fold_models: LinearModel | None = None  # once fitted, for a remedy that `learns`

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

    @property
    def has_model(self) -> bool:
        return self.remedy in REMEDIES and REMEDIES[self.remedy].has_model

    @property
    def adds_weights(self) -> bool:
        return self.remedy in REMEDIES and REMEDIES[self.remedy].adds_weights

    @property
    def learns(self) -> bool:
        return self.remedy in REMEDIES and REMEDIES[self.remedy].learns

    def load(self, device: str | None) -> Remedy:
        kind = REMEDIES.get(self.remedy)
        return (resolve_name(f"lengthwise.methods.remedies.{kind.remedy}") if kind else Remedy)(self, device)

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
        editing = {"rounds": settings.rounds, "replace": settings.replace, "half": bool(settings.half)}
        # In this order, which the names of a comparison's stored runs are hashed from.
        return identity | filling | editing


def choose(histogram: Histogram, found: dict[str, Any]) -> tuple[str, str]:
    """What `auto` takes, and why. `found` is the histogram's audit."""
    if found["verdict"] == "too-few-rows":
        return "none", f"a class has under {FEWEST_ROWS} rows, too few to tell a bias"
    if found["verdict"] not in FLAGGED:
        return "none", f"the audit finds no length bias (overlap {found['overlap']:.0%})"
    kept, rows = Matching.of(histogram).expected_rows, found["rows"]
    if kept >= min(max(ENOUGH_ROWS, _ENOUGH_SHARE * rows), _PLENTY_OF_ROWS):
        return "overlap", f"the shared lengths hold about {kept:,} of the {rows:,} rows, enough to train on"
    return "windows", f"the shared lengths hold only about {kept:,} of the {rows:,} rows"
