"""A fitted linear model: arrays alone, which NumPy and SciPy apply."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.methods.linear.terms import FEATURE_BITS, WIDTHS, Terms, in_batches
from lengthwise.methods.tokens import Ints, positions_within

FOLDS = 5

Floats = NDArray[Any]  # of float32, which NumPy's annotations lose in arithmetic


def text_hash(text: str | None, pair: str | None) -> int:
    """Its high bits choose the validation rows, and its low ones the fold."""
    return stable_hash("validation", text, pair)


def text_folds(texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> Ints:
    """From the text alone, so that its copies share a fold."""
    rows = zip(texts, pairs or [None] * len(texts), strict=True)
    return np.array([text_hash(text, pair) % FOLDS for text, pair in rows], np.int8)


def row_scales(feature_counts: Ints) -> Floats:
    """What each of a row's features counts for, so that long and short rows weigh alike."""
    return np.maximum(feature_counts, 1).astype(np.float32) ** -0.5


def class_logits(scores: Floats) -> Floats:
    """Two classes share one score, which is the second's lead."""
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores


def places_of(features: Ints) -> Ints:
    """For every feature, its place among these, counted from 1. All others share place 0."""
    places = np.zeros(1 << FEATURE_BITS, np.int32)
    places[features] = np.arange(1, len(features) + 1)
    return places


@dataclass(frozen=True, eq=False)
class LinearModel:
    """One model, or one for each fold, which was fitted without that fold's rows."""

    features: Ints  # the commonest first
    weights: Floats  # model by place by score; place 0 is that of all unknown features
    intercepts: Floats  # model by score

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.features, self.weights, self.intercepts)  # without the table of places

    @cached_property
    def _places(self) -> Ints:
        return places_of(self.features)

    def logits(self, terms: Terms, folds: Ints | None = None) -> Floats:
        """Row by class. `folds` picks each row's model."""
        from scipy.sparse import csr_array

        bounds, features = terms.features()
        counts, (models, size, scores) = np.diff(bounds), self.weights.shape
        folds = np.zeros(len(counts), np.int64) if folds is None else folds.astype(np.int64)
        places = self._places[features] + np.repeat(folds * size, counts)
        rows = csr_array(
            (np.repeat(row_scales(counts), counts), places, bounds), (len(counts), models * size)
        )
        return class_logits(rows @ self.weights.reshape(-1, scores) + self.intercepts[folds])

    def logits_of(
        self, texts: Sequence[str | None], pairs: Sequence[str | None] | None, folds: Ints | None = None
    ) -> Floats:
        batches = in_batches(texts, pairs)
        return np.vstack(
            [self.logits(terms, None if folds is None else folds[own]) for own, terms in batches]
        )

    def evidence(self, terms: Terms, favoured: Ints, rivals: Ints, folds: Ints | None = None) -> Floats:
        """How far each term speaks for its row's favoured class against the rival.

        That is its own weight, and an even share of each longer feature's that it is in.
        """
        counts = np.diff(terms.row_bounds)
        models = 0 if folds is None else np.repeat(folds, counts)
        favoured, rivals = np.repeat(favoured, counts), np.repeat(rivals, counts)

        def lead(features: Ints) -> Floats:
            places = self._places[features]
            if self.weights.shape[2] == 1:
                return self.weights[models, places, 0] * (favoured - rivals).astype(np.float32)
            return self.weights[models, places, favoured] - self.weights[models, places, rivals]

        found, places = lead(terms.by_term[:, 0]), positions_within(terms.bounds)
        for features, width in zip(terms.by_term.T[1:], WIDTHS[1:], strict=True):
            shares = lead(features) * (features != terms.by_term[:, 0]) / np.minimum(places + 1, width)
            for back in range(min(width, len(found))):
                found[: len(found) - back] += (shares * (places >= back))[back:]
        return found

    def digest(self) -> str:
        return hashlib.sha256(self.weights.tobytes() + self.intercepts.tobytes()).hexdigest()[:16]

    def save(self, path: Path) -> None:
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in self.__dataclass_fields__}
        path.write_bytes(save(arrays))  # not `save_file`, whose files only their owner can read

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(**load(path.read_bytes()))
        except (OSError, SafetensorError, TypeError) as error:
            raise UsageError(f"{path} can't be read ({error}). Copy the whole folder.") from error
