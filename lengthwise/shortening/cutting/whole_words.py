"""The default cutter: whole words from the source, in order."""

import re
from itertools import count
from typing import Literal

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cut import Cut, budgets, ranked, tokens_to_drop
from lengthwise.shortening.cutting.selection import WordChoice
from lengthwise.shortening.cutting.words import Words, find_words
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.characters import UNSPACED
from lengthwise.text.tokens import Scores, Tokens

Pooling = Literal["mean", "max", "first"]

# The baselines score a word by its first token, so that its length doesn't affect its rank.
POOLING: dict[str, Pooling] = {"attention": "mean", "guided": "max"}


def cut_words(tokens: Tokens, scores: Scores, settings: ShortenSettings, tokenizer: Tokenizer) -> Cut:
    """Keep each row's best words within its budget, in their original order."""
    words = find_words(tokens, tokenizer, [re.compile(pattern) for pattern in settings.protect])
    row_words = words.bounds[:: tokens.texts_per_row]
    word_scores = _pooled(scores, words, POOLING.get(settings.method, "first"))
    order = ranked(word_scores, row_words, settings.lowest)
    limits = budgets(settings, np.diff(tokens.row_bounds))
    skip_oversized = settings.method not in ("head", "head-tail")
    choice = WordChoice(words.token_counts, words.negators, words.protected, order, row_words, skip_oversized)
    choice.choose(limits)

    # A word can take more tokens in its new position, as under byte-level BPE when it comes first.
    cut = Cut(
        [""] * len(tokens.sources), [[] for _ in tokens.sources], np.zeros(len(tokens.sources), np.int64)
    )
    rows = list(range(tokens.rows))
    for attempt in count():
        texts = (np.array(rows)[:, None] * tokens.texts_per_row + np.arange(tokens.texts_per_row)).reshape(-1)
        is_redone = np.bincount(rows, minlength=tokens.rows) > 0
        kept = np.flatnonzero(choice.kept & np.repeat(is_redone, np.diff(row_words)))
        _rebuild(cut, words, kept, texts)
        counts, certain = _summed_counts(words, kept, tokens, tokenizer)
        cut.token_counts[texts] = counts[texts]
        uncertain = texts[~certain[texts]]
        cut.token_counts[uncertain] = tokenizer.count([cut.texts[text] for text in uncertain])
        excess = (cut.token_counts.reshape(-1, tokens.texts_per_row).sum(axis=1) - limits).tolist()
        rows = [
            row
            for row in rows
            if excess[row] > 0 and choice.drop_last(row, tokens_to_drop(excess[row], attempt))
        ]
        if not rows:
            break
    return cut


def _pooled(scores: Scores, words: Words, pooling: Pooling) -> Scores:
    """Pool the scores of each word's tokens into one score for the word."""
    if pooling == "first" or not len(words.starts):
        return scores[words.first_tokens]
    # Every second segment is a word; the others lie between words.
    edges = np.stack([words.first_tokens, words.first_tokens + words.token_counts], axis=1).reshape(-1)
    padded = np.append(scores, np.float32(0))
    if pooling == "max":
        return np.maximum.reduceat(padded, edges)[::2]
    return np.divide(np.add.reduceat(padded, edges)[::2], words.token_counts, dtype=np.float32)


def _summed_counts(words: Words, kept: Ints, tokens: Tokens, tokenizer: Tokenizer) -> tuple[Ints, Mask]:
    """Return each text's number of kept tokens, and whether tokenising its output must give the same."""
    characters, bounds = words.characters, np.searchsorted(kept, words.bounds)
    counts = np.diff(bounds_of(words.token_counts[kept])[bounds])
    if not tokenizer.is_bert_like:
        return counts, np.zeros(len(counts), bool)
    first = words.first_tokens[kept]
    after = first + words.token_counts[kept]
    continues = np.append(tokenizer.continues_word[tokens.ids], False)
    ragged = (characters.token_starts[first] != words.starts[kept]) | continues[first]
    ragged |= (characters.token_ends[after - 1] != words.ends[kept]) | continues[after]
    ragged[1:] |= np.diff(words.spaced_runs[kept]) == 0
    return counts, np.diff(bounds_of(ragged)[bounds]) == 0


def _rebuild(cut: Cut, words: Words, kept: Ints, texts: Ints) -> None:
    """Write the kept words of these texts, and their spans, to `cut`."""
    characters = words.characters
    starts, ends = words.starts[kept], words.ends[kept]
    bounds = np.searchsorted(kept, words.bounds)
    bases = np.repeat(characters.bases[:-1], np.diff(bounds))
    spans = list(zip((starts - bases).tolist(), (ends - bases).tolist(), strict=True))

    # No space is added in a script without spaces, except between two Latin words within it.
    unspaced_edge = (characters.flags[ends[:-1] - 1] | characters.flags[starts[1:]]) & UNSPACED != 0
    glued = (np.diff(words.spaced_runs[kept]) == 0) & (unspaced_edge | (ends[:-1] == starts[1:]))
    spaced = np.zeros(len(kept), bool)
    spaced[:-1] = ~glued
    spaced[bounds[bounds > 0] - 1] = False  # each text's last word

    # All texts are written at once: each word, and the character after it where that becomes a space.
    sizes = ends - starts + spaced
    written = bounds_of(sizes)
    codes = characters.codes.take(np.arange(written[-1]) + np.repeat(starts - written[:-1], sizes))
    codes[written[1:][spaced] - 1] = ord(" ")
    output, edges, offsets = codes.tobytes().decode("utf-32-le"), bounds.tolist(), written[bounds].tolist()
    for text in texts.tolist():
        cut.spans[text] = spans[edges[text] : edges[text + 1]]
        cut.texts[text] = output[offsets[text] : offsets[text + 1]]
