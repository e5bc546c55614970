"""Splitting texts into clauses, and scoring each clause by the linear model's weights.

A pretrained model understands whole clauses much better than scattered words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.linear import version_1
from lengthwise.linear.constants import Floats
from lengthwise.linear.model import LinearModel
from lengthwise.linear.shares import term_shares
from lengthwise.linear.terms import LETTER, STOP, UNSPACED, Terms, find_terms
from lengthwise.text.negation import may_negate
from lengthwise.text.sentences import trailing_emoji, unbroken_spans
from lengthwise.text.tokens import Scores, Tokens
from lengthwise.text.utf8 import utf8_inputs

Texts = Sequence[str | None]

_MIN_WORDS, _MAX_WORDS, _NEGATED_WORDS = 4, 24, 3
_SMOOTHING_WORDS = 3  # added to a clause's word count, so that a short one doesn't win by one strong word
_EDGE_BONUS = 1.3  # texts tend to open and close with their point


@dataclass(frozen=True)
class Clauses:
    """The clauses of a batch of texts, as flat arrays."""

    bounds: Ints  # text t has the clauses bounds[t]:bounds[t + 1]
    term_bounds: Ints
    starts: Ints  # character positions in the clause's own text
    ends: Ints
    words: Floats

    @property
    def texts(self) -> Ints:
        """The index of each clause's text."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def sums(self, by_term: Floats) -> Floats:
        """Sum a value of each term over each clause."""
        return np.add.reduceat(by_term, self.term_bounds[:-1])


def clauses_of(texts: Texts, pairs: Texts | None) -> Clauses:
    return _find_clauses(find_terms(texts, pairs))


def clause_weights(
    model: LinearModel, texts: Texts, pairs: Texts | None, favoured: Ints, rivals: Ints
) -> tuple[Clauses, Floats]:
    """Return the clauses, and each one's contribution to the favoured class's logit minus the rival's.

    A rival of -1 means that there is none. A row's contributions and the intercepts add up to that
    difference. Models of version 1 count a repeated word each time.
    """
    terms, folds = find_terms(texts, pairs), model.folds_of(texts, pairs)
    clauses = _find_clauses(terms)
    weights = clauses.sums(term_evidence(model, texts, pairs, terms, favoured, rivals, folds))
    if model.featuriser is None:
        weights *= version_1.row_scales(terms)[clauses.texts // terms.texts_per_row]
    return clauses, weights


def term_evidence(
    model: LinearModel,
    texts: Texts,
    pairs: Texts | None,
    terms: Terms,
    favoured: Ints,
    rivals: Ints,
    folds: Ints,
) -> Floats:
    """Return each term's contribution to its row's favoured logit minus the rival's."""
    if model.featuriser is None:
        return version_1.evidence(model, terms, favoured, rivals, folds)
    return term_shares(model, texts, pairs, terms, favoured, rivals, folds)


def _find_clauses(terms: Terms) -> Clauses:
    """Split texts at punctuation and paragraph ends. Short clauses are joined, and long ones split evenly."""
    count, unspaced = len(terms.kinds), terms.kinds == UNSPACED
    opens_word = unspaced.copy()
    opens_word[1:] |= terms.starts[1:] != terms.ends[:-1]
    opens_word[terms.bounds[:-1][np.diff(terms.bounds) > 0]] = True
    words_before = np.append(0, np.cumsum(opens_word * np.where(unspaced, 0.5, 1)))

    def last_before(kinds: np.ndarray) -> Ints:
        return np.maximum.accumulate(np.append(-1, np.where(kinds, np.arange(count), -1)))[:-1]

    after_stop = last_before(terms.kinds == STOP) > last_before(unspaced | (terms.kinds == LETTER))
    may_open = opens_word & ~_joined_to_previous(terms)
    breaks = np.flatnonzero(may_open & (terms.kinds != STOP) & (after_stop | terms.opens_paragraph))
    text_breaks = np.searchsorted(breaks, terms.bounds).tolist()
    candidates = list(zip(breaks.tolist(), words_before[breaks].tolist(), strict=True))
    firsts = []
    for text, (start, end) in enumerate(pairwise(terms.bounds.tolist())):
        if start < end:
            firsts.append(start)
        reached, total = float(words_before[start]), float(words_before[end])
        for term, words in candidates[text_breaks[text] : text_breaks[text + 1]]:
            if words - reached >= _MIN_WORDS <= total - words:
                firsts.append(term)
                reached = words

    edges, openers = words_before[[*firsts, count]], np.flatnonzero(opens_word)
    parts = np.ceil(np.diff(edges) / _MAX_WORDS).astype(np.int64)
    inner = [np.linspace(edges[at], edges[at + 1], parts[at] + 1)[1:-1] for at in np.flatnonzero(parts > 1)]
    cuts = openers[np.searchsorted(words_before[openers], np.concatenate([[], *inner]))]
    term_bounds = np.union1d([*firsts, count], _before_negations(terms, cuts[may_open[cuts]], openers))
    return Clauses(
        bounds=np.searchsorted(term_bounds, terms.bounds),
        term_bounds=term_bounds,
        starts=terms.starts[term_bounds[:-1]],
        ends=terms.ends[term_bounds[1:] - 1],
        words=np.diff(words_before[term_bounds]).astype(np.float32),
    )


def _joined_to_previous(terms: Terms) -> Mask:
    """Mark the terms that can't open a clause: those within a link, and an emoji after its sentence."""
    is_joined = np.zeros(len(terms.kinds), bool)
    for source, (first, last) in zip(terms.sources, pairwise(terms.bounds.tolist()), strict=True):
        spans = unbroken_spans(source) + [(at - 1, at + 1) for at in trailing_emoji(source)]
        if spans:
            for start, end in first + terms.starts[first:last].searchsorted(
                np.array(spans) + np.array([1, 0])
            ):
                is_joined[start:end] = True
    return is_joined


def _before_negations(terms: Terms, cuts: Ints, openers: Ints) -> Ints:
    """Move back each cut within a long clause that would separate a negation from the words after it."""
    moved, texts = cuts.copy(), np.searchsorted(terms.bounds, cuts, "right") - 1
    for number, (index, text) in enumerate(
        zip(openers.searchsorted(cuts).tolist(), texts.tolist(), strict=True)
    ):
        for term in openers[index - _NEGATED_WORDS : index].tolist():
            if may_negate(terms.sources[text][terms.starts[term] : terms.ends[term]]):
                moved[number] = term
                break
    return moved


def top_two(logits: np.ndarray) -> tuple[Ints, Ints]:
    """Return each row's most likely class, and its second most likely."""
    order = np.argsort(-logits, axis=1, kind="stable")
    return order[:, 0], order[:, 1]


def first_tokens(tokens: Tokens, texts: Ints, positions: Ints) -> Ints:
    """Return, for each character position in the batch's texts, the first token that ends after it."""
    bases = bounds_of([len(text) + 1 for text in tokens.texts])
    token_ends = tokens.ends + np.repeat(bases[:-1], np.diff(tokens.bounds))
    return np.searchsorted(token_ends, positions + bases[texts], "right")


def texts_and_pairs_of(tokens: Tokens) -> tuple[Texts, Texts | None]:
    pairs = tokens.sources[1::2] if tokens.texts_per_row == 2 else None
    return tokens.sources[:: tokens.texts_per_row], pairs


def evidence_scores(model: LinearModel, tokens: Tokens, folds: Ints | None = None) -> Scores:
    """Score each token so that the mean over a clause's tokens is the clause's score.

    Within a clause, words with larger weights score higher.

    Evidence for either of the two likeliest classes counts, and counts double where it all points one way.
    With fold models, a row is scored by the one that didn't see it.
    """
    texts, pairs = texts_and_pairs_of(tokens)
    folds = model.folds_of(texts, pairs) if folds is None else folds
    terms, logits = find_terms(texts, pairs), model.logits(*utf8_inputs(texts, pairs), folds)
    clauses = _find_clauses(terms)
    evidence = term_evidence(model, texts, pairs, terms, *top_two(logits), folds)
    scores = (np.abs(clauses.sums(evidence)) + clauses.sums(np.abs(evidence))) / (
        clauses.words + _SMOOTHING_WORDS
    )
    has_clauses = np.diff(clauses.bounds) > 0
    scores[np.union1d(clauses.bounds[:-1][has_clauses], clauses.bounds[1:][has_clauses] - 1)] *= _EDGE_BONUS

    term_texts = terms.texts
    firsts = first_tokens(tokens, term_texts, terms.starts)
    counts = np.maximum(first_tokens(tokens, term_texts, terms.ends), firsts + 1) - firsts
    indices = np.repeat(firsts - bounds_of(counts)[:-1], counts) + np.arange(counts.sum())
    strengths = np.abs(evidence)
    shifts = scores - clauses.sums(strengths * counts) / clauses.sums(counts.astype(np.float32))
    by_term = strengths + np.repeat(shifts, np.diff(clauses.term_bounds))
    token_scores = np.zeros(len(tokens.ids) + 1, np.float32)
    token_scores[indices] = np.repeat(by_term, counts)
    return token_scores[:-1]
