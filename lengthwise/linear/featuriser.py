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
        """Return the featuriser as the tuple that the compiled code takes."""
        return is_pair, self.phrase_terms, self.letters

    def features(self, texts: Utf8Texts, pairs: Utf8Texts | None) -> tuple[Ints, Ints]:
        """Return `(bounds, features)`, where row r has `features[bounds[r]:bounds[r + 1]]`.

        A row lists each feature once: its hash in the low 24 bits, and its count in the bits above.
        """
        from lengthwise.linear.characters import table_for
        from lengthwise.linear.features import write_features

        buffers = [(column.data, column.bounds) for column in (texts, pairs or texts)]
        arguments = (*buffers, self.options(pairs is not None), table_for(texts, pairs))
        size = sum(
            int(column.bounds[-1] - column.bounds[0]) for column in (texts, pairs) if column is not None
        )
        bounds = np.zeros(len(texts) + 1, np.int64)
        features = np.empty((3 if self.letters else 1) * size + 16, np.uint32)
        row = 0
        while (row := write_features(*arguments, row, bounds, features)) < len(texts):
            features = np.concatenate([features, features])  # double the buffer
        return bounds, features[: bounds[-1]].view(np.int32)
