"""The rows used for calibration and model selection: the validation rows, and a sample of the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import (
    ADDED,
    SPLIT_GROUP,
    TRAIN,
    VALIDATION,
    is_sampled,
    stored_weights,
    with_sizes,
)
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.task import Floats, Targets, Task
from lengthwise.core.arrays import Ints, Mask
from lengthwise.engines.base import Engine, Rows

MAX_ROWS, _MAX_LOGITS = 200_000, 2**23


@dataclass(frozen=True)
class Sample:
    """The sampled rows. A row's `index` is its position among them, and indexes every array here."""

    rows: Rows
    share: float  # of the training rows
    keys: Ints
    parts: Ints
    folds: Ints
    groups: Ints  # the hash of each row's split group
    weights: Floats
    sizes: Ints  # in bytes
    y_true: Targets
    is_train: Mask  # the rows that a cross-validating stage trains on: all but a validation file's
    eval_mask: Mask  # the rows that such a stage is evaluated on
    is_known: Mask  # whether the models that a row is held out from have seen its labels

    @classmethod
    def of(cls, labelled: LabelledRows, task: Task) -> Self:
        share = min(MAX_ROWS, _MAX_LOGITS / len(task.labels)) / labelled.rows["training"]
        rows = labelled.held.map_batches(partial(_members, share))
        table = pa.concat_tables(rows.map_batches(_without_texts).tables())
        parts, folds, y_true = (
            table["part"].to_numpy(),
            table["fold"].to_numpy(),
            task.targets(table["label"]),
        )
        is_train = np.isin(parts, labelled.training_parts)
        # Generated rows repeat what their generator read, in whatever fold that lies.
        is_held_apart = labelled.has_validation_file or (labelled.generated and (parts == VALIDATION).any())
        eval_mask = parts == VALIDATION if is_held_apart else ~table[ADDED].to_numpy()
        in_one_fold = np.isin(task.labels.names, list(labelled.labels_in_one_fold))
        is_known = ~is_train | ~task.flags(y_true)[:, in_one_fold].any(axis=1)
        eval_mask &= is_known
        keys, weights = table["key"].to_numpy(), stored_weights(table)
        if labelled.sample_weights is not None:
            extra = labelled.sample_weights(table["label"].to_pylist(), table["size"].to_numpy())
            weights = weights * extra.astype(np.float32)
        return cls(
            rows,
            share,
            keys,
            parts,
            folds,
            table[SPLIT_GROUP].to_numpy(),
            weights,
            table["size"].to_numpy(),
            y_true,
            is_train,
            eval_mask,
            is_known,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def contains(self, table: pa.Table) -> Mask:
        """Return a mask of the table's rows that are in the sample. It needs only `key` and `part`."""
        return _is_member(self.share, table)

    def at_most(self, rows: int, among: Mask) -> Mask:
        """Return a mask of at most `rows` of the rows in `among`, chosen pseudo-randomly by their keys."""
        kept = np.zeros(len(self), bool)
        kept[np.flatnonzero(among)[np.argsort(self.keys[among], kind="stable")[:rows]]] = True
        return kept

    def select(self, wanted: Mask, engine: Engine) -> Rows:
        """Return the wanted rows with their texts, in order, each with its `index`."""
        return self._numbered.map_batches(partial(_selected, engine.shared(wanted)))

    @cached_property
    def _numbered(self) -> Rows:
        return self.rows.numbered()


def _is_member(share: float, table: pa.Table) -> Mask:
    parts = table["part"].to_numpy()
    return (parts == VALIDATION) | ((parts == TRAIN) & is_sampled(share, table))


def _members(share: float, table: pa.Table) -> pa.Table:
    table = table.select([name for name in table.column_names if name != arrow.ROW_NUMBER])
    return table if (is_member := _is_member(share, table)).all() else table.filter(is_member)


def _without_texts(table: pa.Table) -> pa.Table:
    return with_sizes(table).select(["key", "part", "fold", "weight", "label", SPLIT_GROUP, ADDED, "size"])


def _selected(wanted: Callable[[], Mask], table: pa.Table) -> pa.Table:
    table = table.filter(wanted()[table[arrow.ROW_NUMBER].to_numpy()])
    return table.rename_columns({arrow.ROW_NUMBER: "index"})
