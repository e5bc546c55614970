"""Turning token scores into shortened texts. The same scores can be cut to any number of budgets."""

import numpy as np

from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cut import Cut, budgets, joined
from lengthwise.shortening.cutting.whole_clauses import cut_clauses
from lengthwise.shortening.cutting.whole_sentences import cut_sentences
from lengthwise.shortening.cutting.whole_words import cut_words
from lengthwise.shortening.cutting.word_pieces import cut_pieces
from lengthwise.shortening.results import Shortened
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text import markup
from lengthwise.text.tokens import Scores, Tokens


def cut_rows(
    tokens: Tokens, scores: Scores, settings: ShortenSettings, tokenizer: Tokenizer
) -> list[Shortened]:
    """Shorten each row to its budget, with the cutter that suits the method."""
    if not tokens.rows:
        return []
    if settings.method == "similarity":
        cut = cut_sentences(tokens, scores, settings, tokenizer)
    elif settings.method == "evidence":
        cut = cut_clauses(tokens, scores, settings, tokenizer)
    elif settings.paper:
        cut = cut_pieces(tokens, scores, settings)
    else:
        cut = cut_words(tokens, scores, settings, tokenizer)
    _restore_rows_that_fit(cut, tokens, settings, tokenizer)

    tokens_in = np.diff(tokens.row_bounds).tolist()
    tokens_out = cut.token_counts.reshape(-1, tokens.texts_per_row).sum(axis=1).tolist()
    texts = [None if source is None else text for source, text in zip(tokens.sources, cut.texts, strict=True)]
    ids: list[list[int] | None] = [None] * len(texts) if cut.token_ids is None else [*cut.token_ids]
    if tokens.texts_per_row == 1:
        rows = zip(texts, cut.spans, tokens_in, tokens_out, ids, strict=True)
        return [
            Shortened(text, spans, n_in, n_out, token_ids=kept) for text, spans, n_in, n_out, kept in rows
        ]
    firsts, seconds = (texts[::2], cut.spans[::2]), (texts[1::2], cut.spans[1::2])
    return list(map(Shortened, *firsts, tokens_in, tokens_out, *seconds, ids[::2], ids[1::2]))


def _restore_rows_that_fit(cut: Cut, tokens: Tokens, settings: ShortenSettings, tokenizer: Tokenizer) -> None:
    """Restore the rows that are within their budget, with their punctuation. Only keep=1 keeps tags too."""
    lengths, row_lengths = np.diff(tokens.bounds), np.diff(tokens.row_bounds)
    if settings.paper:
        fits = cut.token_counts.reshape(-1, tokens.texts_per_row).sum(axis=1) == row_lengths
    else:
        fits = row_lengths <= budgets(settings, row_lengths)
    for text in np.flatnonzero(np.repeat(fits, tokens.texts_per_row)).tolist():
        source = tokens.sources[text] or ""
        if settings.keep != 1 and not lengths[text]:
            continue
        if settings.keep == 1 or settings.paper or not markup.TAG.search(source):
            cut.texts[text], cut.token_counts[text] = source, lengths[text]
            cut.spans[text] = [(0, len(source))] if source and not settings.paper else cut.spans[text]
            continue
        spans = markup.stretches_between_tags(source, 0, len(source))
        plain = joined(source, spans)
        if (count := tokenizer.count([plain])[0]) <= lengths[text]:
            cut.texts[text], cut.spans[text], cut.token_counts[text] = plain, spans, count
