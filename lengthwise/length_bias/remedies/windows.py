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
# The share of `openings` windows that begin at the first word, as any text to classify does.
_SHARE_AT_START = 0.5
_SLACK = 0.2  # a window may score this share of the way from the best window down to the mean


class CutWindows(Remedy):
    opening = False  # whether windows stay within a row's matched length of its beginning

    def support(self, batch: LabelledBatch, tokens: Tokens) -> Scores | None:
        """Return a score for each token to place the windows by, or None to place them at random."""
        return None

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        tokens = self.plan.tokenizer.tokenize(batch.texts, batch.pairs)
        support = self.support(batch, tokens)
        # Stratified sizes (short, medium, long) balance the classes with fewer rows than random sizes.
        strata = np.arange(WINDOWS_A_ROW) + uniform(self.seed, batch.numbers, "size")[:, None]
        shares = _MIN_SHARE + (1 - _MIN_SHARE) * strata / WINDOWS_A_ROW
        offsets = np.column_stack(
            [uniform(self.seed, batch.numbers, f"offset {n}") for n in range(WINDOWS_A_ROW)]
        )
        if self.opening:
            offsets = np.maximum(0, offsets - _SHARE_AT_START) / (1 - _SHARE_AT_START)
        return [
            batch.rewritten(index, row.side, self._window(row, row.room * share, offset, support), "window")
            for index, row in enumerate(cuttable_rows(self.plan, batch, tokens))
            for share, offset in zip(shares[index], offsets[index], strict=True)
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
    """Cuts windows only from the opening of each row.

    With `windows`, a short row's windows often hold its first words and a long row's seldom do, so a model
    learns that an opening means the short class. Here all classes show their openings equally often.
    """

    opening = True


def _well_supported(support: Scores, starts: Ints, size: float) -> Ints:
    """Return the indices of the windows that score near the best.

    Keeping several varies the position of the evidence within a window.
    """
    running = np.append(0, support.cumsum(dtype=np.float64))
    sums = running[np.minimum(starts + max(1, round(size)), len(support))] - running[starts]
    return np.flatnonzero(sums >= sums.max() - _SLACK * max(sums.max() - sums.mean(), 0))
