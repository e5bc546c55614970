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
ClauseSpans = tuple[int, list[Span]]  # a text's index in the batch, and one clause's spans

_MAX_CLAUSES = 3
_INPUT_NAMES = ("text", "pair")


@dataclass(frozen=True, slots=True)
class Explanation:
    """A classifier's answer for one text, and its reasons.

    Attributes:
        label: The answer: a list if rows have several labels, and a number from a regressor. It is None
            without a text, or if `abstained` or `out_of_scope`.
        score: The best label's probability. It is None without a text, and from a regressor.
        scores: Every label's probability.
        answered_by: The stage that answered: `linear`, `embeddings` or `transformer`.
        evidence: Up to three clauses that support the answer, the strongest first. Each has the `text` that
            was read of it, the `spans` of that from `start` to `end`, its `side` (`text` or `pair`), and as
            its `weight` the log-odds that it gives the answer over the runner-up. If no clause supports the
            answer by itself, the closest one is given. With several labels, each predicted label has its own
            clauses, which name it as their `label`. A regressor's weights are in the units of its prediction.
        cut: Whether the row was too long to be read in full.
        read, read_pair: What the stage that answered was given of the text and of its pair.
        abstained: Whether the model withheld its answer, to keep to its `min_precision`.
        tokens_read: The tokens that the answering stage's network read. It is 0 for the linear model.
        reason: Why that stage answered, in a sentence.
        out_of_scope: Whether the model rejected the text, as unlike its training rows.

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
    out_of_scope: bool = False

    def __setstate__(self, values: list[Any]) -> None:
        """Restore a pickle, with defaults for the fields that an earlier release lacked."""
        Explanation.__init__(self, *upgraded_explanation(values))

    @property
    def spans(self) -> list[Span]:
        """The (start, end) in the text of each span of the evidence."""
        of_text = (clause for clause in self.evidence if clause["side"] == "text")
        return [(start, end) for clause in of_text for start, end in clause["spans"]]


@dataclass(frozen=True)
class ClauseScores:
    """The clauses that a stage read of some rows, ready to be weighed for any class."""

    spans: Sequence[ClauseSpans]
    read: list[list[Span]]  # by text, with each text followed by its pair
    # From each row's class and its rival (-1 for none), to the log-odds that each clause gives the first.
    weights: Callable[[Ints, Ints], np.ndarray]


def whole_spans(texts: Texts) -> list[list[Span]]:
    return [[(0, len(text))] if text else [] for text in texts]


def spans_of_tokens(tokens: Tokens, kept: Mask) -> list[list[Span]]:
    """Return, for each text, the character spans that its consecutive kept tokens cover."""
    spans_by_text = whole_spans(tokens.texts)
    for number, (first, last) in enumerate(pairwise(tokens.bounds.tolist())):
        if not kept[first:last].all():
            edges = first + np.flatnonzero(np.diff(kept[first:last], prepend=False, append=False))
            spans_by_text[number] = [
                (
                    0 if start == first else int(tokens.starts[start]),
                    len(tokens.texts[number]) if stop == last else int(tokens.ends[stop - 1]),
                )
                for start, stop in edges.reshape(-1, 2).tolist()
            ]
    return spans_by_text


def spans_read(encoder: RowEncoder, batch: TextBatch) -> list[list[Span]]:
    """Return, for each text, the spans of the original that remain after shortening and truncation."""
    tokens = encoder.tokenizer.tokenize(*batch.texts)
    is_read = encoder.is_read(tokens.bounds, batch.texts_per_row)
    spans_by_text = spans_of_tokens(tokens, is_read)
    for row, short in enumerate(batch.shortened or ()):
        for input_index, kept in enumerate(
            [short.spans, short.pair_spans or []][: batch.texts_per_row] if short else []
        ):
            text = row * batch.texts_per_row + input_index
            is_whole = is_read[tokens.bounds[text] : tokens.bounds[text + 1]].all()
            spans_by_text[text] = (
                kept if is_whole else [span for part in spans_by_text[text] for span in _within(kept, *part)]
            )
    return spans_by_text


def _within(spans: list[Span], first: int, last: int) -> list[Span]:
    """Return the parts of the spans that lie between two positions of their joined text."""
    offsets = accumulate((end - start + 1 for start, end in spans), initial=0)
    parts = [
        (start + max(first - offset, 0), min(end, start + last - offset))
        for (start, end), offset in zip(spans, offsets, strict=False)
    ]
    return [(start, end) for start, end in parts if start < end]


def explain_by_clauses(
    logits_of: Callable[[Texts, Texts | None], np.ndarray],
    batch: TextBatch,
    read: list[list[Span]],
) -> ClauseScores:
    """Explain a network's answers by scoring each clause that it read on its own.

    If rows are pairs, the row's other text is kept beside the clause.
    """
    sources, texts_per_row = [text or "" for text in interleave(*batch.sources)], batch.texts_per_row
    clause_spans, inputs = _clauses_read(batch, read), []
    if not clause_spans:
        return ClauseScores([], read, lambda favoured, rivals: np.zeros(0))
    whole = list(map(joined, sources, read))
    for text, spans in clause_spans:
        row = whole[text - text % texts_per_row :][:texts_per_row]
        row[text % texts_per_row] = joined(sources[text], spans)
        inputs += row
    logits = logits_of(inputs[::texts_per_row], inputs[1::2] if texts_per_row == 2 else None)
    rows, each = np.array([text for text, _ in clause_spans]) // texts_per_row, np.arange(len(clause_spans))

    def weights(favoured: Ints, rivals: Ints) -> np.ndarray:
        return logits[each, favoured[rows]] - np.where(rivals[rows] < 0, 0, logits[each, rivals[rows]])

    return ClauseScores(clause_spans, read, weights)


def _clauses_read(batch: TextBatch, read: list[list[Span]]) -> list[ClauseSpans]:
    """Return the part of each clause that lies within the spans that were read."""
    clauses, clause_spans = clauses_of(*batch.sources), list[ClauseSpans]()
    for text, (first, last) in enumerate(pairwise(clauses.bounds.tolist())):
        ends, parts = clauses.ends[first:last].tolist(), dict[int, list[Span]]()
        for start, end in read[text]:
            for clause in range(first + bisect_right(ends, start), last):
                if clauses.starts[clause] >= end:
                    break
                part = max(start, int(clauses.starts[clause])), min(end, ends[clause - first])
                parts.setdefault(clause, []).append(part)
        clause_spans += [(text, spans) for spans in parts.values()]
    return clause_spans


def strongest(
    sources: Texts,
    texts_per_row: int,
    clause_spans: Sequence[ClauseSpans],
    weights: np.ndarray,
    factors: np.ndarray,
) -> list[list[Evidence]]:
    """Return each row's evidence: its clauses with the highest weights.

    A row's factor scales its weights. If it is negative, the lowest weights are taken.
    """
    of_clauses = factors[[text // texts_per_row for text, _ in clause_spans]]
    weights, signs = weights * of_clauses, np.sign(of_clauses)
    rows: list[list[Evidence]] = [[] for _ in sources[::texts_per_row]]
    for index in np.argsort(-weights, kind="stable").tolist():
        text, spans = clause_spans[index]
        if len(evidence := rows[text // texts_per_row]) < (_MAX_CLAUSES if weights[index] > 0 else 1):
            evidence.append(
                {
                    "text": joined(sources[text] or "", spans),
                    "start": spans[0][0],
                    "end": spans[-1][1],
                    "side": _INPUT_NAMES[text % texts_per_row],
                    "weight": round(float(weights[index] * signs[index]), 4),
                    "spans": list(map(list, spans)),
                }
            )
    return rows
