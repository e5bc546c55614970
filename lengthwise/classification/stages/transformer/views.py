"""What a cascade's transformer is shown of a hard row, and which views it is trained on."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lengthwise.classification.routing import affordable_threshold, threshold_after, threshold_for_errors
from lengthwise.classification.task import Floats
from lengthwise.core.training_settings import USUAL_BUDGET
from lengthwise.methods.tokens import Ints

ViewMethod = Literal["evidence", "head-tail", "head"]

_METHODS: tuple[ViewMethod, ...] = ("evidence", "head-tail", "head")
_ERRORS_IN_BUDGET = 0.85  # of the earlier stages', by the rows that the shortest view can afford
_ERRORS_WITHOUT_BUDGET = 0.9
_FEWEST_TOKENS = 32
_LENGTH_STEPS = (1, 1.6, 2.56)
_FEWEST_TRAINING_ROWS = 4000


@dataclass(frozen=True)
class InputView:
    method: ViewMethod
    tokens: int  # at most, special ones included
    joins_text: bool = False  # whether `evidence` tokenises its clauses afresh, as an earlier release's did


def limit_of(view: InputView, margins: Floats, lengths: Ints, budget: float | None) -> float:
    """Give the highest threshold worth trying with a view, on rows like these."""
    if budget is None:
        return threshold_for_errors(margins, _ERRORS_WITHOUT_BUDGET)
    return affordable_threshold(margins, lengths, view.tokens, budget)


@dataclass(frozen=True)
class Curriculum:
    """One transformer learns all views: each hard row in one of those that could afford it."""

    views: tuple[InputView, ...]  # the shortest first
    thresholds: tuple[float, ...]

    @classmethod
    def plan(
        cls,
        margins: Floats,
        lengths: Ints,
        rows: int,
        budget: float | None,
        max_length: int,
        has_guide: bool = True,
    ) -> Self:
        """The margins and whole lengths are those of a sample of the `rows` training rows."""
        hard = lengths[margins < threshold_for_errors(margins, _ERRORS_IN_BUDGET)]
        allowed = (budget or USUAL_BUDGET) * lengths.sum()
        fitting = [size for size in range(8, max_length, 8) if np.minimum(hard, size).sum() <= allowed]
        shortest = max([_FEWEST_TOKENS, *fitting])
        longest = min(max_length, max(int(lengths.max()), _FEWEST_TOKENS))
        if budget == 1:
            sizes = [max_length]
        else:
            steps = _LENGTH_STEPS if budget else (1, (longest / shortest) ** 0.5, longest / shortest)
            sizes = sorted({min(8 * int(np.ceil(shortest * step / 8 - 0.5)), longest) for step in steps})
        views = [
            InputView(method, size)
            for size in sizes
            for method in (_METHODS if size < lengths.max() else ("head-tail",))
            if has_guide or method != "evidence"
        ]
        # Too few hard rows teach the transformer little, so easier ones make up the number.
        enough = threshold_after(margins, max(1, _FEWEST_TRAINING_ROWS * len(margins) // rows))
        limits = [limit_of(view, margins, lengths, budget) for view in views]
        for number, view in enumerate(views):
            if view.tokens == sizes[0] or budget is None:
                limits[number] = max(limits[number], enough)
        return cls(tuple(views), tuple(limits))

    def assign(self, margins: Floats, keys: Ints) -> Ints:
        """Draw each row's view by its key. An easy row gets -1."""
        open_to = (margins[:, None] < np.array(self.thresholds)).sum(axis=1)
        return np.where(open_to > 0, keys % np.maximum(open_to, 1), -1)
