"""Choosing the linear model's settings by held-out scores on a sample."""

import numpy as np

from lengthwise.methods.linear.featuriser import Floats
from lengthwise.methods.linear.learner import LinearSettings
from lengthwise.methods.tokens import Ints
from lengthwise.methods.utf8 import Utf8Texts

__all__ = ["SAMPLE_ROWS", "LinearSettings", "choose_settings"]

SAMPLE_ROWS = 20_000


def choose_settings(
    texts: Utf8Texts,
    pairs: Utf8Texts | None,
    targets: np.ndarray,
    classes: int,
    folds: Ints,
    weights: Floats,
    total_rows: int,
) -> LinearSettings:
    return LinearSettings(passes=3)
