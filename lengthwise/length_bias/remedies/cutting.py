"""Where rows may be cut, and to how many tokens, for the remedies that cut."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.matching import matched_lengths
from lengthwise.length_bias.remedies.plan import RemedyPlan
from lengthwise.length_bias.remedies.remedy import LabelledBatch, uniform
from lengthwise.shortening.cutting.words import Words, find_words
from lengthwise.text.characters import SPACE
from lengthwise.text.tokens import Tokens


@dataclass(frozen=True)
class Cuttable:
    """A row's longer side. Its edges are its start, the places between its words, and its end."""

    side: int
    length_index: int  # of the row's length in the histogram
    room: int  # the tokens that this side may keep, for the row to have its matched length
    characters: str  # of the whole batch
    edges: Ints  # among those characters
    reached: Ints  # for each edge, the batch's tokens before it

    def between(self, first: int, last: int) -> str:
        return self.characters[self.edges[first] : self.edges[last]].strip()

    def edge_after(self, first: int, size: float) -> int:
        """Find the edge that lies nearest to `size` tokens after the first, and at least a word after it."""
        return first + 1 + int(np.abs(self.reached[first + 1 :] - self.reached[first] - size).argmin())


def cuttable_rows(plan: RemedyPlan, batch: LabelledBatch, tokens: Tokens) -> Iterator[Cuttable]:
    by_side = np.diff(tokens.bounds).reshape(-1, tokens.texts_per_row)
    lengths, draws = by_side.sum(axis=1), uniform(plan.settings.seed, batch.numbers, "rank")
    rooms = matched_lengths(plan.histogram, batch.classes, lengths, draws) - (lengths - by_side.max(axis=1))
    places = plan.histogram.lengths.searchsorted(lengths)

    words = find_words(tokens, plan.tokenizer, ())
    characters, cuts = words.characters, _cuts_before(words)
    for row, side in enumerate(by_side.argmax(axis=1).tolist()):
        text = row * tokens.texts_per_row + side
        later_words = cuts[words.bounds[text] : words.bounds[text + 1]][1:]
        edges = np.concatenate([[characters.bases[text]], later_words, [characters.bases[text + 1] - 1]])
        reached = np.asarray(characters.token_ends.searchsorted(edges, "right"))
        yield Cuttable(side, places[row], rooms[row], characters.joined, edges, reached)


def _cuts_before(words: Words) -> Ints:
    """A cut lies at the space before a word, so that punctuation stays with its word."""
    spaces = words.characters.where(SPACE)
    after_space = spaces[spaces.searchsorted(words.starts) - 1] + 1
    return np.where(after_space > np.r_[0, words.ends][:-1], after_space, words.starts)
