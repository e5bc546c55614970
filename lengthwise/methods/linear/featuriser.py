"""Which features a model reads. The compiled code is imported at first use, since numba is slow to import."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.methods.tokens import Ints
from lengthwise.methods.utf8 import Utf8Texts

Floats = NDArray[Any]  # of float32, which NumPy's annotations lose in arithmetic

VERSION = 2
FEATURE_BITS = 24
FEATURE = (1 << FEATURE_BITS) - 1  # the mask that leaves out a feature's count
# What a feature counts for in a row that has it so many times. A higher count is taken for the last.
COUNT_VALUES = (1 + np.log(np.arange(64).clip(1))).astype(np.float32)


@dataclass(frozen=True)
class Featuriser:
    phrase_terms: int = 3  # the longest run of terms that is a feature, from 1 to 3
    letters: bool = False  # whether runs of 3 to 5 letters within words are features too

    def options(self, is_pair: bool) -> tuple[bool, int, bool]:
        """Give the featuriser as compiled code takes it."""
        return is_pair, self.phrase_terms, self.letters

    def features(self, texts: Utf8Texts, pairs: Utf8Texts | None) -> tuple[Ints, Ints]:
        """Row r has `features[bounds[r]:bounds[r + 1]]`: each once, with its count above its 24 bits."""
        from lengthwise.methods.linear.characters import table_for
        from lengthwise.methods.linear.features import write_features

        sides = [(side.data, side.bounds) for side in (texts, pairs or texts)]
        given = (*sides, self.options(pairs is not None), table_for(texts, pairs))
        size = sum(int(side.bounds[-1] - side.bounds[0]) for side in (texts, pairs) if side is not None)
        bounds = np.zeros(len(texts) + 1, np.int64)
        features = np.empty((3 if self.letters else 1) * size + 16, np.uint32)
        row = 0
        while (row := write_features(*given, row, bounds, features)) < len(texts):
            features = np.concatenate([features, features])  # twice the room
        return bounds, features[: bounds[-1]].view(np.int32)
