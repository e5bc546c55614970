"""Running a model that was trained on `shorten`'s output on whole texts.

Its stages are given the shortened texts as if those were the input, so its answers equal those for
`short_text`. Only the positions in its explanations are mapped back to the whole texts.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lengthwise.classification.batch import TextBatch
from lengthwise.classification.explanations import Evidence
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.shortening.results import Span
from lengthwise.shortening.steps import is_short_column


def as_short_texts(batch: TextBatch) -> TextBatch:
    if batch.shortened is None:
        return batch
    columns = [pa.array(texts, pa.large_string()) for texts in batch.texts[: batch.texts_per_row]]
    return TextBatch(pa.table(columns, names=batch.table.column_names))


def evidence_in_whole_text(batch: TextBatch, row: int, evidence: Sequence[Evidence]) -> list[Evidence]:
    """Map a row's evidence from positions in `as_short_texts(batch)` to positions in the whole text."""
    if batch.shortened is None or (short := batch.shortened[row]) is None:
        return list(evidence)
    texts, pairs = batch.sources
    pieces = {
        "text": _pieces(texts[row] or "", short.text or "", short.spans),
        "pair": _pieces((pairs[row] if pairs else None) or "", short.pair or "", short.pair_spans or []),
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
    """Return each kept piece's start and end in the short text, and how much later it starts in the whole."""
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
    """Return whether `texts` is a series named `short_text`, or a frame whose first column is."""
    names = getattr(texts, "columns", [getattr(texts, "name", None)])
    return len(names) > 0 and isinstance(names[0], str) and is_short_column(names[0])


def fitted_to_column(spec: ClassifierSpec, columns: Columns, whole_text: bool) -> ClassifierSpec:
    """Return the model adapted to this column, so that a `short_text` isn't shortened a second time."""
    if is_short_column(columns.text):
        if spec.shortener and columns.pair and not columns.pair.endswith("short_pair"):
            raise UsageError(
                f"{columns.text!r} is shortened and {columns.pair!r} is not. Add --pair-column short_pair, "
                "or name both whole texts."
            )
        return replace(spec, shortener=None)
    if spec.reads_short_text and spec.shortener is None and not whole_text:
        raise UsageError(
            f"This model was trained on short_text, and doesn't carry the shortener that made it. Shorten "
            f"{columns.text!r} the same way and give --text-column short_text, or train it again with "
            "--shortener DIR. To classify the column as it is, add --whole-text."
        )
    return spec
