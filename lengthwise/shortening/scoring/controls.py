"""Baseline scorers that read no model, against which the other methods are compared."""

import numpy as np

from lengthwise.core.arrays import positions_within
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.tokens import Scores, Tokens


class _Control:
    def __init__(self, settings: ShortenSettings, *_: object) -> None:
        self.seed = settings.seed


class Even(_Control):
    """Gives all tokens the same score, for a method whose guide does all the scoring."""

    def __call__(self, tokens: Tokens) -> Scores:
        return np.ones(len(tokens.ids), np.float32)


class Head(_Control):
    """Prefers the tokens at the start of a text."""

    def __call__(self, tokens: Tokens) -> Scores:
        return -positions_within(tokens.bounds).astype(np.float32)


class HeadTail(_Control):
    """Prefers the tokens at both ends of a text."""

    def __call__(self, tokens: Tokens) -> Scores:
        lengths = np.diff(tokens.bounds)
        from_start = positions_within(tokens.bounds)
        from_end = np.repeat(lengths, lengths) - 1 - from_start
        return -np.minimum(from_start, from_end).astype(np.float32)


class Random(_Control):
    """Ranks tokens at random, seeded by the row's text."""

    def __call__(self, tokens: Tokens) -> Scores:
        scores = np.empty(len(tokens.ids), np.float32)
        bounds = tokens.row_bounds.tolist()
        for row, row_seed in enumerate(tokens.row_hashes("random", self.seed)):
            start, end = bounds[row : row + 2]
            scores[start:end] = np.random.default_rng(row_seed).permutation(end - start)
        return scores
