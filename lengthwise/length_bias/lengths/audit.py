"""Deciding from a histogram of lengths whether the classes are length-biased."""

from itertools import combinations
from typing import Any

import numpy as np

from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram
from lengthwise.length_bias.lengths.overlap import SIGNIFICANT, macro_f1_by_split, overall_overlap, overlap

BIASED_UP_TO, WARN_UNDER = 0.80, 0.88
FLAGGED = ("warn", "biased")

_EXTREME_CLASSES = 10  # with many classes, only this many of the shortest and longest are paired


def audit(histogram: Histogram, room: int, seed: int = 0) -> dict[str, Any]:
    """Return the verdict, the best length split, and each class's length statistics.

    `room` is the number of a row's tokens that the model can read.
    """
    bias = bias_of(histogram.require_two_classes(), seed)
    counts, rows = histogram.counts, histogram.rows
    short, long = histogram.class_numbers([bias["short_class"], bias["long_class"]]).tolist()
    scores = macro_f1_by_split(counts[short], counts[long])
    pooled, means, past_limit = counts.sum(axis=0), histogram.means, histogram.lengths > room
    return bias | {
        "length_split": _split(histogram, short, long, int(scores.argmax())),
        "length_split_macro_f1": float(scores.max()),
        "rows": int(rows.sum()),
        "classes": {
            label: {
                "rows": int(rows[number]),
                "mean": float(means[number]),
                "median": histogram.median(number),
                "past_limit": float(counts[number, past_limit].sum() / rows[number]),
                "overlap_with_rest": overlap(counts[number], pooled - counts[number]),
            }
            for number, label in enumerate(histogram.labels)
        },
    }


def bias_of(histogram: Histogram, seed: int = 0) -> dict[str, Any]:
    """Return the verdict on all classes together, and the pair of classes whose lengths overlap least."""
    if len(histogram.labels) < 2:
        nothing = {"overlap": 0.0, "overall_overlap": 0.0, "p_value": 1.0}
        return {"verdict": "too-few-rows", **nothing, "short_class": None, "long_class": None}
    counts, rows, classes = histogram.counts, histogram.rows, histogram.shortest_first
    # One rare class must not hide a bias between the others.
    enough = [number for number in classes if rows[number] >= MIN_ROWS]
    if len(enough) > 1:
        classes = enough
    overall, p_value = overall_overlap(counts[classes], seed)
    if len(enough) > 1 and p_value < SIGNIFICANT and overall < WARN_UNDER:
        verdict = "biased" if overall <= BIASED_UP_TO else "warn"
    else:
        verdict = "ok" if len(enough) == len(rows) else "too-few-rows"

    if len(classes) > 2 * _EXTREME_CLASSES:
        classes = classes[:_EXTREME_CLASSES] + classes[-_EXTREME_CLASSES:]
    shared, short, long = min((overlap(counts[a], counts[b]), a, b) for a, b in combinations(classes, 2))
    return {
        "verdict": verdict,
        "overlap": shared,
        "overall_overlap": overall,
        "p_value": p_value,
        "short_class": histogram.labels[short],
        "long_class": histogram.labels[long],
    }


def _split(histogram: Histogram, short: int, long: int, index: int) -> int:
    """Return the length halfway from the one at `index` to the next that either class has."""
    later = np.flatnonzero(histogram.counts[[short, long], index + 1 :].any(axis=0))
    return int(histogram.lengths[[index, index + 1 + later[0] if len(later) else index]].mean())
