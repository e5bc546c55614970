"""Injecting length bias, by dropping the long class's short rows and the short class's long ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.errors import UsageError
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.overlap import overlap

_NEAR_ENOUGH = 0.02


@dataclass(frozen=True)
class SkewThresholds:
    """The length limits that `skew` applies. Only the shortest and the longest class lose rows."""

    short_class: str
    long_class: str
    lower: int  # the long class keeps this length and above
    upper: int  # the short class keeps this length and below

    @classmethod
    def between(cls, histogram: Histogram, lower: int | None, upper: int | None) -> Self:
        short, *_, long = (histogram.labels[at] for at in histogram.require_two_classes().shortest_first)
        skew = cls(short, long, lower or 0, int(histogram.lengths[-1]) if upper is None else upper)
        for label, rows in zip(histogram.labels, skew.applied(histogram).rows, strict=True):
            if not rows:
                raise UsageError(f"No row of {label!r} would be left. Lower --lower, or raise --upper.")
        return skew

    @classmethod
    def towards(cls, histogram: Histogram, target: float) -> Self:
        """Return the thresholds whose overlap is nearest the target, dropping like shares of both classes."""
        candidates = []
        for skew in cls.between(histogram, None, None)._tightening(histogram):
            candidates.append((skew.overlap(histogram), skew))
            if not candidates[-1][0]:
                break
        if target > candidates[0][0] + _NEAR_ENOUGH:
            raise UsageError(f"The overlap is {candidates[0][0]:.1%} already. Ask for a lower one.")
        return min(candidates, key=lambda entry: abs(entry[0] - target))[1]

    def _tightening(self, histogram: Histogram) -> Iterator[Self]:
        """Yield ever stricter thresholds, each time tightening the class that has lost the smaller share."""
        short, long = histogram.shares[histogram.class_numbers([self.short_class, self.long_class])]
        uppers, lowers = np.flatnonzero(short).tolist(), np.flatnonzero(long)[::-1].tolist()
        short_lost = long_lost = 0.0
        while True:
            yield replace(
                self, lower=int(histogram.lengths[lowers[-1]]), upper=int(histogram.lengths[uppers[-1]])
            )
            if len(uppers) > 1 and (short_lost <= long_lost or len(lowers) == 1):
                short_lost += short[uppers.pop()]
            elif len(lowers) > 1:
                long_lost += long[lowers.pop()]
            else:
                return

    def keeps(self, labels: Sequence[str | None], lengths: Ints) -> Mask:
        return self._keeps(np.array(labels, object), lengths)

    def applied(self, histogram: Histogram) -> Histogram:
        kept = self._keeps(np.array(histogram.labels, object)[:, None], histogram.lengths)
        return replace(histogram, counts=histogram.counts * kept)

    def overlap(self, histogram: Histogram) -> float:
        return overlap(
            *self.applied(histogram).counts[histogram.class_numbers([self.short_class, self.long_class])]
        )

    def _keeps(self, labels: np.ndarray, lengths: Ints) -> Mask:
        too_long = (labels == self.short_class) & (lengths > self.upper)
        return ~(too_long | (labels == self.long_class) & (lengths < self.lower))
