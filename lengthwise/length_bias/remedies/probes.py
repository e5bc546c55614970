"""A test set without length bias, made from rows that have it.

Lengths are divided into bands, and each class is tested in every band. Where a class has too few rows in a
band, it gets probes: its other rows, cut or joined to those lengths.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import regex

from lengthwise.core.arrays import Ints
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram, bin_ends
from lengthwise.length_bias.remedies.remedy import LabelledBatch, TextInputs

_BANDS = 6
_REST_OF_WORD = regex.compile(r"\w{0,20}")  # bounded, since some scripts have no spaces


@dataclass(frozen=True)
class ProbedRows:
    """The sample's rows, followed by the probes."""

    rows: list[TextInputs]
    sources: Ints  # for each row, the index of a sample row with the same class and fold
    lengths: Ints
    bands: Ints

    @classmethod
    def of(cls, sample: LabelledBatch, histogram: Histogram, folds: Ints) -> Self:
        assert sample.lengths is not None
        rows, sources, lengths = [*sample.rows], [*range(len(folds))], sample.lengths.tolist()
        # Bands hold equal shares of the rows, with all classes counting alike.
        is_sizeable = histogram.rows >= MIN_ROWS
        limits = histogram.lengths[bin_ends(histogram.shares[is_sizeable].sum(axis=0), _BANDS)]
        bands, random = limits.searchsorted(sample.lengths), np.random.default_rng(0)
        for label in np.flatnonzero(is_sizeable):
            members = np.flatnonzero((sample.classes == label) & (sample.lengths > 0))
            fair_share = len(members) // _BANDS  # the rows that it would have in a band without the bias
            has_too_few = np.bincount(bands[members], minlength=len(limits)) < min(MIN_ROWS, fair_share / 2)
            for band in np.flatnonzero(has_too_few):
                targets = random.choice(sample.lengths[bands == band], fair_share)
                nearest = members[np.argsort(np.abs(bands[members] - band), kind="stable")]
                for first, target in zip(nearest.tolist(), targets.tolist(), strict=False):
                    # Join only rows of one fold, so that its model was trained on none of them.
                    others = members[folds[members] == folds[first]]
                    parts = _parts(first, others, sample.lengths, target, random)
                    rows.append(
                        _resized([rows[index] for index in parts], target / sample.lengths[parts].sum())
                    )
                    sources.append(first)
                    lengths.append(target)
        return cls(rows, np.array(sources), np.array(lengths), limits.searchsorted(lengths))


def _parts(first: int, others: Ints, lengths: Ints, target: int, random: np.random.Generator) -> Ints:
    """Draw rows to follow the first, until together they have the target length."""
    parts = np.array([first])
    while lengths[parts].sum() < target:
        parts = np.append(parts, random.choice(others, len(parts)))
    return parts[: lengths[parts].cumsum().searchsorted(target) + 1]


def _resized(parts: Sequence[TextInputs], share: float) -> TextInputs:
    """Join the rows' texts, and their pairs if any, and keep the first `share` of each."""
    joined = (" ".join(filter(None, texts)) for texts in zip(*parts, strict=True))
    return tuple(_start(text, int(share * len(text))) for text in joined)


def _start(text: str, characters: int) -> str:
    """Return the text's first `characters`, extended to the end of a word."""
    rest = _REST_OF_WORD.match(text, characters)
    return text[: rest.end() if rest else characters]
