"""The rows on which a classifier's choices are made: the validation rows, and a sample of the rest."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import ADDED, TRAIN, VALIDATION, is_sampled, stored_weights
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.task import Floats, Targets, Task
from lengthwise.engines.base import Engine, Rows
from lengthwise.methods.lengths.audit import FLAGGED, bias_of
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.methods.lengths.matching import length_weights
from lengthwise.methods.tokens import Ints, Mask

MOST_ROWS, _MOST_LOGITS = 200_000, 2**23
_STEPS_A_DOUBLING = 16  # in which the sizes of texts are counted


@dataclass(frozen=True)
class Sample:
    """A row's *place* is its number among these. The arrays go by place."""

    rows: Rows
    share: float  # of the training rows
    keys: Ints
    parts: Ints
    folds: Ints
    weights: Floats
    truths: Targets
    is_learnt: Mask  # by a stage that cross-validates: every row but those of a validation file
    judged: Mask  # the rows that such a stage is judged on
    is_known: Mask  # whether the models that a row is held out from have seen its labels

    @classmethod
    def of(cls, labelled: LabelledRows, task: Task) -> Self:
        share = min(MOST_ROWS, _MOST_LOGITS / len(task.labels)) / labelled.rows["training"]
        rows = labelled.held.map_batches(partial(_members, share))
        table = pa.concat_tables(rows.map_batches(_without_texts).tables())
        parts, folds, truths = (
            table["part"].to_numpy(),
            table["fold"].to_numpy(),
            task.targets(table["label"]),
        )
        is_learnt = np.isin(parts, labelled.learnt_parts)
        # Generated rows repeat what their generator read, in whatever fold that lies.
        is_held_apart = labelled.has_validation_file or (labelled.generated and (parts == VALIDATION).any())
        judged = parts == VALIDATION if is_held_apart else ~table[ADDED].to_numpy()
        flags = task.flags(truths)
        folds_of_class = sum(flags[is_learnt & (folds == fold)].any(axis=0) for fold in np.unique(folds))
        is_known = ~is_learnt | ~(flags & (folds_of_class < 2)).any(axis=1)
        if not (judged & is_known).any():
            judged = parts == VALIDATION
        keys, weights = table["key"].to_numpy(), stored_weights(table)
        if labelled.rebalanced and not (
            labelled.has_weights or labelled.has_validation_file or task.is_multi_label
        ):
            weights = weights * _weights_against_length(task, truths, table["size"].to_numpy())
        return cls(rows, share, keys, parts, folds, weights, truths, is_learnt, judged, is_known)

    def __len__(self) -> int:
        return len(self.keys)

    def contains(self, table: pa.Table) -> Mask:
        """Mark the members among other labelled rows, which need only their `key` and `part`."""
        return _is_member(self.share, table)

    def at_most(self, rows: int, among: Mask) -> Mask:
        """Keep a random choice of so many of these rows."""
        kept = np.zeros(len(self), bool)
        kept[np.flatnonzero(among)[np.argsort(self.keys[among], kind="stable")[:rows]]] = True
        return kept

    def select(self, wanted: Mask, engine: Engine) -> Rows:
        """Give the wanted rows with their texts, in order, each with its `place`."""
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
    sides = [table[name] for name in ("text", "pair") if name in table.column_names]
    sizes = sum(pc.binary_length(side).fill_null(0).to_numpy() for side in sides)
    return table.select(["key", "part", "fold", "weight", "label", ADDED]).append_column("size", [sizes])


def _weights_against_length(task: Task, truths: Targets, sizes: Ints) -> Floats:
    """Rows were rebalanced because length won't tell the classes apart in use. A remedy may leave some bias.

    Under these weights there is none, so a stage that leans on length gains nothing by it on held-out rows.
    """
    steps = (_STEPS_A_DOUBLING * np.log2(1 + sizes)).astype(np.int64)
    labels = np.array(task.labels.names, object)[truths].tolist()
    histogram = Histogram.of(Counter(zip(labels, steps.tolist(), strict=True)))
    if bias_of(histogram)["verdict"] not in FLAGGED:
        return np.ones(len(sizes), np.float32)
    cells = histogram.class_numbers(labels), histogram.lengths.searchsorted(steps)
    return length_weights(histogram)[cells].astype(np.float32)


def _selected(wanted: Callable[[], Mask], table: pa.Table) -> pa.Table:
    table = table.filter(wanted()[table[arrow.ROW_NUMBER].to_numpy()])
    return table.rename_columns({arrow.ROW_NUMBER: "place"})
