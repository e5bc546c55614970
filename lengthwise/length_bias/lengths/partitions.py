"""A classifier's accuracy on the gap and reverse partitions, and by length."""

from collections import Counter
from typing import Any

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.intervals import wilson_interval
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import bin_ends

PredictionCounts = Counter[tuple[str, str, int]]  # rows by label, prediction and length

_LENGTH_BINS = 5
_MIN_LEAD = 0.05  # gap rows are often a little easier, even for a model that never saw a bias
_CRITICAL_Z = 2.58  # standard deviations, for p < 0.01


def accuracy_by_length(
    answers: PredictionCounts, by_length: LengthClassifier | None, design_effect: float = 1
) -> dict[str, Any]:
    """Return the accuracy on the gap and reverse partitions, and in each length bin.

    An empty partition's accuracy is None, and without `by_length` both are empty. `design_effect` is the
    number of rows that count as one independent row.
    """
    labels, predictions, lengths = (np.array(column) for column in zip(*answers, strict=True))
    rows, right = np.array(list(answers.values())), labels == predictions

    def accuracy_of(chosen: Mask, prefix: str = "") -> dict[str, Any]:
        total, correct = int(rows[chosen].sum()), int(rows[chosen & right].sum())
        return {
            f"{prefix}rows": total,
            f"{prefix}accuracy": correct / total if total else None,
            f"{prefix}accuracy_interval": wilson_interval(correct, total, design_effect) if total else None,
        }

    no_rows = np.zeros(len(rows), bool)
    gap = no_rows if by_length is None else by_length.is_right(labels.tolist(), lengths)
    distinct, length_indices = np.unique(lengths, return_inverse=True)
    ends = bin_ends(np.bincount(length_indices, rows), _LENGTH_BINS)
    metrics = {
        "length_split": None if by_length is None else by_length.length_split,
        "short_class": None if by_length is None else by_length.labels[0],
        **accuracy_of(gap, "gap_"),
        **accuracy_of(no_rows if by_length is None else ~gap, "reverse_"),
        "by_length": [
            {"from": int(distinct[first]), "to": int(distinct[last])}
            | accuracy_of((first <= length_indices) & (length_indices <= last))
            for first, last in zip(np.r_[0, ends[:-1] + 1], ends, strict=True)
        ],
    }
    lead, is_significant = _lead_within_classes(labels, gap, right, rows, design_effect)
    leans = None if lead is None else is_significant and lead >= _MIN_LEAD
    return metrics | {"gap_lead": lead, "leans_on_length": leans}


def _lead_within_classes(
    labels: np.ndarray, gap: Mask, right: Mask, rows: Ints, design_effect: float
) -> tuple[float | None, bool]:
    """Return how far gap accuracy exceeds reverse accuracy within classes, and if that is significant.

    Pooled over the classes, the two partitions may hold different classes, and one class may just be harder.
    So this is the Mantel-Haenszel risk difference, with the Cochran-Mantel-Haenszel test.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    counts = np.array([np.bincount(classes, rows * kind) for kind in (gap, ~gap, gap & right, right)])
    in_gap, in_reverse, right_in_gap, all_right = counts[:, (counts[:2] > 0).all(axis=0)]
    if not len(in_gap):
        return None, False
    total = in_gap + in_reverse
    weights, recalls = in_gap * in_reverse / total, all_right / total
    excess = (right_in_gap - in_gap * recalls).sum()
    variance = (weights * recalls * (1 - recalls) * total / (total - 1)).sum()
    return float(excess / weights.sum()), bool(excess > _CRITICAL_Z * np.sqrt(design_effect * variance))
