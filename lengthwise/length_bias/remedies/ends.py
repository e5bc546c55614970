"""The `ends` remedy: each row becomes its start and its end, with one distribution of lengths in all classes.

A row stays one row, so no class repeats its wording more than another. Every class loses some of its middle,
since an edit made to one class alone would be the model's next shortcut.
"""

from functools import cached_property

import numpy as np

from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram, Shares
from lengthwise.length_bias.remedies.cutting import Cuttable, cuttable_rows
from lengthwise.length_bias.remedies.remedy import LabelledBatch, NewRow, Remedy

_KEPT_SHARE = 0.9  # of a row's matched length
_TILT = 1.75  # the log of the largest ratio between two weights in one class


class CutEnds(Remedy):
    @cached_property
    def weights(self) -> Shares:
        histogram = self.plan.histogram
        return tilted_weights(histogram) if self.plan.adds_linear_weights else np.ones(histogram.counts.shape)

    def __call__(self, batch: LabelledBatch) -> list[NewRow]:
        tokens = self.plan.tokenizer.tokenize(batch.texts, batch.pairs)
        return [
            batch.rewritten(
                index, row.side, _ends(row), "ends", self.weights[batch.classes[index], row.length_index]
            )
            for index, row in enumerate(cuttable_rows(self.plan, batch, tokens))
        ]


def _ends(row: Cuttable) -> str:
    """Return the row's start and end, joined. At least the first word is kept."""
    size, last = _KEPT_SHARE * row.room, len(row.reached) - 1
    head = row.edge_after(0, size / 2)
    tail_size = size - (row.reached[head] - row.reached[0])
    tail = head + int(np.abs(row.reached[-1] - row.reached[head:] - tail_size).argmin())
    if tail == head:
        return row.between(0, last)
    return f"{row.between(0, head)} {row.between(tail, last)}".strip()


def tilted_weights(histogram: Histogram) -> Shares:
    """Return weights, by class and length, that favour rows whose length is atypical of their class.

    Those are a short class's long rows and a long class's short rows. A long text is worded like one even
    after it is cut, and the linear model associates that wording with the long class. These weights
    counteract that, in proportion to how far apart the classes' lengths were. They average 1 in each class.

    A transformer must not be trained with them: it sees length directly, and would learn the opposite bias.
    """
    weights, shares = np.ones(histogram.counts.shape), histogram.shares
    if (large_enough := histogram.rows >= MIN_ROWS).sum() < 2:
        return weights
    shares = shares[large_enough]
    ranks = shares.cumsum(axis=1) - shares / 2
    ranks_in_others = (ranks.sum(axis=0) - ranks) / (len(ranks) - 1)
    # It is 1 for a class whose rows are all shorter than the others', and -1 if all are longer.
    shortness = 1 - 2 * (shares * ranks_in_others).sum(axis=1, keepdims=True)
    tilted = np.exp(_TILT * shortness * ranks)
    weights[large_enough] = tilted / (shares * tilted).sum(axis=1, keepdims=True)
    return weights
