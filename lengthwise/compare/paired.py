"""Two models' answers on the same rows: the difference, and the classes that clearly lost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from lengthwise.core.intervals import Z_95, wilson_interval
from lengthwise.core.labels import sorted_labels

Names = frozenset[str]

_RISK = 0.05  # that any class of two equally good models is called worse
_NOTABLE_LOSS = 0.05  # of a class's rows. On very many rows, even a tiny loss is beyond chance.
_EXAMPLES = 10


@dataclass(frozen=True)
class Answers:
    labels: Sequence[Names]
    old: Sequence[Names | None]  # None where the model gave no answer, which is never right
    new: Sequence[Names | None]
    design_effect: float


def compared(answers: Answers) -> dict[str, Any]:
    rows = len(answers.labels)
    old, new = (
        np.array([a == b for a, b in zip(given, answers.labels, strict=True)])
        for given in (answers.old, answers.new)
    )
    fixed, broken = int((new & ~old).sum()), int((old & ~new).sum())
    interval = _difference_interval(fixed, broken, rows, answers.design_effect)
    classes = _by_class(answers)
    worse = _clearly_worse(classes, answers.design_effect)
    examples = sorted(
        np.flatnonzero(old & ~new).tolist(), key=lambda row: answers.labels[row].isdisjoint(worse)
    )
    return {
        "rows": rows,
        **{
            name: {
                "accuracy": float(is_right.mean()),
                "accuracy_interval": wilson_interval(is_right.sum(), rows, answers.design_effect),
                "unanswered": sum(answer is None for answer in given),
            }
            for name, is_right, given in (("old", old, answers.old), ("new", new, answers.new))
        },
        "difference": (fixed - broken) / rows,
        "difference_interval": interval,
        "fixed": fixed,
        "broken": broken,
        "worse": bool(interval[1] < 0 or worse),
        "worse_classes": worse,
        "classes": classes,
        "broken_examples": [
            {
                "row": row,
                "label": sorted(answers.labels[row]),
                "new": None if answers.new[row] is None else sorted(answers.new[row] or ()),
            }
            for row in examples[:_EXAMPLES]
        ],
    }


def _difference_interval(fixed: int, broken: int, rows: int, design_effect: float) -> list[float]:
    """Return Agresti and Min's interval for paired shares, which adds half a row to each cell."""
    gained, lost, total = fixed / design_effect + 0.5, broken / design_effect + 0.5, rows / design_effect + 2
    half_width = Z_95 * np.sqrt(gained + lost - (gained - lost) ** 2 / total) / total
    return np.clip([(gained - lost) / total + margin for margin in (-half_width, half_width)], -1, 1).tolist()


def _by_class(answers: Answers) -> dict[str, dict[str, Any]]:
    """Count, for each label, its rows that each model finds. Those that lost most come first."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    taken_for: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (labels, old, new), rows in Counter(
        zip(answers.labels, answers.old, answers.new, strict=True)
    ).items():
        for label in labels:
            in_old, in_new = label in (old or ()), label in (new or ())
            found = {
                "rows": 1,
                "old": in_old,
                "new": in_new,
                "fixed": in_new > in_old,
                "broken": in_old > in_new,
            }
            counts[label].update({name: rows * is_so for name, is_so in found.items()})
            if in_old > in_new:
                taken_for[label].update(dict.fromkeys(sorted((new or frozenset()) - labels), rows))
    ranked = sorted(
        sorted_labels(counts),
        key=lambda label: (counts[label]["new"] - counts[label]["old"]) / counts[label]["rows"],
    )
    return {
        label: {
            **counts[label],
            "now_taken_for": next((name for name, _ in taken_for[label].most_common(1)), None),
        }
        for label in ranked
    }


def _clearly_worse(classes: dict[str, dict[str, Any]], design_effect: float) -> list[str]:
    """Apply a sign test to each class's changed rows, and share the risk among the classes.

    As Tarone proposed, a class with so few changed rows that it could never fail takes no share.
    """
    broken, fixed, rows = (
        np.array([each[name] for each in classes.values()]) for name in ("broken", "fixed", "rows")
    )
    chances = np.where(
        broken, betainc(np.maximum(broken, 1) / design_effect, fixed / design_effect + 1, 0.5), 1
    )
    lowest_possible = 0.5 ** ((broken + fixed) / design_effect)
    shares = next(
        count for count in range(1, len(classes) + 2) if (lowest_possible <= _RISK / count).sum() <= count
    )
    is_worse = (chances <= _RISK / shares) & (broken - fixed >= _NOTABLE_LOSS * rows)
    return [label for label, has_lost in zip(classes, is_worse, strict=True) if has_lost]
