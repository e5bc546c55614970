"""What a classifier read of each row, and the clauses that decided its answer."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lengthwise.classification.batch import TextBatch, Texts
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.upgrades import upgraded_explanation
from lengthwise.linear.clauses import clauses_of
from lengthwise.networks.row_encoder import RowEncoder
from lengthwise.shortening.cutting.cut import joined
from lengthwise.shortening.results import Span
from lengthwise.text.tokens import Tokens, interleave

Evidence = dict[str, Any]
Place = tuple[int, list[Span]]  # a text's number in the batch, and the stretches of one of its clauses

_MAX_CLAUSES = 3
_SIDES = ("text", "pair")


@dataclass(frozen=True, slots=True)
class Explanation:
    """A classifier's answer for one text, and its reasons.

    Attributes:
        label: The answer: a list, if rows have several labels. It is None without a text, or if `abstained`.
        score: The best label's probability. It is None without a text.
        scores: Every label's probability.
        answered_by: The stage that answered: `linear`, `embeddings` or `transformer`.
        evidence: Up to three clauses that speak for the answer, the strongest first. Each has the `text` that
            was read of it, the `spans` of that from `start` to `end`, its `side` (`text` or `pair`), and as
            its `weight` the log-odds that it gives the answer over the runner-up. If none does so by itself,
            it is the nearest.
        cut: Whether the row was too long to be read in full.
        read, read_pair: What the stage that answered was given of each side.
        abstained: Whether the model withheld its answer, to keep to its `min_precision`.
        tokens_read: By the network of the stage that answered. The linear model has none.
        reason: Why that stage answered, in a sentence.

    Example:
        >>> [clause["text"] for clause in model.explain(["The acting was superb."])[0].evidence]
    """

    __module__ = "lengthwise"  # the name that pickles store

    label: Any
    score: float | None
    scores: dict[Any, float] = field(default_factory=dict)
    answered_by: str | None = None
    evidence: list[Evidence] = field(default_factory=list)
    cut: bool = False
    read: str | None = None
    read_pair: str | None = None
    abstained: bool = False
    tokens_read: int = 0
    reason: str | None = None

    def __setstate__(self, values: list[Any]) -> None:
        """The fields that an earlier release's pickle lacks get their defaults."""
        Explanation.__init__(self, *upgraded_explanation(values))

    @property
    def spans(self) -> list[Span]:
        """The (start, end) in the text of each stretch of the evidence."""
        of_text = (clause for clause in self.evidence if clause["side"] == "text")
        return [(start, end) for clause in of_text for start, end in clause["spans"]]


@dataclass(frozen=True)
class StageEvidence:
    evidence: list[list[Evidence]]  # by row
    read: list[list[Span]]  # by text, with a pair's sides one after the other


def whole_spans(texts: Texts) -> list[list[Span]]:
    return [[(0, len(text))] if text else [] for text in texts]


def spans_of_tokens(tokens: Tokens, kept: Mask) -> list[list[Span]]:
    """For each text, give the stretches that its runs of kept tokens cover."""
    found = whole_spans(tokens.texts)
    for number, (first, last) in enumerate(pairwise(tokens.bounds.tolist())):
        if not kept[first:last].all():
            edges = first + np.flatnonzero(np.diff(kept[first:last], prepend=False, append=False))
            found[number] = [
                (
                    0 if start == first else int(tokens.starts[start]),
                    len(tokens.texts[number]) if stop == last else int(tokens.ends[stop - 1]),
                )
                for start, stop in edges.reshape(-1, 2).tolist()
            ]
    return found


def spans_read(encoder: RowEncoder, batch: TextBatch) -> list[list[Span]]:
    """For each text, give the stretches of its source that shortening and the encoder leave to a network."""
    tokens = encoder.tokenizer.tokenize(*batch.texts)
    is_read = encoder.is_read(tokens.bounds, batch.texts_per_row)
    found = spans_of_tokens(tokens, is_read)
    for row, short in enumerate(batch.shortened or ()):
        for side, kept in enumerate(
            [short.spans, short.pair_spans or []][: batch.texts_per_row] if short else []
        ):
            text = row * batch.texts_per_row + side
            is_whole = is_read[tokens.bounds[text] : tokens.bounds[text + 1]].all()
            found[text] = (
                kept if is_whole else [span for part in found[text] for span in _within(kept, *part)]
            )
    return found


def _within(spans: list[Span], first: int, last: int) -> list[Span]:
    """Give the parts of the spans that lie between two positions of their joined text."""
    places = accumulate((end - start + 1 for start, end in spans), initial=0)
    parts = [
        (start + max(first - place, 0), min(end, start + last - place))
        for (start, end), place in zip(spans, places, strict=False)
    ]
    return [(start, end) for start, end in parts if start < end]


def explain_by_clauses(
    logits_of: Callable[[Texts, Texts | None], np.ndarray],
    batch: TextBatch,
    read: list[list[Span]],
    favoured: Ints,
    rivals: Ints,
) -> StageEvidence:
    """Have a network judge by itself each clause that it read, beside a pair's other side."""
    sources, texts_per_row = [text or "" for text in interleave(*batch.sources)], batch.texts_per_row
    places, inputs = _clauses_read(batch, read), []
    if not places:
        return StageEvidence([[] for _ in range(len(batch))], read)
    whole = list(map(joined, sources, read))
    for text, spans in places:
        row = whole[text - text % texts_per_row :][:texts_per_row]
        row[text % texts_per_row] = joined(sources[text], spans)
        inputs += row
    logits = logits_of(inputs[::texts_per_row], inputs[1::2] if texts_per_row == 2 else None)
    rows, each = np.array([text for text, _ in places]) // texts_per_row, np.arange(len(places))
    leads = logits[each, favoured[rows]] - np.where(rivals[rows] < 0, 0, logits[each, rivals[rows]])
    return StageEvidence(strongest(sources, texts_per_row, places, leads), read)


def _clauses_read(batch: TextBatch, read: list[list[Span]]) -> list[Place]:
    clauses, places = clauses_of(*batch.sources), list[Place]()
    for text, (first, last) in enumerate(pairwise(clauses.bounds.tolist())):
        ends, parts = clauses.ends[first:last].tolist(), dict[int, list[Span]]()
        for start, end in read[text]:
            for clause in range(first + bisect_right(ends, start), last):
                if clauses.starts[clause] >= end:
                    break
                part = max(start, int(clauses.starts[clause])), min(end, ends[clause - first])
                parts.setdefault(clause, []).append(part)
        places += [(text, spans) for spans in parts.values()]
    return places


def strongest(
    sources: Texts, texts_per_row: int, places: Sequence[Place], weights: np.ndarray
) -> list[list[Evidence]]:
    """For each row, give the clauses of the greatest weights as its evidence."""
    rows: list[list[Evidence]] = [[] for _ in sources[::texts_per_row]]
    for at in np.argsort(-weights, kind="stable").tolist():
        text, spans = places[at]
        if len(evidence := rows[text // texts_per_row]) < (_MAX_CLAUSES if weights[at] > 0 else 1):
            evidence.append(
                {
                    "text": joined(sources[text] or "", spans),
                    "start": spans[0][0],
                    "end": spans[-1][1],
                    "side": _SIDES[text % texts_per_row],
                    "weight": round(float(weights[at]), 4),
                    "spans": list(map(list, spans)),
                }
            )
    return rows
