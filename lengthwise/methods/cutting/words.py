"""Finding the words of a batch.

A word is a run without white space, less its outer punctuation. In scripts without spaces it is a
tokenizer's word that splits no grapheme. A tag ends a word and is none itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from lengthwise.methods import markup
from lengthwise.methods.cutting.characters import (
    CLAUSE_END,
    DIGIT,
    MARK,
    PROTECTED,
    PUNCTUATION,
    SPACE,
    TAG,
    UNSPACED,
    Characters,
)
from lengthwise.methods.cutting.negation import find_negators
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, Mask, Tokens

_GRAPHEME = regex.compile(r"\X")


@dataclass(frozen=True)
class Words:
    characters: Characters
    bounds: Ints  # text t has the words bounds[t]:bounds[t + 1]
    starts: Ints  # positions in `characters.joined`
    ends: Ints
    first_tokens: Ints
    token_counts: Ints
    negators: Ints  # the word that negates this one, or -1
    protected: Mask
    spaced_runs: Ints  # words with the same number have no white space between them


def find_words(tokens: Tokens, tokenizer: Tokenizer, protect: Sequence[re.Pattern[str]]) -> Words:
    characters = Characters(tokens)
    flags = characters.flags
    _flag_tags_and_protected(characters, protect)
    solid = flags & (SPACE | TAG) == 0
    spaced_starts = np.flatnonzero(solid[1:] & ~solid[:-1]) + 1
    starts: Ints = spaced_starts
    ends: Ints = np.flatnonzero(solid[:-1] & ~solid[1:]) + 1
    cuts = _unspaced_cuts(characters, tokens, tokenizer, solid)
    if len(cuts):
        starts, ends = np.union1d(starts, cuts), np.union1d(ends, cuts)
    starts, ends = _without_outer_punctuation(characters, starts, ends)

    first_tokens = np.searchsorted(characters.token_ends, starts, "right")
    token_counts = np.searchsorted(characters.token_starts, ends) - first_tokens
    seen = token_counts > 0  # the tokenizer drops a run of control characters
    starts, ends = starts[seen], ends[seen]
    protected = characters.where(PROTECTED)
    return Words(
        characters=characters,
        bounds=np.searchsorted(starts, characters.bases),
        starts=starts,
        ends=ends,
        first_tokens=first_tokens[seen],
        token_counts=token_counts[seen],
        negators=find_negators(characters, starts, ends),
        protected=np.searchsorted(protected, ends) > np.searchsorted(protected, starts),
        spaced_runs=np.searchsorted(spaced_starts, starts, "right") if len(cuts) else np.arange(len(starts)),
    )


def _flag_tags_and_protected(characters: Characters, protect: Sequence[re.Pattern[str]]) -> None:
    flags = characters.flags
    for text, base in zip(characters.texts, characters.bases.tolist(), strict=False):
        for tag in markup.TAG.finditer(text):
            flags[base + tag.start() : base + tag.end()] = TAG | CLAUSE_END if tag["block"] else TAG
        for pattern in protect:
            for match in pattern.finditer(text):
                flags[base + match.start() : base + match.end()] |= PROTECTED


def _unspaced_cuts(characters: Characters, tokens: Tokens, tokenizer: Tokenizer, solid: Mask) -> Ints:
    unspaced = characters.flags & UNSPACED != 0
    if not unspaced.any():
        return np.empty(0, np.int64)
    starts = characters.token_starts
    shares_character = starts < np.r_[0, characters.token_ends][:-1]  # its bytes, under byte-level BPE
    cuts = starts[~tokenizer.continues_word[tokens.ids] & ~shares_character]
    cuts = cuts[solid[cuts - 1] & solid[cuts] & (unspaced[cuts - 1] | unspaced[cuts])]
    graphemes = [
        grapheme.start()
        for text in np.unique(characters.text_at(cuts))
        for grapheme in _GRAPHEME.finditer(characters.joined, *characters.bases[text : text + 2].tolist())
    ]
    return np.intersect1d(cuts, np.array(graphemes, np.int64))


def _without_outer_punctuation(characters: Characters, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    flags, codes = characters.flags, characters.codes
    marks = np.flatnonzero(flags & (PUNCTUATION | PROTECTED) == PUNCTUATION)
    before, after = flags[marks - 1], flags[marks + 1]
    # These belong to their word: the base of a grapheme, the % of 50%, and the sign of -5 or .5
    signs = (codes[marks] == ord("-")) | (codes[marks] == ord("."))
    belongs = (
        (after & MARK != 0)
        | ((codes[marks] == ord("%")) & (before & DIGIT != 0))
        | (signs & (after & DIGIT != 0) & (codes[marks - 1] != codes[marks]))
    )
    marks = marks[~belongs]
    if not len(marks):
        return starts, ends

    # Each stretch of punctuation moves the word edges that it covers to its own far end.
    breaks = np.diff(marks) > 1
    stretch = np.concatenate([[0], np.cumsum(breaks)])
    stretch_starts, stretch_ends = marks[np.r_[True, breaks]], marks[np.r_[breaks, True]] + 1
    is_mark = np.zeros(len(flags), bool)
    is_mark[marks] = True
    inner_starts, inner_ends = starts.copy(), ends.copy()
    leading, trailing = is_mark[starts], is_mark[ends - 1]
    inner_starts[leading] = stretch_ends[stretch[np.searchsorted(marks, starts[leading])]]
    inner_ends[trailing] = stretch_starts[stretch[np.searchsorted(marks, ends[trailing] - 1)]]

    # A text of punctuation alone, such as ":-)", keeps its runs as words rather than vanish.
    is_word = inner_starts < inner_ends
    bounds = np.searchsorted(starts, characters.bases)
    words_before = np.concatenate([[0], np.cumsum(is_word)])
    wordless = np.repeat(np.diff(words_before[bounds]) == 0, np.diff(bounds))
    kept = is_word | wordless
    return np.where(wordless, starts, inner_starts)[kept], np.where(wordless, ends, inner_ends)[kept]
