"""The reports of `audit`, `skew` and `rebalance`."""

from typing import Any

import numpy as np

from lengthwise.length_bias.lengths.audit import WARN_UNDER
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram
from lengthwise.length_bias.settings import NO_REMEDY
from lengthwise.reports.page import Page, Tone
from lengthwise.reports.plots import COLOURS, Line, Panel

_PLOT_BINS = 40
_PLOTTED_SHARE = 0.99
_TONES: dict[str, Tone] = {"biased": "bad", "warn": "caution", "too-few-rows": "neutral", "ok": "good"}


def audit_page(audit: dict[str, Any], histogram: Histogram, model: str) -> Page:
    header = ["label", "rows", "mean", "median", f"past {audit['limit']:,}", "overlap with the rest"]
    rows = [
        [
            label,
            f"{lengths['rows']:,}",
            f"{lengths['mean']:,.1f}",
            f"{lengths['median']:,.10g}",
            f"{lengths['past_limit']:.1%}",
            f"{lengths['overlap_with_rest']:.1%}",
        ]
        for label, lengths in audit["classes"].items()
    ]
    caption = (
        f"The plots show {len(COLOURS)} of the {len(rows):,} classes: {audit['short_class']!r}, "
        f"{audit['long_class']!r} and the largest of the others. The table has them all."
    )
    return Page(
        title="Length audit",
        verdict=_verdict(audit),
        panels=_panels(audit, histogram),
        table=[header, *rows],
        notes=[
            f"Lengths are in the tokens of {model}, without special tokens. Overlap is the share of two "
            "classes' length distributions that coincides: at 100%, length says nothing of the label."
        ],
        tone=_TONES[audit["verdict"]],
        caption=caption if len(rows) > len(COLOURS) else "",
    )


def _verdict(audit: dict[str, Any]) -> list[str]:
    short, long = audit["short_class"], audit["long_class"]
    classes = audit["classes"]
    apart = f"{short!r} runs shorter than {long!r}, and their lengths overlap by {audit['overlap']:.1%}."
    alike = f"The lengths of {short!r} and {long!r} overlap by {audit['overlap']:.1%}"
    if len(classes) > 2:
        alike = f"Over all classes, lengths overlap by {audit['overall_overlap']:.1%}"
        apart += f" {alike}."
    by_chance = ", which chance can explain" if audit["overall_overlap"] < WARN_UNDER else ""
    rare = min(classes, key=lambda label: classes[label]["rows"])
    verdicts = {
        "biased": [
            "Biased: length gives the label away, and a model may learn it instead of meaning.",
            apart,
        ],
        "warn": ["Warn: a model may lean on length.", apart],
        "ok": ["OK: no length bias.", f"{alike}{by_chance}."],
        "too-few-rows": [
            "Too few rows for a verdict.",
            f"{rare!r} has {classes[rare]['rows']}, and a verdict needs {MIN_ROWS} of each class. "
            "Add rows, or merge or drop the rare classes.",
        ],
    }
    lines = [
        *verdicts[audit["verdict"]],
        f"Length alone, split at {audit['length_split']:,} tokens, tells {short!r} from {long!r} with a "
        f"macro-F1 of {audit['length_split_macro_f1']:.1%}.",
    ]
    if min(classes[label]["past_limit"] for label in (short, long)) > 0.5:
        lines.append("Most of their rows are past the limit, where a transformer can't see their length.")
    if audit["advice"]["trials"]:
        lines += _advice_lines(audit["advice"])
    if audit["unlabelled_rows"]:
        lines.append(f"{audit['unlabelled_rows']:,} rows without a label were left out.")
    if audit["next_command"]:
        lines.append(f"Next: {audit['next_command']}")
    return lines


def _advice_lines(advice: dict[str, Any]) -> list[str]:
    baseline, lines = advice["trials"][0], []
    if baseline["reverse_accuracy"] is not None:
        lines.append(
            f"With no fix, a linear model gets {baseline['gap_accuracy']:.1%} of the held-out rows whose "
            f"length fits their label, and {baseline['reverse_accuracy']:.1%} of those whose length misleads."
        )
    if advice["method"] != NO_REMEDY:
        return [*lines, f"Rebalance with `--method {advice['method']}`: {advice['reason']}."]
    return [
        *lines,
        f"Leave the rows as they are: {advice['reason']}. "
        "`lengthwise compare remedies` measures the same for a transformer.",
    ]


def _panels(audit: dict[str, Any], histogram: Histogram) -> list[Panel]:
    """Plot the least overlapping pair of classes, and the largest others. The longest rows are left out."""
    pair = histogram.class_numbers([audit["short_class"], audit["long_class"]]).tolist()
    by_size = np.argsort(-histogram.rows, kind="stable").tolist()
    drawn = sorted(list(dict.fromkeys([*pair, *by_size]))[: len(COLOURS)])  # so a colour follows its label
    shares = histogram.shares[drawn]
    last = histogram.lengths[(shares.cumsum(axis=1) >= _PLOTTED_SHARE).argmax(axis=1).max()]
    width = last // _PLOT_BINS + 1
    edges = np.arange(0, last + 2 * width, width)
    binned = [100 * np.histogram(histogram.lengths, edges - 0.5, weights=share)[0] for share in shares]
    names = [histogram.labels[number] for number in drawn]

    def panel(title: str, y_label: str, xs: np.ndarray, heights: list[np.ndarray]) -> Panel:
        lines = [
            Line(name, xs.tolist(), ys.tolist(), dots=False) for name, ys in zip(names, heights, strict=True)
        ]
        return Panel(title, "tokens", y_label, lines, marks={"best split": audit["length_split"]})

    return [
        panel(
            "Lengths of each class",
            f"% of the class, in bins of {width}",
            edges[:-1] + (width - 1) / 2,
            binned,
        ),
        panel("Rows up to each length", "% of the class", edges[1:] - 1, [bins.cumsum() for bins in binned]),
    ]


def before_and_after(result: dict[str, Any]) -> list[list[str]]:
    before, after = result["before"], result["after"]
    return [
        ["", "before", "after"],
        *(
            [f"rows of {label}", f"{rows:,}", f"{after['classes'].get(label, 0):,}"]
            for label, rows in before["classes"].items()
        ),
        ["overlap", f"{before['overlap']:.1%}", f"{after['overlap']:.1%}"],
    ]
