"""Which English word negates which: without its "not", a kept word says the opposite."""

import numpy as np

from lengthwise.methods.cutting.characters import CLAUSE_END, Characters
from lengthwise.methods.tokens import Ints, Mask

_SCOPE = 3  # words, enough for "not a very good"
_AUXILIARIES = "ai are ca could did do does had has have is might must need sha should was were wo would"
_PLAIN = "no not never none nor neither nothing nobody nowhere cannot without hardly barely scarcely"
_NEGATORS = frozenset(
    _PLAIN.split()
    + [verb + ending for verb in ["", *_AUXILIARIES.split()] for ending in ("n't", "n’t", "n´t", "n`t")]
    + [verb + "nt" for verb in _AUXILIARIES.split()]
)
_NEW_CLAUSE = frozenset(["and", "but", "because", "although", "though", "however", "while"])


def _outline(first: Ints, last: Ints, length: Ints) -> Ints:
    """A word's first and last letter and its length as one number, whatever its case."""
    return (first & 31) << 9 | (last & 31) << 4 | length & 15


_NEGATOR_OUTLINES = np.zeros(1 << 14, bool)
_NEGATOR_OUTLINES[_outline(*np.array([(ord(word[0]), ord(word[-1]), len(word)) for word in _NEGATORS]).T)] = (
    True
)


def find_negators(characters: Characters, starts: Ints, ends: Ints) -> Ints:
    """For each word, the number of the word that negates it, or -1."""
    negators = np.full(len(starts), -1)
    # Few words have a negator's outline, so few are looked at as strings.
    outlines = _outline(characters.codes[starts], characters.codes[ends - 1], ends - starts)
    sources = np.flatnonzero(_NEGATOR_OUTLINES[outlines])
    sources = sources[_among(characters, starts[sources], ends[sources], _NEGATORS)]
    stops = characters.where(CLAUSE_END)
    for distance in range(1, _SCOPE + 1):
        sources = sources[sources + distance < len(starts)]
        words = sources + distance
        sources = sources[
            (np.searchsorted(stops, ends[words - 1]) == np.searchsorted(stops, starts[words]))
            & (characters.text_at(starts[sources]) == characters.text_at(starts[words]))
            & ~_among(characters, starts[words], ends[words], _NEW_CLAUSE)
            & (negators[words] < 0)  # the nearer negator holds
        ]
        negators[sources + distance] = sources
    return negators


def _among(characters: Characters, starts: Ints, ends: Ints, known: frozenset[str]) -> Mask:
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    return np.array([characters.joined[start:end].lower() in known for start, end in spans], bool)
