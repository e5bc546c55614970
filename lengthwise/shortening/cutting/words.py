"""Finding the words of a batch.

A word is a run of characters without white space, less its outer punctuation. In scripts without spaces it is
one of the tokenizer's words, provided that it splits no grapheme. HTML tags and the brackets of a link
separate words, and are not words themselves. A web address is never cut, and an HTML entity counts as the
character that it stands for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from lengthwise.core.arrays import Ints, Mask
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text import markup
from lengthwise.text.characters import (
    ADDRESS,
    CLAUSE_END,
    DASH,
    DASHES,
    DIGIT,
    JOINER,
    LETTER,
    MARK,
    PROTECTED,
    PUNCTUATION,
    SIGN,
    SPACE,
    TAG,
    UNSPACED,
    Characters,
)
from lengthwise.text.negation import find_negators, unspaced_entries, within_negations
from lengthwise.text.tokens import Tokens

_SIGN = regex.compile(
    rf"""(?<![{DASHES}])[{DASHES}](?=\.?\d|\p{{Sc}})  # -5, -.5, -$120
    | (?<!\.)\.(?=\d)                       # .5
    | (?<=\d)[%％٪‰‱]                        # 15%
    | [\#＃@＠§](?=[\p{{L}}\d])               # #1, @name
    | (?<=\p{{L}})\#                          # C#
    | (?<=\b[A-F])-(?=[\s.,;:!?)<])          # the grade B-
    """,
    regex.VERBOSE,
)


@dataclass(frozen=True)
class Words:
    characters: Characters
    bounds: Ints  # text t has the words bounds[t]:bounds[t + 1]
    starts: Ints  # positions in `characters.joined`
    ends: Ints
    first_tokens: Ints
    token_counts: Ints
    negators: Ints  # the word that negates this one, or -1
    negates: Mask
    protected: Mask
    spaced_runs: Ints  # words with the same number have no white space between them


def find_words(tokens: Tokens, tokenizer: Tokenizer, protect: Sequence[re.Pattern[str]]) -> Words:
    characters = Characters(tokens)
    _flag_markup_and_protected(characters, protect)
    read = characters.as_read()
    entries = unspaced_entries(read)
    is_content = read.flags & (SPACE | TAG) == 0
    spaced_starts = np.flatnonzero(is_content[1:] & ~is_content[:-1]) + 1
    read_starts: Ints = spaced_starts
    read_ends: Ints = np.flatnonzero(is_content[:-1] & ~is_content[1:]) + 1
    cuts = _unspaced_cuts(read, tokens, tokenizer, is_content)
    if len(cuts):
        cuts = np.setdiff1d(cuts, within_negations(entries))
        read_starts, read_ends = np.union1d(read_starts, cuts), np.union1d(read_ends, cuts)
    read_starts, read_ends = _without_outer_punctuation(read, read_starts, read_ends)
    starts, ends = read.to_source(read_starts), read.to_source(read_ends)

    first_tokens = np.searchsorted(characters.token_ends, starts, "right")
    token_counts = np.searchsorted(characters.token_starts, ends) - first_tokens
    seen = token_counts > 0  # the tokenizer drops a run of control characters
    starts, ends, read_starts = starts[seen], ends[seen], read_starts[seen]
    negators, negates = find_negators(read, read_starts, read_ends[seen], entries)
    protected = characters.where(PROTECTED)
    return Words(
        characters=characters,
        bounds=np.searchsorted(starts, characters.bases),
        starts=starts,
        ends=ends,
        first_tokens=first_tokens[seen],
        token_counts=token_counts[seen],
        negators=negators,
        negates=negates,
        protected=np.searchsorted(protected, ends) > np.searchsorted(protected, starts),
        spaced_runs=np.searchsorted(spaced_starts, read_starts, "right")
        if len(cuts)
        else np.arange(len(starts)),
    )


def _flag_markup_and_protected(characters: Characters, protect: Sequence[re.Pattern[str]]) -> None:
    flags = characters.flags
    for text, base in zip(characters.texts, characters.bases.tolist(), strict=False):
        for start, end in markup.addresses(text):
            flags[base + start : base + end] = ADDRESS
        for link in markup.links(text):
            flags[base + link.start()] = flags[base + link.end("label") : base + link.end()] = TAG
            flags[base + link.start("address") : base + link.end("address")] = ADDRESS
        for tag in markup.TAG.finditer(text) if "<" in text else ():
            flags[base + tag.start() : base + tag.end()] = TAG | CLAUSE_END if tag["block"] else TAG
        for pattern in protect:
            for match in pattern.finditer(text):
                flags[base + match.start() : base + match.end()] |= PROTECTED


def _unspaced_cuts(read: Characters, tokens: Tokens, tokenizer: Tokenizer, is_content: Mask) -> Ints:
    """Return the word boundaries in scripts without spaces, which are taken from the tokenizer."""
    if not (read.flags & UNSPACED).any():
        return np.empty(0, np.int64)
    starts = read.token_starts
    shares_character = starts < np.r_[0, read.token_ends][:-1]  # its bytes, under byte-level BPE
    cuts = read.from_source(starts[~tokenizer.continues_word[tokens.ids] & ~shares_character])
    before, after = read.flags[cuts - 1], read.flags[cuts]
    within_grapheme = (before & JOINER) | (after & MARK) != 0
    return cuts[
        is_content[cuts - 1] & is_content[cuts] & ((before | after) & UNSPACED != 0) & ~within_grapheme
    ]


def _belong_to_their_word(read: Characters, marks: Ints) -> Mask:
    """Mark the punctuation that is part of a word: a sign, as in -5 or 15%, or the base of a grapheme."""
    after = read.flags[marks + 1]
    belongs = after & MARK != 0
    # Most marks are commas, full stops, quotes and inner hyphens, which needn't be tested by the regex.
    flags = read.flags[marks]
    is_loose_dash = (flags & DASH != 0) & (after & LETTER == 0)
    odd = np.flatnonzero((flags & SIGN != 0) | is_loose_dash | (after & DIGIT != 0))
    belongs[odd] |= np.array([bool(_SIGN.match(read.joined, at)) for at in marks[odd].tolist()], bool)
    return belongs


def _without_outer_punctuation(characters: Characters, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return the words' starts and ends, without leading and trailing punctuation."""
    flags = characters.flags
    marks = np.flatnonzero(flags & (PUNCTUATION | PROTECTED) == PUNCTUATION)
    marks = marks[~_belong_to_their_word(characters, marks)]
    if not len(marks):
        return starts, ends

    # A word edge that lies in a run of punctuation moves inwards, past that run.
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
