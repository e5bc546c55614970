"""`windows` and `openings`: contiguous windows from every row, with lengths alike in all classes.

Every class is cut, since an edit made to one class alone would be the model's next shortcut.
"""

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.remedies.cutting import Cuttable, cuttable_rows
from lengthwise.length_bias.remedies.remedy import LabelledBatch, NewRow, Remedy, uniform
from lengthwise.text.tokens import Scores, Tokens

WINDOWS_A_ROW = 3

_MIN_SHARE = 1 / 3
_FROM_THE_START = 0.5  # of the windows of `openings`, since every text to be classified has a start
_SLACK = 0.2  # of the way from the best window down to the mean one


class CutWindows(Remedy):
    opening = False  # whether windows stay within a row's matched length of its beginning

    def support(self, batch: LabelledBatch, tokens: Tokens) -> Scores | None:
        """Give a score for each token, to place the windows by. Without one they lie anywhere."""
        return None

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        tokens = self.plan.tokenizer.tokenize(batch.texts, batch.pairs)
        support = self.support(batch, tokens)
        # A short, a middling and a long window even the classes out sooner than three free draws.
        strata = np.arange(WINDOWS_A_ROW) + uniform(self.seed, batch.numbers, "size")[:, None]
        shares = _MIN_SHARE + (1 - _MIN_SHARE) * strata / WINDOWS_A_ROW
        offsets = np.column_stack(
            [uniform(self.seed, batch.numbers, f"offset {n}") for n in range(WINDOWS_A_ROW)]
        )
        if self.opening:
            offsets = np.maximum(0, offsets - _FROM_THE_START) / (1 - _FROM_THE_START)
        return [
            batch.rewritten(at, row.side, self._window(row, row.room * share, offset, support), "window")
            for at, row in enumerate(cuttable_rows(self.plan, batch, tokens))
            for share, offset in zip(shares[at], offsets[at], strict=True)
        ]

    def _window(self, row: Cuttable, size: float, offset: float, support: Scores | None) -> str:
        reached = row.reached
        end = min(reached[-1], reached[0] + row.room) if self.opening else reached[-1]
        starts: Ints = np.arange(max(1, int((reached[:-1] + size <= end).sum())))
        if support is not None:
            starts = _well_supported(support[reached[0] : reached[-1]], reached[starts] - reached[0], size)
        first = int(starts[int(offset * len(starts))])
        return row.between(first, row.edge_after(first, size))


class CutOpenings(CutWindows):
    """A short row's windows often hold its first words, and a long row's seldom do.

    A model learns from `windows` that an opening means the short class. Here all classes show it as often.
    """

    opening = True


def _well_supported(support: Scores, firsts: Ints, size: float) -> Ints:
    """Keep more than the best window, so that the evidence lies now early in a window and now late."""
    running = np.append(0, support.cumsum(dtype=np.float64))
    sums = running[np.minimum(firsts + max(1, round(size)), len(support))] - running[firsts]
    return np.flatnonzero(sums >= sums.max() - _SLACK * max(sums.max() - sums.mean(), 0))
