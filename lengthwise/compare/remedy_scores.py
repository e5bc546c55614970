"""Scoring the runs of `compare remedies` by class and length, and choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from lengthwise.actors.labelled_rows import with_lengths
from lengthwise.classification.evaluation.metrics import mean_with_interval
from lengthwise.classification.rows import LabelledRows
from lengthwise.compare.variant_runs import Runs, accuracy_of, in_key_order
from lengthwise.core.arrays import Mask
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.settings import NO_REMEDY
from lengthwise.networks.tokenizer import Tokenizer


@dataclass(frozen=True)
class TrainingRows:
    """A summary of the training rows that a remedy produced."""

    name: str | None  # the name of the cached rows; None if they are unchanged
    remedy: str
    reason: str | None
    rows: int
    labels: list[str]
    overlap: float
    seconds: float


@dataclass(frozen=True)
class Groups:
    """Boolean masks that group the validation or test rows by class and partition.

    Each class has a gap group (length predicts the label) and a reverse group (length misleads). The rows are
    in key order, like a run's outcomes.
    """

    gap: Mask
    members: dict[tuple[str, str], Mask]

    @classmethod
    def of(cls, rows: LabelledRows, part: int, tokenizer: Tokenizer, by_length: LengthClassifier) -> Self:
        table = in_key_order(rows.part(part).apply(partial(with_lengths, tokenizer, rows.columns)))
        names = table["label"].to_numpy()
        gap = by_length.is_right(names.tolist(), table["length"].to_numpy())
        partitions = {"gap": gap, "reverse": ~gap}
        return cls(
            gap,
            {
                (label, partition): (names == label) & partitions[partition]
                for label in rows.labels
                for partition in partitions
            },
        )

    def worst_accuracy(self, correct: np.ndarray) -> float | None:
        """Return the lowest accuracy of any group, or None if a group is empty."""
        if not all(rows.any() for rows in self.members.values()):
            return None
        return min(float(correct[:, rows].mean()) for rows in self.members.values())


def scores(
    name: str, training_rows: TrainingRows, runs: dict[str, Runs], validation: Groups, test: Groups
) -> dict[str, Any]:
    """Return one remedy's entry in the results."""
    trained = runs[training_rows.remedy]
    correct, held_out = trained.outcomes("test"), trained.outcomes("validation")
    entry = {
        "name": name,
        "method": training_rows.remedy,
        "reason": training_rows.reason,
        "rows": training_rows.rows,
        "overlap": training_rows.overlap,
        **accuracy_of(correct, design_effect=trained.design_effect),
        **trained.by_class(),
        **accuracy_of(correct[:, test.gap], "gap_", trained.design_effect),
        **accuracy_of(correct[:, ~test.gap], "reverse_", trained.design_effect),
        "validation_accuracy": float(held_out.mean()),
        "worst_group_accuracy": validation.worst_accuracy(held_out),
        "tokens": round(trained.cost("tokens")),
        "rebalancing_seconds": training_rows.seconds,
        "training_seconds": trained.cost("training_seconds"),
        "seconds": training_rows.seconds
        + trained.cost("preparing_seconds")
        + trained.cost("training_seconds"),
        "hurts": False,
    }
    if training_rows.remedy != NO_REMEDY:
        gains = correct - runs[NO_REMEDY].outcomes("test")
        difference, interval = mean_with_interval(gains, trained.design_effect)
        entry |= {"against_none": {"difference": difference, "interval": interval}, "hurts": interval[1] < 0}
    return entry


def recommend(
    entries: Sequence[dict[str, Any]],
    validation: Groups,
    has_validation_file: bool,
    metric: str | None = None,
) -> dict[str, Any]:
    """Choose the remedy that does best on the validation rows.

    Rows held out of biased data share its bias, so their plain accuracy would favour no remedy. Without a
    validation file, the choice is therefore made by worst-group accuracy.
    """
    plain = "validation_macro_f1" if metric == "macro-f1" else "validation_accuracy"
    measure = plain if has_validation_file else "worst_group_accuracy"
    eligible = [entry for entry in entries if entry[measure] is not None and entry["has_learnt"]]
    return {
        "validation_groups": [
            {"label": label, "partition": partition, "rows": int(rows.sum())}
            for (label, partition), rows in validation.members.items()
        ],
        "chosen_by": measure,
        "recommended": max(eligible, key=lambda entry: entry[measure])["name"] if eligible else None,
    }
