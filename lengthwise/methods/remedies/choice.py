"""What `auto` chooses, and why."""

from typing import Any

from lengthwise.core.remedy_settings import Remedy
from lengthwise.methods.lengths.audit import FLAGGED
from lengthwise.methods.lengths.histogram import FEWEST_ROWS, Histogram
from lengthwise.methods.remedies.matching import ENOUGH_ROWS, Matching

# Real texts teach better than windows do, as long as enough of them are left.
_ENOUGH_SHARE, _PLENTY_OF_ROWS = 0.4, 20_000


def choose(histogram: Histogram, found: dict[str, Any]) -> tuple[Remedy, str]:
    """`found` is the histogram's audit."""
    if found["verdict"] == "too-few-rows":
        return "none", f"a class has under {FEWEST_ROWS} rows, too few to tell a bias"
    if found["verdict"] not in FLAGGED:
        return "none", f"the audit finds no length bias (overlap {found['overlap']:.0%})"
    kept, rows = Matching.of(histogram).expected_rows, found["rows"]
    if kept >= min(max(ENOUGH_ROWS, _ENOUGH_SHARE * rows), _PLENTY_OF_ROWS):
        return "overlap", f"the shared lengths hold about {kept:,} of the {rows:,} rows, enough to train on"
    return "windows", f"the shared lengths hold only about {kept:,} of the {rows:,} rows"
