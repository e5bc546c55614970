"""A fitted linear model, which consists only of arrays. Compiled code is imported at first use."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, fields
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from lengthwise.core.arrays import Ints
from lengthwise.core.errors import UsageError
from lengthwise.linear import version_1
from lengthwise.linear.constants import FEATURE_BITS, VECTOR_FLOATS, Floats
from lengthwise.linear.featuriser import VERSION, Featuriser
from lengthwise.linear.folds import FOLDS, text_folds
from lengthwise.text.utf8 import Utf8Texts, utf8_inputs

__all__ = ["FOLDS", "Floats", "LinearModel", "class_logits", "text_folds"]

_BYTES_A_THREAD = 100_000  # less text than this isn't worth starting a thread for
_HALVES = np.array([-0.5, 0.5], np.float32)


def class_logits(scores: Floats, multi_label: bool) -> Floats:
    """Return a logit for each class. A binary model has one score, the log-odds of the second class."""
    return scores * _HALVES if scores.shape[-1] == 1 and not multi_label else scores


@cache
def _for_one_row() -> tuple[Any, Any, Any]:
    """Import the compiled code once, since an import statement takes as long as scoring a short text."""
    from lengthwise.linear.characters import encoded, table_for
    from lengthwise.linear.features import score_row

    return encoded, table_for(), score_row


@dataclass(frozen=True, eq=False)
class LinearModel:
    """One model, or one for each fold, which was fitted without that fold's rows.

    A score is the sum of each feature's weight times its sublinear term frequency, divided by the L2 norm of
    the row's TF-IDF vector, plus an intercept. The weights include the IDF.
    """

    features: Ints  # in ascending order, except in version 1
    weights: Floats  # (models, features, scores); feature 0 stands for all unknown features
    intercepts: Floats  # (models, scores)
    idf: Floats | None = None  # the IDF, in the order of the weights
    featuriser: Featuriser | None = None  # version 1 has neither this nor the IDF
    multi_label: bool = False  # or a regressor: each score then stands for itself

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # without the caches

    @property
    def feature_count(self) -> int:
        return len(self.features)

    @cached_property
    def feature_indices(self) -> Ints:
        """For every possible feature, its index in the weights: from 1, or 0 if the model lacks it."""
        indices = np.zeros(1 << FEATURE_BITS, np.int32)
        indices[self.features] = np.arange(1, len(self.features) + 1)
        return indices

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        """The model as compiled code takes it, with a bitmap a sixteenth the size of `feature_indices`.

        An entry of the bitmap has a bit for each of 32 features, and above those the number of earlier ones.
        A feature's IDF is stored beside its weights, so that one memory access reads both.
        """
        groups, size = self.features >> 5, 1 << FEATURE_BITS - 5
        bits = np.bincount(groups, np.int64(1) << (self.features & 31), size).astype(np.uint64)
        counts = np.bincount(groups, minlength=size).astype(np.uint64)
        bitmap = (np.cumsum(counts) - counts) << np.uint64(32) | bits
        models, size, scores = self.weights.shape
        width = 2 if scores == 1 else -(-(1 + scores) // VECTOR_FLOATS) * VECTOR_FLOATS
        parameters = np.zeros((models, size, width), np.float32)
        parameters[:, :, 0], parameters[:, :, 1 : 1 + scores] = self.idf, self.weights
        return bitmap, parameters, np.array(self.intercepts, np.float32, order="C")

    def folds_of(self, texts: Sequence[str | None], pairs: Sequence[str | None] | None) -> Ints:
        """Return the index of the fold model that scores each row, going by the row's text."""
        if len(self.weights) == 1:
            return np.zeros(len(texts), np.int8)
        return (
            text_folds(*utf8_inputs(texts, pairs)) if self.featuriser else version_1.text_folds(texts, pairs)
        )

    def logits(
        self, texts: Utf8Texts, pairs: Utf8Texts | None, folds: Ints | None = None, threads: int = 1
    ) -> Floats:
        """Return the logits, of shape (rows, classes).

        With fold models, `folds` picks the model for each row. By default the hash of its text does.
        """
        if len(self.weights) == 1:
            folds = np.zeros(len(texts), np.int8)
        if self.featuriser is None:
            strings = texts.strings(), None if pairs is None else pairs.strings()
            scores = version_1.scores(self, *strings, self.folds_of(*strings) if folds is None else folds)
        else:
            scores = self._scores(texts, pairs, text_folds(texts, pairs) if folds is None else folds, threads)
        return class_logits(scores, self.multi_label)

    def _scores(self, texts: Utf8Texts, pairs: Utf8Texts | None, folds: Ints, threads: int) -> Floats:
        from lengthwise.linear.characters import table_for
        from lengthwise.linear.features import score_rows

        assert self.featuriser is not None
        assert len(folds) == len(texts) == len(pairs or texts) and np.all((folds >= 0) & (folds < FOLDS))
        buffers = [(column.data, column.bounds) for column in (texts, pairs or texts)]
        options = self.featuriser.options(pairs is not None)
        scores = np.empty((len(texts), self.weights.shape[2]), np.float32)
        arguments = (*buffers, options, table_for(texts, pairs), self._arrays, folds.astype(np.int64))
        size = int(texts.bounds[-1] - texts.bounds[0])
        threads = min(threads, size // _BYTES_A_THREAD)
        if threads <= 1:
            score_rows(*arguments, (0, len(texts)), scores)
            return scores
        starts = np.searchsorted(texts.bounds, texts.bounds[0] + size * np.arange(threads) // threads)
        with ThreadPoolExecutor(threads) as pool:
            row_ranges = pairwise([*starts.tolist(), len(texts)])
            list(pool.map(lambda rows: score_rows(*arguments, rows, scores), row_ranges))
        return scores

    def logits_of_one(self, text: str, pair: str | None) -> Floats:
        """Return one row of `logits`, without the cost of making a batch."""
        if self.featuriser is None or len(self.weights) > 1:
            return self.logits(*utf8_inputs([text], None if pair is None else [pair]))[0]
        encoded, table, score_row = _for_one_row()
        data, scores = encoded(text), np.empty(self.weights.shape[2], np.float32)
        options = self.featuriser.options(pair is not None)
        score_row(data, data if pair is None else encoded(pair), options, table, self._arrays, 0, scores)
        return class_logits(scores, self.multi_label)

    def weight_differences(self, features: Ints, favoured: Ints, rivals: Ints, folds: Ints) -> Floats:
        """Return each feature's weight for the favoured class minus the rival's (-1 for no rival)."""
        indices = self.feature_indices[features]

        def weights_for(classes: Ints) -> Floats:
            if self.weights.shape[2] == 1 and not self.multi_label:
                return self.weights[folds, indices, 0] * _HALVES[classes]
            return self.weights[folds, indices, classes]

        return weights_for(favoured) - np.where(rivals < 0, 0, weights_for(rivals))

    def digest(self) -> str:
        stored = self._stored()
        if self.featuriser is None:
            del stored["features"]
        return hashlib.sha256(b"".join(values.tobytes() for values in stored.values())).hexdigest()[:16]

    def _stored(self) -> dict[str, np.ndarray]:
        arrays = {"features": self.features, "weights": self.weights, "intercepts": self.intercepts}
        if self.featuriser is not None and self.idf is not None:
            arrays["rarities"] = self.idf
            arrays["featuriser"] = np.array([VERSION, *astuple(self.featuriser)], np.int32)
            arrays["several_labels"] = np.array([self.multi_label])
        return {name: np.ascontiguousarray(values) for name, values in arrays.items()}

    def save(self, path: Path) -> None:
        path.write_bytes(save(self._stored()))  # not `save_file`, whose files only their owner can read

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            arrays: dict[str, Any] = load(path.read_bytes())
            if "featuriser" in arrays:
                version, *options = arrays["featuriser"].tolist()
                if version != VERSION:
                    raise UsageError(f"{path} was made by a later release. Upgrade lengthwise to use it.")
                phrase_terms, letters = options
                arrays["featuriser"] = Featuriser(phrase_terms, bool(letters))
                arrays["idf"], arrays["multi_label"] = (
                    arrays.pop("rarities"),
                    bool(arrays.pop("several_labels")),
                )
            model = cls(**arrays)
            model._check()
        except (OSError, SafetensorError, TypeError, KeyError, ValueError) as error:
            raise UsageError(f"{path} can't be read ({error}). Copy the whole folder.") from error
        return model

    def _check(self) -> None:
        """Raise if the arrays are inconsistent, since the compiled code doesn't check its indices."""
        if self.featuriser is None:
            return
        models, size, scores = self.weights.shape
        if not (
            models in (1, FOLDS)
            and scores > 0
            and self.features.dtype == np.int32
            and self.features.shape == (size - 1,)
            and np.shape(self.idf) == (size,)  # type: ignore[arg-type]
            and self.intercepts.shape == (models, scores)
            and np.all(np.diff(self.features, prepend=-1, append=1 << FEATURE_BITS) > 0)
            and self.featuriser.phrase_terms in (1, 2, 3)
        ):
            raise ValueError("its arrays don't fit each other")
