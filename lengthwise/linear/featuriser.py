"""Which features a model reads. The compiled code is imported at first use, since numba is slow to import."""

from dataclasses import dataclass

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.text.utf8 import Utf8Texts

VERSION = 2


@dataclass(frozen=True)
class Featuriser:
    phrase_terms: int = 3  # the longest word n-gram, from 1 to 3 terms
    letters: bool = False  # whether character n-grams of 3 to 5, within words, are features too

    def options(self, is_pair: bool) -> tuple[bool, int, bool]:
        """Give the featuriser as compiled code takes it."""
        return is_pair, self.phrase_terms, self.letters

    def features(self, texts: Utf8Texts, pairs: Utf8Texts | None) -> tuple[Ints, Ints]:
        """Row r has `features[bounds[r]:bounds[r + 1]]`: each once, with its count above its 24 bits."""
        from lengthwise.linear.characters import table_for
        from lengthwise.linear.features import write_features

        sides = [(side.data, side.bounds) for side in (texts, pairs or texts)]
        given = (*sides, self.options(pairs is not None), table_for(texts, pairs))
        size = sum(int(side.bounds[-1] - side.bounds[0]) for side in (texts, pairs) if side is not None)
        bounds = np.zeros(len(texts) + 1, np.int64)
        features = np.empty((3 if self.letters else 1) * size + 16, np.uint32)
        row = 0
        while (row := write_features(*given, row, bounds, features)) < len(texts):
            features = np.concatenate([features, features])  # double the buffer
        return bounds, features[: bounds[-1]].view(np.int32)
