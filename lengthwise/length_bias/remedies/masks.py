"""The `mlm` remedy's edits: where masks go, and how their fills go back into the text."""

from dataclasses import dataclass

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.words import Words, find_words
from lengthwise.text.characters import UNSPACED
from lengthwise.text.tokens import Tokens

MASK_CHANCE = 0.15  # for each token, as in RoBERTa's pretraining


@dataclass(frozen=True)
class Edit:
    """A word takes the place of these characters and tokens. An insertion takes the place of none."""

    start: int
    end: int
    first_token: int
    end_token: int
    spacer: str = ""


def draw_edits(
    tokens: Tokens, tokenizer: Tokenizer, lengthen: Mask, generators: list[np.random.Generator]
) -> list[list[Edit]]:
    """Draw each text's edits, in order. A text with too few places for its draw gets all that it has."""
    words = find_words(tokens, tokenizer, ())
    codes, unspaced = words.characters.codes, words.characters.flags & UNSPACED != 0
    after_space = codes[words.starts - 1] == ord(" ")
    apart = words.starts - np.r_[0, words.ends][:-1]
    glued = (apart == 0) & unspaced[words.starts] & unspaced[words.starts - 1]
    # An edit within a negation's reach can undo it, as in "not only recommend" or "not hesitate".
    free = ~words.negates & (words.negators < 0)
    mergeable = (glued | (after_space & (apart == 1))) & free & np.roll(free, 1)
    open_before = (after_space | glued) & free

    edits = []
    for text, random in enumerate(generators):
        wanted = int(random.binomial(tokens.bounds[text + 1] - tokens.bounds[text], MASK_CHANCE))
        later = np.arange(words.bounds[text] + 1, words.bounds[text + 1])
        base = int(words.characters.bases[text])
        if lengthen[text]:
            chosen = np.sort(random.permutation(later[open_before[later]])[:wanted])
            edits.append([_insertion(words, base, word, "" if glued[word] else " ") for word in chosen])
        else:
            seconds = _spread_out(random.permutation(later[mergeable[later]]).tolist(), wanted)
            edits.append([_merge(words, base, word) for word in seconds])
    return edits


def _insertion(words: Words, base: int, word: int, spacer: str) -> Edit:
    start, token = int(words.starts[word]) - base, int(words.first_tokens[word])
    return Edit(start, start, token, token, spacer)


def _merge(words: Words, base: int, second: int) -> Edit:
    end_token = int(words.first_tokens[second] + words.token_counts[second])
    start, end = int(words.starts[second - 1]) - base, int(words.ends[second]) - base
    return Edit(start, end, int(words.first_tokens[second - 1]), end_token)


def _spread_out(candidates: list[int], wanted: int) -> list[int]:
    """Merges share no word. While they can, they leave a word between them, as the fills' context."""
    chosen: set[int] = set()
    for distance in (2, 1):
        for word in candidates:
            if len(chosen) < wanted and chosen.isdisjoint(range(word - distance, word + distance + 1)):
                chosen.add(word)
    return sorted(chosen)


def masked(tokens: Tokens, edits: list[list[Edit]], mask_id: int) -> tuple[Ints, Ints]:
    """Give bounds and ids with a mask for each edit. Working on ids leaves a literal <mask> as text."""
    ids: list[int] = []
    lengths = []
    for text, changes in enumerate(edits):
        before, reached = len(ids), int(tokens.bounds[text])
        for edit in changes:
            ids += [*tokens.ids[reached : edit.first_token].tolist(), mask_id]
            reached = edit.end_token
        if changes:
            ids += tokens.ids[reached : tokens.bounds[text + 1]].tolist()
        lengths.append(len(ids) - before)
    return bounds_of(lengths), np.array(ids, np.int32)


def edited(text: str, edits: list[Edit], fills: list[str]) -> str:
    pieces, reached = [], 0
    for edit, fill in zip(edits, fills, strict=True):
        pieces += [text[reached : edit.start], fill, edit.spacer]
        reached = edit.end
    return "".join(pieces) + text[reached:]
