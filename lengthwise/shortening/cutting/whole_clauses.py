"""The cutter for `evidence`: the best whole clauses that fit, in the text's order."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.linear.clauses import Clauses, clauses_of, first_tokens, texts_and_pairs_of
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cut import Cut, budgets, joined_as_written, ranked
from lengthwise.shortening.cutting.whole_words import cut_words
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text import markup
from lengthwise.text.tokens import Scores, Tokens


@dataclass(frozen=True)
class _Choice:
    clauses: Clauses
    firsts: Ints  # each clause's first token, and the one past its last
    lasts: Ints
    kept: Mask
    droppable: list[list[int]]  # by row, the kept clauses that aren't required, the best first


def _choose_clauses(tokens: Tokens, scores: Scores, settings: ShortenSettings) -> _Choice:
    """Select each row's best clauses. Each text of a pair keeps one, even if that exceeds the budget."""
    clauses = clauses_of(*texts_and_pairs_of(tokens))
    sources, texts_per_row = tokens.texts, tokens.texts_per_row
    firsts, lasts = (first_tokens(tokens, clauses.texts, edges) for edges in (clauses.starts, clauses.ends))
    sums = np.append(0, np.cumsum(scores, dtype=np.float64))
    means = (sums[lasts] - sums[firsts]) / np.maximum(lasts - firsts, 1)
    row_clauses = clauses.bounds[::texts_per_row]
    order, costs = ranked(means, row_clauses, settings.lowest).tolist(), (lasts - firsts).tolist()
    limits = budgets(settings, np.diff(tokens.row_bounds))
    protected, texts = _protected(clauses, sources, settings.protect).tolist(), clauses.texts.tolist()

    kept, droppable = np.zeros(len(costs), bool), []
    for row, (start, end) in enumerate(pairwise(row_clauses.tolist())):
        best_first = order[start:end]
        needed = {clause for clause in best_first if protected[clause]}
        served = {texts[clause] for clause in needed}
        best_by_text = {texts[clause]: clause for clause in reversed(best_first)}
        needed |= {clause for text, clause in best_by_text.items() if text not in served}
        remaining, taken = int(limits[row]) - sum(costs[clause] for clause in needed), []
        for clause in best_first:
            if costs[clause] <= remaining and clause not in needed:
                taken.append(clause)
                remaining -= costs[clause]
        kept[[*needed, *taken]] = True
        droppable.append(taken)
    return _Choice(clauses, firsts, lasts, kept, droppable)


def tokens_of_best_clauses(tokens: Tokens, scores: Scores, budget: int) -> Mask:
    """Mark the tokens of the best clauses, for a model that reads token ids and needs no rebuilt text."""
    choice = _choose_clauses(tokens, scores, ShortenSettings(method="evidence", max_tokens=budget))
    edges = np.zeros(len(tokens.ids) + 1, np.int64)
    np.add.at(edges, choice.firsts[choice.kept], 1)
    np.add.at(edges, choice.lasts[choice.kept], -1)
    lengths = np.diff(tokens.row_bounds)
    return (np.cumsum(edges)[:-1] > 0) | np.repeat(lengths <= budget, lengths)


def cut_clauses(tokens: Tokens, scores: Scores, settings: ShortenSettings, tokenizer: Tokenizer) -> Cut:
    """Keep each row's best clauses, or its best words if one clause of each text exceeds the budget."""
    choice = _choose_clauses(tokens, scores, settings)
    sources, texts_per_row = tokens.texts, tokens.texts_per_row
    clauses, kept, droppable = choice.clauses, choice.kept, choice.droppable
    limits, over_budget = budgets(settings, np.diff(tokens.row_bounds)), set()
    cut = Cut([""] * len(sources), [[] for _ in sources], np.zeros(len(sources), np.int64))
    rows = list(range(tokens.rows))
    while rows:  # again only for rows whose clauses take more tokens once joined
        row_texts = [row * texts_per_row + side for row in rows for side in range(texts_per_row)]
        for text in row_texts:
            chosen = clauses.bounds[text] + np.flatnonzero(kept[slice(*clauses.bounds[text : text + 2])])
            spans = zip(clauses.starts[chosen].tolist(), clauses.ends[chosen].tolist(), strict=True)
            cut.spans[text] = [
                at for span in spans for at in markup.stretches_between_tags(sources[text], *span)
            ]
            cut.texts[text] = joined_as_written(sources[text], cut.spans[text])
        cut.token_counts[row_texts] = tokenizer.count([cut.texts[text] for text in row_texts])
        over = cut.token_counts.reshape(-1, texts_per_row).sum(axis=1) > limits
        over_budget |= {row for row in rows if over[row] and not droppable[row]}
        rows = [row for row in rows if over[row] and droppable[row]]
        kept[[droppable[row].pop() for row in rows]] = False

    if over_budget:
        words = cut_words(tokens, scores, settings, tokenizer)
        for text in (row * texts_per_row + side for row in over_budget for side in range(texts_per_row)):
            cut.texts[text], cut.spans[text] = words.texts[text], words.spans[text]
            cut.token_counts[text] = words.token_counts[text]
    return cut


def _protected(clauses: Clauses, sources: list[str], patterns: tuple[str, ...]) -> Mask:
    protected = np.zeros(len(clauses.starts), bool)
    for source, (first, last) in zip(sources, pairwise(clauses.bounds.tolist()), strict=True):
        for match in (match for pattern in patterns for match in re.finditer(pattern, source) if match[0]):
            begins = clauses.ends[first:last].searchsorted(match.start(), "right")
            protected[first + begins : first + clauses.starts[first:last].searchsorted(match.end())] = True
    return protected
