"""How well each token separates the classes: the weights of the `guided` method.

Rows fall into folds by a hash of their text. A row that was counted is weighted by counts from some of the
other folds, as `fitted_rows` explains, and a new row by all counts. Applying the weights needs no label.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MAX_CLASSES
from lengthwise.shortening.scoring.fitted_rows import FittedRows, learns_from
from lengthwise.text.tokens import Scores, Tokens

FOLDS = 9
_SMOOTHING_ROWS = 15  # added to each class's count, so that a rare token starts out neutral
_MIN_WEIGHT = 0.01  # lets attention rank the tokens that separate nothing
_FEW_CLASSES = 20  # this many are allowed, however few the rows


def _hashes(tokens: Tokens) -> Ints:
    return np.array(tokens.row_hashes("fold"), np.int64)


@dataclass(frozen=True)
class Guide:
    """A weight for each token of the vocabulary, by which its attention is multiplied.

    A guide that was saved without `fitted_rows` has only its folds' weights, and uses them for every row.
    """

    weights: NDArray[np.float32]  # by token id: for each fold, and last for new rows
    fitted_rows: FittedRows | None = None

    def weigh(self, tokens: Tokens, attention: Scores) -> Scores:
        hashes = _hashes(tokens)
        if self.fitted_rows is None:
            folds = hashes % len(self.weights)
        else:
            folds = np.where(self.fitted_rows.contains(hashes), hashes % (len(self.weights) - 1), -1)
        return attention * self.weights[np.repeat(folds, np.diff(tokens.row_bounds)), tokens.ids]

    def digest(self) -> str:
        rows = b"" if self.fitted_rows is None else self.fitted_rows.bits.tobytes()
        return hashlib.sha256(self.weights.tobytes() + rows).hexdigest()[:16]


def refuse_id_labels(classes: int, rows: int | None = None) -> None:
    """Raise if there are so many different labels that they look like ids.

    Without `rows`, as while batches are still being counted, only the fixed limit on classes applies.
    """
    limit = MAX_CLASSES if rows is None else min(MAX_CLASSES, max(_FEW_CLASSES, rows * 9 // 10))
    if classes > limit:
        found = (
            f"over {limit:,} different labels"
            if rows is None
            else f"{classes:,} different labels in {rows:,} rows"
        )
        raise UsageError(f"There are {found}, so they look like ids. Give each row's class as its label.")


@dataclass
class ClassCounts:
    """For each class and fold, the number of rows, and how many of them contain each token."""

    vocabulary: int
    rows: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    # Sparse, so that a small class takes little memory.
    document_frequency: dict[str, Any] = field(default_factory=dict)
    fitted_rows: FittedRows = field(default_factory=FittedRows)

    def add(self, label: str, hashes: Ints, cells: NDArray, counts: NDArray) -> None:
        """Add one entry of `count_rows`."""
        from scipy.sparse import csr_array

        document_frequency = csr_array(
            (counts, np.divmod(cells, self.vocabulary)), (FOLDS, self.vocabulary), np.int32
        )
        self.rows[label] = self.rows.get(label, 0) + np.bincount(hashes % FOLDS, minlength=FOLDS)
        self.fitted_rows.add(hashes)
        self.document_frequency[label] = self.document_frequency.get(label, 0) + document_frequency
        refuse_id_labels(len(self.rows))

    def guide(self) -> Guide:
        if len(self.rows) < 2:
            raise UsageError(f"guided needs rows of two classes or more, and found {listed(self.rows)}.")
        refuse_id_labels(len(self.rows), int(sum(rows.sum() for rows in self.rows.values())))
        sources = np.vstack([learns_from(FOLDS), np.ones(FOLDS)])  # the folds behind each set of weights
        seen_rows = {label: np.maximum(sources @ rows, 1)[:, None] for label, rows in self.rows.items()}
        mean_rows = sum(seen_rows.values()) / len(seen_rows)
        highest = np.full((len(sources), self.vocabulary), -np.inf)
        lowest = -highest
        for label, document_frequency in self.document_frequency.items():
            share = sources @ document_frequency / seen_rows[label]
            # Smoothing the share, not the count, keeps a token neutral when classes differ in size.
            log_share = np.log(share + _SMOOTHING_ROWS / mean_rows)
            highest, lowest = np.maximum(highest, log_share), np.minimum(lowest, log_share)
        return Guide((highest - lowest + _MIN_WEIGHT).astype(np.float32), self.fitted_rows)


def count_rows(
    tokens: Tokens, labels: Sequence[str], vocabulary: int
) -> list[tuple[str, NDArray[np.int64], NDArray, NDArray]]:
    """Return, for each label in the batch, its rows' hashes and sparse counts by fold and token."""
    hashes = _hashes(tokens)
    folds = hashes % FOLDS
    token_rows = np.repeat(np.arange(tokens.rows), np.diff(tokens.row_bounds))
    rows, ids = np.divmod(np.unique(token_rows * vocabulary + tokens.ids), vocabulary)
    names, classes = np.unique(np.array(labels, object), return_inverse=True)
    keys, counts = np.unique((classes[rows] * FOLDS + folds[rows]) * vocabulary + ids, return_counts=True)
    owners, cells = np.divmod(keys, FOLDS * vocabulary)
    edges = pairwise(np.searchsorted(owners, np.arange(len(names) + 1)).tolist())
    return [
        (name, hashes[classes == number], cells[start:end], counts[start:end])
        for number, (name, (start, end)) in enumerate(zip(names, edges, strict=True))
    ]
