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
    """The span of characters and tokens that one new word replaces. An insertion's span is empty."""

    start: int
    end: int
    first_token: int
    end_token: int
    spacer: str = ""


def draw_edits(
    tokens: Tokens, tokenizer: Tokenizer, lengthen: Mask, generators: list[np.random.Generator]
) -> list[list[Edit]]:
    """Draw random edits for each text, in order. A text with too few positions gets an edit at each."""
    words = find_words(tokens, tokenizer, ())
    codes, unspaced = words.characters.codes, words.characters.flags & UNSPACED != 0
    after_space = codes[words.starts - 1] == ord(" ")
    apart = words.starts - np.r_[0, words.ends][:-1]
    glued = (apart == 0) & unspaced[words.starts] & unspaced[words.starts - 1]
    # An edit within a negation's scope can undo it, as in "not only recommend" or "not hesitate".
    editable = ~words.negates & (words.negators < 0)
    mergeable = (glued | (after_space & (apart == 1))) & editable & np.roll(editable, 1)
    insertable = (after_space | glued) & editable

    edits = []
    for text, random in enumerate(generators):
        wanted = int(random.binomial(tokens.bounds[text + 1] - tokens.bounds[text], MASK_CHANCE))
        later = np.arange(words.bounds[text] + 1, words.bounds[text + 1])
        base = int(words.characters.bases[text])
        if lengthen[text]:
            chosen = np.sort(random.permutation(later[insertable[later]])[:wanted])
            edits.append([_insertion(words, base, word, "" if glued[word] else " ") for word in chosen])
        else:
            second_words = _spread_out(random.permutation(later[mergeable[later]]).tolist(), wanted)
            edits.append([_merge(words, base, word) for word in second_words])
    return edits


def _insertion(words: Words, base: int, word: int, spacer: str) -> Edit:
    start, token = int(words.starts[word]) - base, int(words.first_tokens[word])
    return Edit(start, start, token, token, spacer)


def _merge(words: Words, base: int, second: int) -> Edit:
    end_token = int(words.first_tokens[second] + words.token_counts[second])
    start, end = int(words.starts[second - 1]) - base, int(words.ends[second]) - base
    return Edit(start, end, int(words.first_tokens[second - 1]), end_token)


def _spread_out(candidates: list[int], wanted: int) -> list[int]:
    """Choose merges that share no word. Where possible, leave a word between them as context."""
    chosen: set[int] = set()
    for distance in (2, 1):
        for word in candidates:
            if len(chosen) < wanted and chosen.isdisjoint(range(word - distance, word + distance + 1)):
                chosen.add(word)
    return sorted(chosen)


def masked(tokens: Tokens, edits: list[list[Edit]], mask_id: int) -> tuple[Ints, Ints]:
    """Return bounds and token ids, with a mask for each edit. A literal <mask> in a text stays text."""
    ids: list[int] = []
    lengths = []
    for text, changes in enumerate(edits):
        before, position = len(ids), int(tokens.bounds[text])
        for edit in changes:
            ids += [*tokens.ids[position : edit.first_token].tolist(), mask_id]
            position = edit.end_token
        if changes:
            ids += tokens.ids[position : tokens.bounds[text + 1]].tolist()
        lengths.append(len(ids) - before)
    return bounds_of(lengths), np.array(ids, np.int32)


def edited(text: str, edits: list[Edit], fills: list[str]) -> str:
    """Return the text with each edit's span replaced by its fill."""
    pieces, position = [], 0
    for edit, fill in zip(edits, fills, strict=True):
        pieces += [text[position : edit.start], fill, edit.spacer]
        position = edit.end
    return "".join(pieces) + text[position:]
