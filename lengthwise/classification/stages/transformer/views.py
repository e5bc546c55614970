"""What a cascade's transformer reads of a hard row, and how that is planned before it is trained.

A longer view keeps more of each row's evidence, but the budget then pays for fewer rows. The earlier
stages' held-out scores say how many errors lie in those rows, so no network is needed to weigh the two.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lengthwise.classification.routing import affordable_threshold, threshold_after, threshold_for_errors
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints

ViewMethod = Literal["evidence", "head-tail", "head"]  # only a model of an earlier release has `head`

_VIEW_LENGTHS = (32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384)  # tried besides the model's limit
_ERRORS_COVERED = 0.9  # without a budget: the share of the expected errors that lies in the hard rows
_EVIDENCE_KEPT = 0.9  # without a budget: of what the longest view keeps
_NEARLY_BEST = 0.98
_MIN_TRAINING_ROWS = 4000


@dataclass(frozen=True)
class InputView:
    method: ViewMethod
    tokens: int  # at most, special ones included
    joins_text: bool = False  # whether `evidence` tokenises its clauses afresh, as an earlier release's did


def view_lengths(max_length: int) -> list[int]:
    return [length for length in _VIEW_LENGTHS if length < max_length] + [max_length]


def hard_threshold(margins: Floats) -> float:
    """Return the margin under which a row is worth reading again, whatever that costs."""
    return threshold_for_errors(margins, _ERRORS_COVERED)


def highest_threshold(view_length: int, margins: Floats, lengths: Ints, budget: float | None) -> float:
    """Return the highest threshold worth trying with a view, on rows of these margins and whole lengths."""
    if budget is None:
        return hard_threshold(margins)
    return affordable_threshold(margins, lengths, view_length, budget)


def best_view_length(
    evidence_kept: dict[int, float], margins: Floats, lengths: Ints, budget: float | None
) -> int:
    """Return the best view length. `evidence_kept` maps each length to the share of evidence it keeps.

    With a budget, maximise that share times the expected errors in the rows that the budget pays for.
    Without one, take the shortest view that keeps nearly all of the evidence.
    """
    if budget is None:
        enough = _EVIDENCE_KEPT * max(evidence_kept.values())
        return min(length for length, kept in evidence_kept.items() if kept >= enough)
    error_chances = np.exp(-np.logaddexp(0, margins))

    def errors_reached(length: int) -> float:
        is_read = margins < affordable_threshold(margins, lengths, length, budget)
        return evidence_kept[length] * error_chances[is_read].sum()

    reached = {length: errors_reached(length) for length in evidence_kept}
    # A transformer also uses words in which the linear model finds nothing, so a near tie goes to the longer.
    return max(length for length in reached if reached[length] >= _NEARLY_BEST * max(reached.values()))


def training_threshold(
    view_length: int, margins: Floats, lengths: Ints, budget: float | None, rows: int
) -> float:
    """Return the margin below which a row is trained on. The arrays are a sample of `rows` rows.

    A small budget doesn't narrow them, since the very hardest rows alone teach the transformer little. Nor do
    too few rows, so easier ones make up the number.
    """
    enough = threshold_after(margins, max(1, _MIN_TRAINING_ROWS * len(margins) // rows))
    return max(enough, hard_threshold(margins), highest_threshold(view_length, margins, lengths, budget))
