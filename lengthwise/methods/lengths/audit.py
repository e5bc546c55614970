"""The verdict on a histogram."""

from itertools import combinations
from typing import Any

import numpy as np

from lengthwise.methods.lengths.histogram import FEWEST_ROWS, Histogram
from lengthwise.methods.lengths.overlap import SIGNIFICANT, macro_f1_by_split, overlap, p_bound, p_value
from lengthwise.methods.tokens import Ints

BIASED_UP_TO, WARN_UNDER = 0.80, 0.88
FLAGGED = ("warn", "biased")

_EXTREME_CLASSES = 10  # of very many classes, pairs are formed from this many at either end
_MOST_PERMUTED_PAIRS = 1000  # a p-value small enough for more would take millions of permutations


def audit(histogram: Histogram, room: int, seed: int = 0) -> dict[str, Any]:
    """`room` is how many of a row's tokens the model reads."""
    histogram.require_two_classes()
    counts, rows = histogram.counts, histogram.rows
    enough = [number for number in histogram.shortest_first if rows[number] >= FEWEST_ROWS]
    short, long, shared, chance = _worst_pair(
        histogram, enough if len(enough) > 1 else histogram.shortest_first, seed
    )
    # One rare class must not hide a bias between the others.
    if len(enough) > 1 and chance < SIGNIFICANT and shared < WARN_UNDER:
        verdict = "biased" if shared <= BIASED_UP_TO else "warn"
    else:
        verdict = "ok" if len(enough) == len(rows) else "too-few-rows"

    scores = macro_f1_by_split(counts[short], counts[long])
    pooled, means, past = counts.sum(axis=0), histogram.means, histogram.lengths > room
    return {
        "verdict": verdict,
        "overlap": shared,
        "p_value": chance,
        "short_class": histogram.labels[short],
        "long_class": histogram.labels[long],
        "length_split": _split(histogram, short, long, int(scores.argmax())),
        "length_split_macro_f1": float(scores.max()),
        "rows": int(rows.sum()),
        "classes": {
            label: {
                "rows": int(rows[number]),
                "mean": float(means[number]),
                "median": histogram.median(number),
                "past_limit": float(counts[number, past].sum() / rows[number]),
                "overlap_with_rest": overlap(counts[number], pooled - counts[number]),
            }
            for number, label in enumerate(histogram.labels)
        },
    }


def bias_of(histogram: Histogram) -> dict[str, Any]:
    """The audit in brief, for any rows at all."""
    if len(histogram.labels) < 2:
        return {"verdict": "too-few-rows", "overlap": 0.0, "short_class": None, "long_class": None}
    found = audit(histogram, room=0)
    return {name: found[name] for name in ("verdict", "overlap", "short_class", "long_class")}


def _worst_pair(histogram: Histogram, classes: list[int], seed: int) -> tuple[int, int, float, float]:
    """The least overlap that chance doesn't explain, or else the least of all."""
    counts, tried = histogram.counts, len(classes) * (len(classes) - 1) // 2
    candidates = classes
    if len(classes) > 2 * _EXTREME_CLASSES:
        candidates = classes[:_EXTREME_CLASSES] + classes[-_EXTREME_CLASSES:]
    if tried > _MOST_PERMUTED_PAIRS:
        return _worst_of_many(counts, classes, candidates)
    tested: list[tuple[int, int, float, float]] = []
    for shared, short, long in sorted(
        (overlap(counts[a], counts[b]), a, b) for a, b in combinations(candidates, 2)
    ):
        if tested and shared >= WARN_UNDER:
            break
        tested.append((short, long, shared, p_value(counts[short], counts[long], tried, seed)))
        if tested[-1][-1] < SIGNIFICANT:
            return tested[-1]
    return tested[0]


def _worst_of_many(counts: Ints, classes: list[int], extremes: list[int]) -> tuple[int, int, float, float]:
    """Among so many pairs some lie far apart by chance, so one of the two must also differ from all the rest.

    That is one test a class and not one a pair, against far more rows, so it finds a bias much sooner.
    """
    own = counts[classes]
    against_rest = dict(zip(classes, p_bound(own, own.sum(axis=0) - own).tolist(), strict=True))
    candidates = {*extremes, *sorted(classes, key=against_rest.__getitem__)[:_EXTREME_CLASSES]}
    tested = []
    for short, long in combinations([number for number in classes if number in candidates], 2):
        pair = float(p_bound(counts[short], counts[long]))
        chance = min(1.0, len(classes) * max(pair, min(against_rest[short], against_rest[long])))
        tested.append((short, long, overlap(counts[short], counts[long]), chance))
    return min(tested, key=lambda entry: (entry[3] >= SIGNIFICANT or entry[2] >= WARN_UNDER, entry[2]))


def _split(histogram: Histogram, short: int, long: int, place: int) -> int:
    """Halfway to the next length that either class has."""
    later = np.flatnonzero(histogram.counts[[short, long], place + 1 :].any(axis=0))
    return int(histogram.lengths[[place, place + 1 + later[0] if len(later) else place]].mean())
