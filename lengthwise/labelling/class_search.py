"""Looking for the rows of rare classes, which a student could miss altogether and still meet the target."""

from collections.abc import Callable

import numpy as np

from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask

_RARE = 0.2  # of the rows that a class would have if all were equally common
_FIRST_SEARCH = 5  # rows
_SEARCHES_BY_NAME = 3  # each twice as large as the last; then a class counts as absent
_WORTH_GOING_ON = 0.5  # the share of a search's rows that must be of the class


class ClassSearch:
    """A class that has not been found is sought by its name.

    After that, it is sought among the rows that the student gives another class, for as long as that finds
    many.
    """

    def __init__(self, classes: int, name_scores: Callable[[], Floats]) -> None:
        """`name_scores` gives each pool unit's similarity to each class's name."""
        self.name_scores = name_scores
        self.failed_by_name = np.zeros(classes, np.int64)
        self.is_exhausted = np.zeros(classes, bool)
        self._last: dict[int, tuple[Ints, bool]] = {}

    def positions(self, given: Ints, is_open: Mask, probabilities: Floats) -> Ints:
        """Return the positions in the pool to ask about next. `given` holds the answers so far."""
        for number, (asked, by_name) in self._last.items():
            if by_name:
                self.failed_by_name[number] += 1
            else:
                self.is_exhausted[number] = np.mean(given[asked] == number) < _WORTH_GOING_ON
        classes, predicted = len(self.is_exhausted), probabilities.argmax(axis=1)
        found = np.bincount(given[given >= 0], minlength=classes)
        sizes = found + np.bincount(predicted[is_open], minlength=classes)
        is_rare = sizes < _RARE * len(given) / classes
        self._last = {}
        for number in np.flatnonzero(
            np.where(found, is_rare & ~self.is_exhausted, self.failed_by_name < _SEARCHES_BY_NAME)
        ).tolist():
            by_name = not found[number]
            candidates = np.flatnonzero(is_open & (by_name | (predicted != number)))
            scores = (self.name_scores() if by_name else probabilities)[candidates, number]
            size = (
                _FIRST_SEARCH << self.failed_by_name[number]
                if by_name
                else max(_FIRST_SEARCH, found[number] // 4)
            )
            if len(candidates):
                self._last[number] = candidates[np.argsort(-scores, kind="stable")[:size]], by_name
        return np.concatenate([np.zeros(0, np.int64), *(asked for asked, _ in self._last.values())])
