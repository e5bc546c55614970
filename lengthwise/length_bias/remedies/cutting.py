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
    """The text of a row that will be cut: its only text, or the longer one of a pair.

    It can be cut at its edges, which are its start, the gaps between its words, and its end.
    """

    side: int  # 0 for the text, 1 for its pair
    length_index: int  # of the row's length in the histogram
    room: int  # how many tokens this text may keep, for the row to have its target length
    characters: str  # the joined texts of the whole batch
    edges: Ints  # offsets into `characters`
    reached: Ints  # for each edge, the number of the batch's tokens before it

    def between(self, first: int, last: int) -> str:
        return self.characters[self.edges[first] : self.edges[last]].strip()

    def edge_after(self, first: int, size: float) -> int:
        """Find the edge that lies nearest to `size` tokens after the first, and at least a word after it."""
        return first + 1 + int(np.abs(self.reached[first + 1 :] - self.reached[first] - size).argmin())


def cuttable_rows(plan: RemedyPlan, batch: LabelledBatch, tokens: Tokens) -> Iterator[Cuttable]:
    text_lengths = np.diff(tokens.bounds).reshape(-1, tokens.texts_per_row)
    lengths, draws = text_lengths.sum(axis=1), uniform(plan.settings.seed, batch.numbers, "rank")
    budgets = matched_lengths(plan.histogram, batch.classes, lengths, draws) - (
        lengths - text_lengths.max(axis=1)
    )
    length_indices = plan.histogram.lengths.searchsorted(lengths)

    words = find_words(tokens, plan.tokenizer, ())
    characters, cuts = words.characters, _cuts_before(words)
    for row, side in enumerate(text_lengths.argmax(axis=1).tolist()):
        text = row * tokens.texts_per_row + side
        later_words = cuts[words.bounds[text] : words.bounds[text + 1]][1:]
        edges = np.concatenate([[characters.bases[text]], later_words, [characters.bases[text + 1] - 1]])
        reached = np.asarray(characters.token_ends.searchsorted(edges, "right"))
        yield Cuttable(side, length_indices[row], budgets[row], characters.joined, edges, reached)


def _cuts_before(words: Words) -> Ints:
    """Return the cut before each word. It is at the preceding space, so punctuation stays with its word."""
    spaces = words.characters.where(SPACE)
    after_space = spaces[spaces.searchsorted(words.starts) - 1] + 1
    return np.where(after_space > np.r_[0, words.ends][:-1], after_space, words.starts)
