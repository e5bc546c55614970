"""`windows` and `openings`: contiguous windows from every row, with one law of lengths in all classes.

Every class is cut, since an edit made to one class alone would be the model's next shortcut.
"""

from dataclasses import dataclass

import numpy as np

from lengthwise.methods.cutting.characters import SPACE
from lengthwise.methods.cutting.words import Words, find_words
from lengthwise.methods.lengths.histogram import FEWEST_ROWS, Histogram
from lengthwise.methods.remedies.remedy import UNEDITED, Batch, NewRow, Remedy, uniform
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, Scores, Tokens

WINDOWS_A_ROW = 3

_LEAST_SHARE = 1 / 3
_FROM_THE_START = 0.5  # of the windows of `openings`, since every text to be classified has a start
_SLACK = 0.2  # of the way from the best window down to the mean one


@dataclass(frozen=True)
class Window:
    row: int  # in the batch
    side: int
    text: str


class CutWindows(Remedy):
    opening = False  # whether windows stay within a row's matched length of its beginning

    def support(self, batch: Batch, tokens: Tokens) -> Scores | None:
        """A score for each token, to place the windows by. Without one they lie anywhere."""
        return None

    def __call__(self, batch: Batch) -> list[NewRow]:
        tokenizer, made = self.plan.tokenizer, []
        tokens = tokenizer.tokenize(batch.texts, batch.pairs)
        histogram, support = self.plan.histogram, self.support(batch, tokens)
        for window in draw_windows(tokens, tokenizer, histogram, batch, self.seed, support, self.opening):
            source = batch.rows[window.row]
            sides = tuple(
                text and window.text if at == window.side else text for at, text in enumerate(source)
            )
            made.append(NewRow(window.row, sides, UNEDITED if sides == source else "window"))
        return made


class CutOpenings(CutWindows):
    """A short row's windows often hold its first words, and a long row's seldom do.

    A model learns from `windows` that an opening means the short class. Here all classes show it as often.
    """

    opening = True


def draw_windows(
    tokens: Tokens,
    tokenizer: Tokenizer,
    histogram: Histogram,
    batch: Batch,
    seed: int,
    support: Scores | None,
    opening: bool,
) -> list[Window]:
    """Of a pair, the longer side is cut."""
    classes, rows = batch.classes, batch.numbers
    by_side = np.diff(tokens.bounds).reshape(-1, tokens.sides)
    lengths, sides = by_side.sum(axis=1), by_side.argmax(axis=1)
    room = _matched_lengths(histogram, classes, lengths, uniform(seed, rows, "rank"))
    room -= lengths - by_side.max(axis=1)
    # A short, a middling and a long window, which evens the classes out sooner than three free draws.
    strata = np.arange(WINDOWS_A_ROW) + uniform(seed, rows, "size")[:, None]
    sizes = room[:, None] * (_LEAST_SHARE + (1 - _LEAST_SHARE) * strata / WINDOWS_A_ROW)
    offsets = np.column_stack([uniform(seed, rows, f"offset {n}") for n in range(WINDOWS_A_ROW)])
    if opening:
        offsets = np.maximum(0, offsets - _FROM_THE_START) / (1 - _FROM_THE_START)

    words = find_words(tokens, tokenizer, ())
    characters, cuts = words.characters, _cuts_before(words)
    windows = []
    for row, side in enumerate(sides.tolist()):
        text = row * tokens.sides + side
        later_words = cuts[words.bounds[text] : words.bounds[text + 1]][1:]
        edges = np.r_[characters.bases[text], later_words, characters.bases[text + 1] - 1]
        reached = np.asarray(characters.token_ends.searchsorted(edges, "right"))
        end = min(reached[-1], reached[0] + room[row]) if opening else reached[-1]
        for size, offset in zip(sizes[row], offsets[row], strict=True):
            first, last = _span(reached, end, size, offset, support)
            windows.append(Window(row, side, characters.joined[edges[first] : edges[last]].strip()))
    return windows


def _matched_lengths(histogram: Histogram, classes: Ints, lengths: Ints, draws: np.ndarray) -> Ints:
    """The length that a row's rank in its own class has in the class that is shortest at that rank.

    So all classes get one law, and no row is asked for more than it has.
    """
    shares, places = histogram.shares, histogram.lengths.searchsorted(lengths)
    reached = shares.cumsum(axis=1)
    ranks = reached[classes, places] - draws * shares[classes, places]
    sizeable = histogram.rows >= FEWEST_ROWS  # a few stray rows must not set everyone's length
    shortest = (reached[sizeable] if sizeable.sum() > 1 else reached).max(axis=0)
    return histogram.lengths[np.minimum(shortest.searchsorted(ranks), places)]


def _cuts_before(words: Words) -> Ints:
    """Where a window may begin or end: at the space before a word, so that punctuation stays with it."""
    spaces = words.characters.where(SPACE)
    after_space = spaces[spaces.searchsorted(words.starts) - 1] + 1
    return np.where(after_space > np.r_[0, words.ends][:-1], after_space, words.starts)


def _span(reached: Ints, end: int, size: float, offset: float, support: Scores | None) -> tuple[int, int]:
    """Two edges, at least a word apart, with as near to `size` tokens between them as there can be."""
    starts: Ints = np.arange(max(1, int((reached[:-1] + size <= end).sum())))
    if support is not None:
        starts = _well_supported(support[reached[0] : reached[-1]], reached[starts] - reached[0], size)
    first = int(starts[int(offset * len(starts))])
    return first, first + 1 + int(np.abs(reached[first + 1 :] - reached[first] - size).argmin())


def _well_supported(support: Scores, firsts: Ints, size: float) -> Ints:
    """Not the best window alone, so that the evidence lies now early in a window and now late."""
    running = np.append(0, support.cumsum(dtype=np.float64))
    sums = running[np.minimum(firsts + max(1, round(size)), len(support))] - running[firsts]
    return np.flatnonzero(sums >= sums.max() - _SLACK * max(sums.max() - sums.mean(), 0))
