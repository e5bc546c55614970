"""Running a model that was trained on `shorten`'s output on whole texts.

Its stages are given the shortened texts as if those were the input, so its answers equal those for
`short_text`. Only the positions in its explanations are mapped back to the whole texts.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lengthwise.classification.batch import Batch
from lengthwise.classification.explanations import Evidence
from lengthwise.shortening.results import Span
from lengthwise.shortening.steps import is_short_column


def as_short_texts(batch: Batch) -> Batch:
    if batch.shortened is None:
        return batch
    sides = [pa.array(side, pa.large_string()) for side in batch.texts[: batch.sides]]
    return Batch(pa.table(sides, names=batch.table.column_names))


def evidence_in_whole_text(batch: Batch, row: int, evidence: Sequence[Evidence]) -> list[Evidence]:
    """Restate the positions of a row's evidence, which was found in `as_short_texts(batch)`."""
    if batch.shortened is None or (short := batch.shortened[row]) is None:
        return list(evidence)
    texts, pairs = batch.sources
    pieces = {
        "text": _pieces(texts[row] or "", short.text or "", short.spans),
        "pair": _pieces((pairs and pairs[row]) or "", short.pair or "", short.pair_spans or []),
    }
    restated = []
    for clause in evidence:
        spans = [
            (max(start, first) + shift, min(end, last) + shift)
            for start, end in clause["spans"]
            for first, last, shift in pieces[clause["side"]]
            if max(start, first) < min(end, last)
        ]
        if spans:
            restated.append(
                clause | {"start": spans[0][0], "end": spans[-1][1], "spans": list(map(list, spans))}
            )
    return restated


def _pieces(whole: str, short: str, kept: Sequence[Span]) -> list[tuple[int, int, int]]:
    """Give each kept piece's start and end in the short text, and how much later it starts in the whole."""
    pieces, reached = [], 0
    for start, end in kept:
        # The paper's procedure may give its pieces in lower case.
        for piece in (whole[start:end], whole[start:end].lower()):
            if (first := short.find(piece, reached)) >= 0:
                reached = first + end - start
                pieces.append((first, reached, start - first))
                break
    return pieces


def is_named_short(texts: Any) -> bool:
    """Say whether these are a data frame's `short_text`: that series, or a frame that begins with it."""
    names = getattr(texts, "columns", [getattr(texts, "name", None)])
    return len(names) > 0 and isinstance(names[0], str) and is_short_column(names[0])
