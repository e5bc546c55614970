"""Formatting of percentages and confidence intervals, shared by all reports."""

from collections.abc import Sequence


def with_interval(share: float, interval: Sequence[float]) -> str:
    return f"{share:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"


def in_cell(share: float, interval: Sequence[float]) -> str:
    """Format a share and its interval compactly, for a table cell."""
    return f"{share:.1%} ({interval[0]:.1%} to {interval[1]:.1%})"


def points(difference: float, interval: Sequence[float]) -> str:
    """Format a difference and its interval in percentage points."""
    return f"{100 * difference:+.1f} ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def short_name(given: object) -> str:
    """Return a file's or a model's name for a title, without its folders."""
    return (
        (given.rstrip("/\\").replace("\\", "/").rpartition("/")[2] or given)
        if isinstance(given, str)
        else "the given rows"
    )
