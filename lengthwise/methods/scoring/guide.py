"""How well each token separates the classes: the weights of the `guided` method.

Rows fall into folds by a hash of their text, and a row is weighted by counts from the other folds
alone. So no row's own label shapes its words, whether or not it was among the counted rows, and
applying the weights needs no label.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MOST_CLASSES
from lengthwise.methods.tokens import Scores, Tokens

FOLDS = 10
_SMOOTHING_ROWS = 15  # added to each class's count, so that a rare token starts out neutral
_LEAST_WEIGHT = 0.01  # lets attention rank the tokens that separate nothing
_FEW_CLASSES = 20  # this many are allowed, however few the rows


def _folds(tokens: Tokens, folds: int) -> NDArray[np.int64]:
    return np.array(tokens.row_hashes("fold"), np.int64) % folds


@dataclass(frozen=True)
class Guide:
    weights: NDArray[np.float32]  # fold by token id

    def weigh(self, tokens: Tokens, attention: Scores) -> Scores:
        folds = np.repeat(_folds(tokens, len(self.weights)), np.diff(tokens.row_bounds))
        return attention * self.weights[folds, tokens.ids]

    def digest(self) -> str:
        return hashlib.sha256(self.weights.tobytes()).hexdigest()[:16]


def refuse_ids(classes: int, rows: int | None = None) -> None:
    """Labels that hardly repeat are no classes. While rows are still coming, only the hard limit holds."""
    most = MOST_CLASSES if rows is None else min(MOST_CLASSES, max(_FEW_CLASSES, rows // 2))
    if classes > most:
        found = (
            f"over {most:,} different labels"
            if rows is None
            else f"{classes:,} different labels in {rows:,} rows"
        )
        raise UsageError(f"There are {found}, so they look like ids. Give each row's class as its label.")


@dataclass
class ClassCounts:
    """For each class and fold: its rows, and how many of them hold each token. Counts add up."""

    vocabulary: int
    rows: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    document_frequency: dict[str, Any] = field(
        default_factory=dict
    )  # sparse, so that a small class takes little memory

    def add(self, label: str, rows: NDArray[np.int64], cells: NDArray, counts: NDArray) -> None:
        """Add one entry of `count_rows`."""
        from scipy.sparse import csr_array

        document_frequency = csr_array(
            (counts, np.divmod(cells, self.vocabulary)), (FOLDS, self.vocabulary), np.int32
        )
        self.rows[label] = self.rows.get(label, 0) + rows.astype(np.int64)
        self.document_frequency[label] = self.document_frequency.get(label, 0) + document_frequency
        refuse_ids(len(self.rows))

    def guide(self) -> Guide:
        if len(self.rows) < 2:
            raise UsageError(f"guided needs rows of two classes or more, and found {listed(self.rows)}.")
        refuse_ids(len(self.rows), int(sum(rows.sum() for rows in self.rows.values())))
        other_rows = {label: np.maximum(rows.sum() - rows, 1)[:, None] for label, rows in self.rows.items()}
        mean_rows = sum(other_rows.values()) / len(other_rows)
        highest, lowest = (
            np.full((FOLDS, self.vocabulary), -np.inf),
            np.full((FOLDS, self.vocabulary), np.inf),
        )
        for label, sparse in self.document_frequency.items():
            document_frequency = sparse.toarray()
            share = (document_frequency.sum(axis=0) - document_frequency) / other_rows[label]
            # Smoothing the share, not the count, keeps a token neutral when classes differ in size.
            log_share = np.log(share + _SMOOTHING_ROWS / mean_rows)
            highest, lowest = np.maximum(highest, log_share), np.minimum(lowest, log_share)
        return Guide((highest - lowest + _LEAST_WEIGHT).astype(np.float32))


def count_rows(
    tokens: Tokens, labels: Sequence[str], vocabulary: int
) -> list[tuple[str, NDArray[np.int64], NDArray, NDArray]]:
    """For each label of the batch: rows by fold, and sparse counts over the fold-by-token cells."""
    folds = _folds(tokens, FOLDS)
    token_rows = np.repeat(np.arange(tokens.rows), np.diff(tokens.row_bounds))
    rows, ids = np.divmod(np.unique(token_rows * vocabulary + tokens.ids), vocabulary)
    names, classes = np.unique(np.array(labels, object), return_inverse=True)
    class_rows = np.bincount(classes * FOLDS + folds, minlength=len(names) * FOLDS).reshape(-1, FOLDS)
    keys, counts = np.unique((classes[rows] * FOLDS + folds[rows]) * vocabulary + ids, return_counts=True)
    owners, cells = np.divmod(keys, FOLDS * vocabulary)
    edges = pairwise(np.searchsorted(owners, np.arange(len(names) + 1)).tolist())
    return [
        (name, fold_rows, cells[start:end], counts[start:end])
        for name, fold_rows, (start, end) in zip(names, class_rows, edges, strict=True)
    ]
