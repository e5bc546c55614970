"""The training rows' features on disk, shuffled into blocks that fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.core.compiling import compiled
from lengthwise.core.errors import UsageError
from lengthwise.linear.constants import COUNT_VALUES, FEATURE, FEATURE_BITS, Floats
from lengthwise.linear.vectors import prefetch

MAX_CLASSES = 1000

_BLOCK_FEATURES = 1 << 24
_MAX_FEATURES, _MAX_WEIGHTS = 1 << 21, 1 << 24  # of one model
# Each minimum document frequency (key) applies if more features than its value are left.
_MIN_DOCUMENT_FREQUENCIES = {2: 1 << 18, 3: 1 << 19}
_PREFETCH_DISTANCE = 24  # how many features ahead of its use an entry of a large table is fetched


@dataclass(frozen=True)
class FeatureRows:
    """A batch of training rows, as workers make it."""

    bounds: Ints  # these two are from `Featuriser.features`
    features: Ints
    targets: np.ndarray  # each row's class, a boolean indicator matrix, or for regression standardised floats
    folds: Ints
    weights: Floats


class Block(NamedTuple):
    """The rows of one of a spool's files, in the form that the compiled code takes."""

    rows: Ints  # their numbers among all rows
    bounds: Ints
    entries: Ints  # as features, but with their indices in the model; unknown features are left out
    scales: Floats  # one over each row's L2 norm


class Spool:
    """The features of all training rows, in shuffled blocks on disk.

    The contents depend on the rows and their order, and not on how they were batched.
    """

    def __init__(self, batches: Iterable[FeatureRows], classes: int, folder: Path) -> None:
        """With `classes` 0, the number of classes is taken from the targets."""
        self._folder, document_frequency, by_row = folder, np.zeros(1 << FEATURE_BITS, np.int32), []
        with (folder / "features").open("wb") as file:
            for batch in batches:
                features = np.asarray(batch.features[batch.bounds[0] : batch.bounds[-1]], np.int32).view()
                features.flags.writeable = False  # like Arrow's, or numba would compile `_count` twice
                _count(features, document_frequency)
                file.write(features.data)
                by_row.append((np.diff(batch.bounds), batch.targets, batch.folds, batch.weights))
        if not sum(len(sizes) for sizes, *_ in by_row):
            raise UsageError("There are no rows to fit on.")
        sizes, self.targets, self.folds, self.weights = map(np.concatenate, zip(*by_row, strict=True))
        self.multi_label = self.targets.ndim == 2
        self.is_regression = self.targets.dtype.kind == "f"
        self.has_independent_scores = self.multi_label or self.is_regression  # as opposed to a softmax
        if self.has_independent_scores:
            self.classes = self.targets.shape[1] if self.multi_label else 1
        else:
            self.classes = max(classes, int(self.targets.max()) + 1)
        if not (1 if self.has_independent_scores else 2) <= self.classes <= MAX_CLASSES:
            raise UsageError(
                f"The linear model needs 2 to {MAX_CLASSES:,} classes, and these rows have "
                f"{self.classes:,}. Check which column is the label."
            )
        self.features = _kept_features(document_frequency, self.classes)
        # Index 0 stands for all unknown features, with a document frequency of 1.
        frequencies = np.append(1, document_frequency[self.features])
        self.idf = (1 + np.log((1 + len(sizes)) / (1 + frequencies))).astype(np.float32)
        self._indices = document_frequency  # its memory is reused
        self._indices[:] = 0
        self._indices[self.features] = np.arange(1, len(self.features) + 1)
        self._shuffle_into_blocks(bounds_of(sizes))
        (folder / "features").unlink()
        del self._indices

    def _shuffle_into_blocks(self, bounds: Ints) -> None:
        """Read the rows a chunk at a time, and add each to the end of a random block's file."""
        edges = np.unique(
            [0, *np.searchsorted(bounds, range(0, bounds[-1], _BLOCK_FEATURES)), len(bounds) - 1]
        )
        blocks = np.random.default_rng(0).integers(len(edges) - 1, size=len(bounds) - 1)
        self._block_rows = _grouped(blocks, len(edges) - 1)
        self.sizes = np.empty(len(blocks), np.int64)
        self._squared_norms = np.empty((len(blocks), 2), np.float32)
        for start, end in pairwise(edges.tolist()):
            chunk = bounds[start : end + 1] - bounds[start]
            features = np.fromfile(self._folder / "features", np.int32, chunk[-1], offset=4 * bounds[start])
            _replace_by_indices(features, self._indices)
            entries = np.empty(len(features) + 1, np.int32)
            by_row = self.sizes[start:], self._squared_norms[start:]
            for number, rows in enumerate(_grouped(blocks[start:end], len(edges) - 1)):
                size = _gather(features, chunk, rows, self.idf, entries, *by_row)
                with (self._folder / str(number)).open("ab") as file:
                    file.write(entries[:size].data)

    @property
    def block_count(self) -> int:
        return len(self._block_rows)

    def block(self, number: int, use_idf: bool) -> Block:
        rows = self._block_rows[number]
        bounds, squared_norms = bounds_of(self.sizes[rows]), self._squared_norms[rows, int(use_idf)]
        entries = (
            np.memmap(self._folder / str(number), np.int32, "r")
            if bounds[-1]
            else np.frombuffer(b"", np.int32)
        )
        return Block(rows, bounds, np.asarray(entries), 1 / np.sqrt(np.maximum(squared_norms, 1)))


def _kept_features(document_frequency: Ints, classes: int) -> Ints:
    """Return the most frequent features that fit in a model, sorted. Large corpora drop rare ones."""
    features = np.flatnonzero(document_frequency > 0).astype(np.int32)
    frequencies = document_frequency[features]
    for min_frequency, feature_limit in _MIN_DOCUMENT_FREQUENCIES.items():
        if len(features) > feature_limit:
            is_common = frequencies >= min_frequency
            features, frequencies = features[is_common], frequencies[is_common]
    limit = min(_MAX_FEATURES, _MAX_WEIGHTS // classes)
    if len(features) > limit:
        features = np.sort(features[np.argsort(-frequencies, kind="stable")[:limit]])
    return features


def _grouped(groups: Ints, count: int) -> list[Ints]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=count))[:-1])


@compiled
def _count(features: Ints, document_frequency: Ints) -> None:
    for number in range(len(features)):
        prefetch(document_frequency, features[min(number + _PREFETCH_DISTANCE, len(features) - 1)] & FEATURE)
        document_frequency[features[number] & FEATURE] += 1


@compiled
def _replace_by_indices(features: Ints, indices: Ints) -> None:
    for number in range(len(features)):
        prefetch(indices, features[min(number + _PREFETCH_DISTANCE, len(features) - 1)] & FEATURE)
        features[number] = features[number] & ~FEATURE | indices[features[number] & FEATURE]


@compiled
def _gather(
    features: Ints, bounds: Ints, rows: Ints, idf: Floats, entries: Ints, sizes: Ints, squared_norms: Floats
) -> int:
    """Copy these rows' known features to `entries`, and give their number.

    Each row's number of them goes to `sizes`, and its squared norm, without and with IDF, to `squared_norms`.
    """
    size = 0
    for row in rows:
        first, plain, with_idf = size, np.float32(0), np.float32(0)
        for entry in features[bounds[row] : bounds[row + 1]]:
            value, index = COUNT_VALUES[np.uint64(entry >> FEATURE_BITS)], np.uint64(entry & FEATURE)
            plain += value * value
            with_idf += (value * idf[index]) * (value * idf[index])
            entries[np.uint64(size)] = entry
            size += 1 if index else 0
        sizes[row], squared_norms[row, 0], squared_norms[row, 1] = size - first, plain, with_idf
    return size
