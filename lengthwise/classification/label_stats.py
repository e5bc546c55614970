"""Counts of the rows that a split gives, by part, label and fold."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import ADDED, PART_NAMES, TRAIN, only_part
from lengthwise.classification.regression.task import OUTPUT
from lengthwise.engines.base import Rows
from lengthwise.jobs.split import KEPT


@dataclass
class LabelStats:
    """Row counts that can be summed over batches. Only `rows` includes the dropped rows."""

    rows: Counter[tuple[int, int]] = field(default_factory=Counter)  # by part and drop reason
    labels: Counter[tuple[int, Any]] = field(default_factory=Counter)  # by part and name, which may be None
    folds: Counter[tuple[int, Any, int]] = field(default_factory=Counter)  # by part, name and fold
    spellings: Counter[tuple[str, Any]] = field(default_factory=Counter)  # by name and value as given
    weights: Counter[Any] = field(default_factory=Counter)  # of the training rows by name, and in all by None
    added: Counter[str] = field(default_factory=Counter)  # of the training rows, by name
    key_digests: list[int] = field(default_factory=lambda: [0, 0, 0])  # by part
    weight_digest: int = 0
    # For regression: each batch's weight, mean, and sum of squares about that mean, of the training rows.
    moments: list[tuple[float, float, float]] = field(default_factory=list)

    @classmethod
    def take(cls, rows: Rows) -> Self:
        """Count these rows."""
        total = cls()
        for table in rows.map_batches(_pickled_stats).tables():
            for batch in map(pickle.loads, table["label_stats"].to_pylist()):
                for name in ("rows", "labels", "folds", "spellings", "weights", "added"):
                    getattr(total, name).update(getattr(batch, name))
                total.key_digests = np.bitwise_xor(total.key_digests, batch.key_digests).tolist()
                total.weight_digest ^= batch.weight_digest
                total.moments += batch.moments
        return total

    def mean_and_spread(self) -> tuple[float, float]:
        """Return the weighted mean and standard deviation of the numbers that the training rows have."""
        weights, means, squares = np.array(self.moments).T
        mean = np.average(means, weights=weights)
        variance = (squares.sum() + weights @ np.square(means - mean)) / weights.sum()
        # Rounded, so that the size of the batches can't change a model.
        return float(f"{mean:.10g}"), float(f"{np.sqrt(variance):.6g}")

    def labels_of(self, part: int) -> Counter[str]:
        return Counter({name: rows for (row_part, name), rows in self.labels.items() if row_part == part})

    def labels_in_one_fold(self, parts: Collection[int]) -> Counter[str]:
        """Count the rows of each label that, within these parts, occurs in a single fold."""
        rows, folds = Counter[str](), defaultdict[str, set[int]](set)
        for (part, name, fold), count in self.folds.items():
            if part in parts and name is not None:
                rows[name] += count
                folds[name].add(fold)
        return Counter({name: count for name, count in rows.items() if len(folds[name]) == 1})


def _pickled_stats(table: pa.Table) -> pa.Table:
    """Return one batch's `LabelStats`, pickled into a one-cell table that an engine can pass back."""
    if "drop_reason" not in table.column_names:  # these are labelled rows already
        table = arrow.with_columns(table, {"drop_reason": np.full(len(table), KEPT), "given": table["label"]})
    label_stats = LabelStats(rows=_counted(table.select(["part", "drop_reason"])))
    table = table.select(["part", "fold", "key", "label", "given", "weight", ADDED]).filter(
        pc.equal(table["drop_reason"], KEPT)
    )
    keys, parts = table["key"].to_numpy(), table["part"].to_numpy()
    label_stats.key_digests = [
        int(np.bitwise_xor.reduce(keys[parts == part])) for part in range(len(PART_NAMES))
    ]
    weights = table["weight"].to_numpy()[parts == TRAIN]
    label_stats.weight_digest = int(
        np.bitwise_xor.reduce(keys[parts == TRAIN] * (weights.view(np.int64) | 1))
    )

    if pa.types.is_floating(table["label"].type):
        label_stats.moments = _moments(only_part(TRAIN, table).select(["label", "weight"]).drop_null())
        names = pc.if_else(table["label"].is_valid(), OUTPUT, None)
        table = arrow.with_columns(table.drop_columns(["label", "given"]), {"label": names, "given": names})
    table = _one_row_a_label(table)
    label_stats.labels = _counted(table.select(["part", "label"]))
    label_stats.folds = _counted(table.select(["part", "label", "fold"]))
    given = table["given"].combine_chunks()
    spelled = pa.table({"label": table["label"], "given": getattr(given, "storage", given)})
    label_stats.spellings = _counted(spelled.drop_null())
    training = only_part(TRAIN, table)
    sums = training.group_by("label", use_threads=False).aggregate([("weight", "sum"), (ADDED, "sum")])
    for entry in sums.to_pylist():
        label_stats.weights[entry["label"]], label_stats.added[entry["label"]] = (
            entry["weight_sum"],
            entry["added_sum"],
        )
    label_stats.weights[None] = weights.sum()
    return pa.table({"label_stats": [pickle.dumps(label_stats)]})


def _moments(table: pa.Table) -> list[tuple[float, float, float]]:
    values, weights = table["label"].to_numpy(), table["weight"].to_numpy()
    if not weights.any():
        return []
    mean = np.average(values, weights=weights)
    return [(weights.sum(), mean, weights @ np.square(values - mean))]


def _one_row_a_label(table: pa.Table) -> pa.Table:
    """Repeat a row for each label in its list. A row that lacks a list is kept, without a label."""
    if not arrow.is_list(table["label"].type):
        return table
    lists = table["label"].fill_null([None])
    given = table["given"].fill_null([None])
    names, values = pc.list_flatten(lists), pc.list_flatten(given)
    rows = table.drop_columns(["label", "given"]).take(pc.list_parent_indices(lists))
    return arrow.with_columns(
        rows,
        {"label": names, "given": values if len(values) == len(names) else pa.nulls(len(names), values.type)},
    )


def _counted(table: pa.Table) -> Counter[Any]:
    return Counter({tuple(entry.values())[:-1]: entry["rows"] for entry in arrow.tallied(table).to_pylist()})
