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
    """What a remedy made."""

    name: str | None  # under which the rows are stored; None if they are unchanged
    remedy: str
    reason: str | None
    rows: int
    labels: list[str]
    overlap: float
    seconds: float


@dataclass(frozen=True)
class Groups:
    """A part's rows in the order of a run's outcomes. Each class has a gap group and a reverse group."""

    gap: Mask
    members: dict[tuple[str, str], Mask]

    @classmethod
    def of(cls, rows: LabelledRows, part: int, tokenizer: Tokenizer, by_length: LengthClassifier) -> Self:
        table = in_key_order(rows.part(part).apply(partial(with_lengths, tokenizer, rows.columns)))
        names = table["label"].to_numpy()
        gap = by_length.is_right(names.tolist(), table["length"].to_numpy())
        sides = {"gap": gap, "reverse": ~gap}
        return cls(
            gap, {(label, side): (names == label) & sides[side] for label in rows.labels for side in sides}
        )

    def worst_accuracy(self, right: np.ndarray) -> float | None:
        if not all(rows.any() for rows in self.members.values()):
            return None
        return min(float(right[:, rows].mean()) for rows in self.members.values())


def scores(
    name: str, made: TrainingRows, runs: dict[str, Runs], validation: Groups, test: Groups
) -> dict[str, Any]:
    trained = runs[made.remedy]
    right, held_out = trained.outcomes("test"), trained.outcomes("validation")
    entry = {
        "name": name,
        "method": made.remedy,
        "reason": made.reason,
        "rows": made.rows,
        "overlap": made.overlap,
        **accuracy_of(right, design_effect=trained.design_effect),
        **trained.by_class(),
        **accuracy_of(right[:, test.gap], "gap_", trained.design_effect),
        **accuracy_of(right[:, ~test.gap], "reverse_", trained.design_effect),
        "validation_accuracy": float(held_out.mean()),
        "worst_group_accuracy": validation.worst_accuracy(held_out),
        "tokens": round(trained.cost("tokens")),
        "rebalancing_seconds": made.seconds,
        "training_seconds": trained.cost("training_seconds"),
        "seconds": made.seconds + trained.cost("preparing_seconds") + trained.cost("training_seconds"),
        "hurts": False,
    }
    if made.remedy != NO_REMEDY:
        gains = right - runs[NO_REMEDY].outcomes("test")
        difference, interval = mean_with_interval(gains, trained.design_effect)
        entry |= {"against_none": {"difference": difference, "interval": interval}, "hurts": interval[1] < 0}
    return entry


def recommend(
    entries: Sequence[dict[str, Any]],
    validation: Groups,
    has_validation_file: bool,
    metric: str | None = None,
) -> dict[str, Any]:
    """Rows held out of biased data share its bias, so their plain accuracy would favour no fix."""
    plain = "validation_macro_f1" if metric == "macro-f1" else "validation_accuracy"
    measure = plain if has_validation_file else "worst_group_accuracy"
    judged = [entry for entry in entries if entry[measure] is not None and entry["has_learnt"]]
    return {
        "validation_groups": [
            {"label": label, "partition": side, "rows": int(rows.sum())}
            for (label, side), rows in validation.members.items()
        ],
        "chosen_by": measure,
        "recommended": max(judged, key=lambda entry: entry[measure])["name"] if judged else None,
    }
