"""A classifier's accuracy on the gap and reverse partitions, and by length."""

from collections import Counter
from typing import Any

import numpy as np

from lengthwise.methods.classifying.metrics import wilson_interval
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.lengths.histogram import bin_ends
from lengthwise.methods.tokens import Mask

Answers = Counter[tuple[str, str, int]]  # rows by label, prediction and length

_LENGTH_BINS = 5
_LEAST_LEAD = 0.05  # gap rows are often a little easier, even for a model that never saw a bias


def accuracy_by_length(answers: Answers, by_length: LengthClassifier | None) -> dict[str, Any]:
    """A partition without rows has no accuracy, and without `by_length` there are no partitions."""
    labels, predictions, lengths = (np.array(column) for column in zip(*answers, strict=True))
    rows, right = np.array(list(answers.values())), labels == predictions

    def judged(chosen: Mask, prefix: str = "") -> dict[str, Any]:
        total, good = int(rows[chosen].sum()), int(rows[chosen & right].sum())
        return {
            f"{prefix}rows": total,
            f"{prefix}accuracy": good / total if total else None,
            f"{prefix}accuracy_interval": wilson_interval(good, total) if total else None,
        }

    nothing = np.zeros(len(rows), bool)
    gap = nothing if by_length is None else by_length.is_right(labels.tolist(), lengths)
    distinct, places = np.unique(lengths, return_inverse=True)
    ends = bin_ends(np.bincount(places, rows), _LENGTH_BINS)
    found = {
        "length_split": None if by_length is None else by_length.length_split,
        "short_class": None if by_length is None else by_length.labels[0],
        **judged(gap, "gap_"),
        **judged(nothing if by_length is None else ~gap, "reverse_"),
        "by_length": [
            {"from": int(distinct[first]), "to": int(distinct[last])}
            | judged((first <= places) & (places <= last))
            for first, last in zip(np.r_[0, ends[:-1] + 1], ends, strict=True)
        ],
    }
    return found | {"leans_on_length": _leans(found)}


def _leans(found: dict[str, Any]) -> bool | None:
    """Tell whether the gap rows lead the reverse rows by more than chance explains, if there are both."""
    if not (found["gap_rows"] and found["reverse_rows"]):
        return None
    is_clear = found["reverse_accuracy_interval"][1] < found["gap_accuracy_interval"][0]
    return bool(is_clear and found["gap_accuracy"] - found["reverse_accuracy"] >= _LEAST_LEAD)
