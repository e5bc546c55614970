"""What a classifier read of each row, and the clauses that decided its answer."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.cutting.cut import joined
from lengthwise.methods.linear.clauses import find_clauses, top_two
from lengthwise.methods.linear.model import LinearModel, row_scales
from lengthwise.methods.linear.terms import find_terms
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.results import Shortened, Span
from lengthwise.methods.tokens import interleave

Texts = Sequence[str | None]
Evidence = dict[str, Any]

_MOST_SPANS = 3
_SIDES = ("text", "pair")


@dataclass(frozen=True, slots=True)
class Explanation:
    """A classifier's answer for one text, and its reasons.

    Attributes:
        label, score: The answer and its probability. A missing text has None.
        scores: Every label's probability.
        answered_by: `linear` or `transformer`.
        evidence: Up to three clauses that speak for the answer, the strongest first. Each has its `text`,
            `start` and `end`, its `side` (`text` or `pair`), and as its `weight` the log-odds that it gives
            the answer over the runner-up. If none does so by itself, it is the nearest.
        read, read_pair: What the model that answered was given of each side.
        cut: Whether the row was past the transformer's limit.

    Example:
        >>> [clause["text"] for clause in model.explain(["The acting was superb."])[0].evidence]
    """

    label: Any
    score: float | None
    scores: dict[Any, float] = field(default_factory=dict)
    answered_by: Literal["linear", "transformer"] | None = None
    evidence: list[Evidence] = field(default_factory=list)
    cut: bool = False
    read: str | None = None
    read_pair: str | None = None

    @property
    def spans(self) -> list[Span]:
        """The (start, end) in the text of each clause of the evidence."""
        return [(own["start"], own["end"]) for own in self.evidence if own["side"] == "text"]


def spans_read(
    encoder: Encoder, texts: Texts, pairs: Texts | None, shortened: Sequence[Shortened | None]
) -> list[list[Span]]:
    """For each side of each row, the stretches of its source that reach the transformer."""
    sides = 1 if pairs is None else 2
    sources, given, kept = interleave(texts, pairs), [], []
    for number, source in enumerate(sources):
        own = shortened[number // sides]
        whole = source, [(0, len(source))] if source else []
        text, spans = (
            whole if own is None else [(own.text, own.spans), (own.pair, own.pair_spans)][number % sides]
        )
        given.append(text)
        kept.append(spans or [])
    tokens = encoder.tokenizer.tokenize(given)
    heads, tails = encoder.heads_and_tails(tokens.bounds, sides)
    for number in np.flatnonzero(heads + tails < np.diff(tokens.bounds)).tolist():
        first, last = tokens.bounds[number : number + 2]
        stretches = [(0, int(tokens.ends[first + heads[number] - 1]))] if heads[number] else []
        if tails[number]:
            stretches.append((int(tokens.starts[last - tails[number]]), len(given[number] or "")))
        kept[number] = [span for stretch in stretches for span in _within(kept[number], *stretch)]
    return kept


def _within(spans: list[Span], first: int, last: int) -> list[Span]:
    """The parts of the spans that lie between two positions of their joined text."""
    places = accumulate((end - start + 1 for start, end in spans), initial=0)
    parts = [
        (start + max(first - place, 0), min(end, start + last - place))
        for (start, end), place in zip(spans, places, strict=False)
    ]
    return [(start, end) for start, end in parts if start < end]


def linear_evidence(model: LinearModel, texts: Texts, pairs: Texts | None) -> list[list[Evidence]]:
    """A clause weighs what its words add to the answer's lead."""
    terms = find_terms(texts, pairs)
    clauses, scales = find_clauses(terms), row_scales(np.diff(terms.features()[0]))
    weights = clauses.sums(model.evidence(terms, *top_two(model.logits(terms))))
    weights *= scales[clauses.texts // terms.sides]
    places = zip(clauses.texts.tolist(), clauses.starts.tolist(), clauses.ends.tolist(), strict=True)
    return _strongest(interleave(texts, pairs), terms.sides, list(places), weights)


def transformer_evidence(
    logits_of: Callable[[Sequences], np.ndarray],
    encoder: Encoder,
    texts: Texts,
    pairs: Texts | None,
    read: list[list[Span]],
    probabilities: np.ndarray,
) -> list[list[Evidence]]:
    """The transformer judges by itself each clause that it read, beside a pair's other side."""
    sources, sides = [text or "" for text in interleave(texts, pairs)], 1 if pairs is None else 2
    clauses, places, inputs = find_clauses(find_terms(texts, pairs)), [], []
    whole = list(map(joined, sources, read))
    for text, (first, last) in enumerate(pairwise(clauses.bounds.tolist())):
        ends, parts = clauses.ends[first:last].tolist(), dict[int, list[Span]]()
        for start, end in read[text]:
            for clause in range(first + bisect_right(ends, start), last):
                if clauses.starts[clause] >= end:
                    break
                part = max(start, int(clauses.starts[clause])), min(end, ends[clause - first])
                parts.setdefault(clause, []).append(part)
        for spans in parts.values():
            places.append((text, spans[0][0], spans[-1][1]))
            row = whole[text - text % sides :][:sides]
            row[text % sides] = joined(sources[text], spans)
            inputs += row
    if not places:
        return [[] for _ in texts]
    logits = logits_of(encoder.texts(inputs[::sides], inputs[1::2] if sides == 2 else None))
    rows, each = np.array(places)[:, 0] // sides, np.arange(len(places))
    favoured, rivals = top_two(probabilities)
    return _strongest(sources, sides, places, logits[each, favoured[rows]] - logits[each, rivals[rows]])


def _strongest(
    sources: Texts, sides: int, places: list[tuple[int, int, int]], weights: np.ndarray
) -> list[list[Evidence]]:
    rows: list[list[Evidence]] = [[] for _ in sources[::sides]]
    for at in np.argsort(-weights, kind="stable").tolist():
        text, start, end = places[at]
        if len(own := rows[text // sides]) < (_MOST_SPANS if weights[at] > 0 else 1):
            place = {"start": start, "end": end, "side": _SIDES[text % sides]}
            own.append(
                {"text": (sources[text] or "")[start:end], **place, "weight": round(float(weights[at]), 4)}
            )
    return rows
