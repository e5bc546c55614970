"""The paper's cutter: the best word pieces, whatever words they come from."""

import numpy as np

from lengthwise.core.arrays import positions_within
from lengthwise.shortening.cutting.cut import Cut, budgets, joined, ranked
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.tokens import Scores, Tokens


def cut_pieces(tokens: Tokens, scores: Scores, settings: ShortenSettings) -> Cut:
    """Keep each row's highest-scoring tokens, in their original order."""
    scored = np.flatnonzero(~np.isnan(scores))
    row_bounds = np.searchsorted(scored, tokens.row_bounds)
    row_tokens = np.diff(row_bounds)
    affordable = positions_within(row_bounds) < np.repeat(budgets(settings, row_tokens), row_tokens)
    kept = np.sort(scored[ranked(scores[scored], row_bounds, settings.lowest)[affordable]])

    bounds = np.searchsorted(kept, tokens.bounds)
    offsets = list(zip(tokens.starts[kept].tolist(), tokens.ends[kept].tolist(), strict=True))
    ids = tokens.ids[kept].tolist()
    slices = [slice(start, end) for start, end in zip(bounds.tolist(), bounds[1:].tolist(), strict=False)]
    spans = [offsets[text] for text in slices]
    return Cut(list(map(joined, tokens.texts, spans)), spans, np.diff(bounds), [ids[text] for text in slices])
