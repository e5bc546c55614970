"""Which rows train, which validate, and which fold each falls into.

Rows that could leak each other's label form a *split group*: the copies of a text, texts that differ only in
their numbers, the rows with one value in the user's group column, and the rows that were made from one
source. A hash of its split group decides a row's part and its fold.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import ADDED, LINEAR_WEIGHT, SPLIT_GROUP, TEST, TRAIN, VALIDATION
from lengthwise.core import upgrades
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import GENERATED, Columns, edit_columns, origin_column
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import SILENT
from lengthwise.core.upgrades import SPLIT_VERSION
from lengthwise.engines.base import Rows
from lengthwise.jobs.templates import template_hashes
from lengthwise.linear.folds import hash_folds
from lengthwise.linear.hashing import is_blank, text_hashes

KEPT, WITHOUT_TEXT, ALSO_IN_TRAINING, NOT_REAL, UNLABELLED = range(5)  # a row's `drop_reason`

_LARGE_TEMPLATE_ROWS = 20
_MIXED_SHARE = 2 / 3  # a template has no one label if its commonest has this share of its rows or less

MAX_VALIDATION_ROWS = 20_000  # that are held out unless the user gives a share


@dataclass(frozen=True)
class ToLabelledRows:
    """Converts one input's rows to the columns of `actors.labelled_rows`, except their fold and final part.

    It also adds what the split needs: each row's `text_hash`, `template_hash` and `links`, and its label
    as it was `given`.
    """

    columns: Columns
    part: int
    given_type: pa.DataType  # of the first input's labels
    multi_label: bool
    group: str | None = None
    weights: str | None = None
    split_version: int = upgrades.SPLIT_VERSION
    linear_weights: str | None = None  # a column of the training rows
    not_random: str | None = None  # a column of truth values; such rows are only learnt from, like added ones
    has_numbers: bool = False  # then `label` holds floats
    skips_unlabelled: bool = False

    def __call__(self, table: pa.Table) -> pa.Table:
        text_inputs = [table[name].cast(pa.large_string()) for name in self.columns.text_inputs]
        given = self._as_list(table[self.columns.label].combine_chunks())
        labels = given if self.has_numbers else arrow.label_names(given)
        if arrow.is_list(labels.type) and not self.multi_label:
            labels = _as_one_name(labels)
        if self.split_version == 1:
            hashes, keys, blank = *self._old_hashes(table), np.zeros(len(table), bool)
            templates = hashes
        else:
            texts, pairs = (
                arrow.utf8_texts(text_inputs[0]),
                arrow.utf8_texts(text_inputs[1]) if text_inputs[1:] else None,
            )
            hashes, blank = text_hashes(texts, pairs), is_blank(texts) & is_blank(pairs or texts)
            templates = template_hashes(texts, pairs, hashes) if self.split_version > 2 else hashes
            # Salted by the row's index, or else the copies of a text would all be trained on in one stretch.
            salt = splitmix(np.arange(len(table)) + np.bitwise_xor.reduce(hashes))
            keys = splitmix(hashes ^ salt ^ splitmix(np.diff(texts.bounds)) ^ _label_hashes(labels))
        edits = [arrow.label_names(table[name]) for name in edit_columns(table.column_names)]
        generated = [pc.equal(edit, GENERATED).fill_null(False).to_numpy(False) for edit in edits]
        if self.not_random:
            generated.append(table[self.not_random].to_numpy())
        is_skipped = self.skips_unlabelled & labels.is_null().to_numpy(False)
        columns = dict(zip(("text", "pair"), text_inputs, strict=False)) | {
            "label": labels,
            "given": given if given.type == self.given_type else pa.nulls(len(table), self.given_type),
            "part": np.full(len(table), self.part, np.int8),
            "drop_reason": np.select([blank, is_skipped], [WITHOUT_TEXT, UNLABELLED], KEPT).astype(np.int8),
            "key": keys,
            "text_hash": hashes,
            "template_hash": templates,
            "links": arrow.rows_of(self._links(table)),
            "weight": _weights(table, self.weights),
            ADDED: np.any([np.zeros(len(table), bool), *generated], axis=0),
        }
        if self.linear_weights is not None:
            columns[LINEAR_WEIGHT] = _weights(table, self.linear_weights if self.part == TRAIN else None)
        if arrow.ROW_NUMBER in table.column_names:
            columns[arrow.ROW_NUMBER] = table[arrow.ROW_NUMBER]
        return pa.table(columns)

    def _as_list(self, labels: pa.Array) -> pa.Array:
        """Wrap single labels in lists for a multi-label task, since one of several files may have only single
        labels.
        """
        if not self.multi_label or arrow.is_list(labels.type):
            return labels
        return pa.ListArray.from_arrays(
            np.arange(len(labels) + 1, dtype=np.int32), labels, mask=labels.is_null()
        )

    def _links(self, table: pa.Table) -> Ints:
        """Return a hash of each row's source and of its group, or 0 where it has none."""
        links = np.zeros((len(table), 2), np.int64)
        for index, name in enumerate((source_column(table.column_names), self.group)):
            if name in table.column_names:
                links[:, index] = _label_hashes(arrow.label_names(table[name]))
        return links

    def _old_hashes(self, table: pa.Table) -> tuple[Ints, Ints]:
        names = filter(None, (origin_column(table.column_names), self.group))
        links = [arrow.read_labels(table, name) for name in names]
        labels = arrow.read_labels(table, str(self.columns.label))
        split_groups, keys = upgrades.old_row_hashes(*arrow.read_texts(table, self.columns), labels, links)
        return np.array(split_groups, np.int64), np.array(keys, np.int64)


def without_mixed_templates(rows: Rows) -> Rows:
    """Stop treating a template as one split group if it is large and has no dominant label.

    Such a template leaks no label, and its numbers may be what decides the label. If it were held out whole,
    no validation row would show how the final model does on it. `rows` come from `ToLabelledRows`.
    """
    if not (tables := list(rows.map_batches(_templates_and_labels).tables())):
        return rows
    by_label = arrow.tallied(pa.concat_tables(tables))
    counts = by_label.group_by("template").aggregate([("rows", "max"), ("rows", "sum")])
    commonest, total = counts["rows_max"].to_numpy(), counts["rows_sum"].to_numpy()
    is_mixed = (total >= _LARGE_TEMPLATE_ROWS) & (commonest <= _MIXED_SHARE * total)
    if not is_mixed.any():
        return rows
    return rows.map_batches(partial(_unlinked, np.sort(counts["template"].to_numpy()[is_mixed])))


def _template_keys(table: pa.Table) -> Ints:
    """Return a key for each row's template that differs between files, so that test rows can't affect the
    split.
    """
    return table["template_hash"].to_numpy() ^ table["part"].to_numpy()


def _templates_and_labels(table: pa.Table) -> pa.Table:
    found = pa.table(
        {"template": _template_keys(table), "label": _label_hashes(table["label"].combine_chunks())}
    )
    has_numbers = pc.not_equal(table["template_hash"], table["text_hash"])
    return found.filter(pc.and_(has_numbers, pc.not_equal(table["drop_reason"], UNLABELLED)))


def _unlinked(templates: Ints, table: pa.Table) -> pa.Table:
    is_mixed = _is_among(_template_keys(table), templates)
    hashes = pc.if_else(is_mixed, table["text_hash"], table["template_hash"])
    return table.set_column(table.column_names.index("template_hash"), "template_hash", hashes)


def split_groups(rows: Rows, columns: Columns) -> Ints:
    """Return the split group of each row that has a text, for a labelled input that is only evaluated."""
    hashed = rows.map_batches(ToLabelledRows(columns, TEST, pa.null(), multi_label=False))
    hashed = hashed.map_batches(_hashes_of_texts).materialize(SILENT)
    tables = without_mixed_templates(hashed).tables()
    return np.concatenate([np.zeros(0, np.int64), *(table["template_hash"].to_numpy() for table in tables)])


def _hashes_of_texts(table: pa.Table) -> pa.Table:
    return table.select(["text_hash", "template_hash", "part", "label", "drop_reason"]).filter(
        pc.equal(table["drop_reason"], KEPT)
    )


def _as_one_name(lists: pa.Array) -> pa.Array:
    """Join each list of labels into one name.

    A single-label model can't predict several labels or none, so such a row gets a class that the model
    lacks.
    """
    return pc.if_else(pc.equal(pc.list_value_length(lists), 0), "(no label)", pc.binary_join(lists, " + "))


def _weights(table: pa.Table, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(table))
    with suppress(pa.ArrowException):
        weights = table[column].cast(pa.float64()).to_numpy()
        if (np.isfinite(weights) & (weights >= 0)).all():
            return weights
    raise UsageError(f"Every row needs a number of 0 or more in {column!r} (--weight-column).")


def source_column(names: Sequence[str]) -> str | None:
    """Find where `rebalance` or `augment` named each row's source. Another column may end like theirs."""
    ours = [name.removesuffix("edit") + "source_row" for name in edit_columns(names)]
    return next((name for name in names if name in ours or name == "source_row"), None)


def splitmix(values: Ints) -> Ints:
    """Hash each number to 63 bits, by SplitMix64's last steps."""
    hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ hashes >> 30) * 0xBF58476D1CE4E5B9
    hashes = (hashes ^ hashes >> 27) * 0x94D049BB133111EB
    return ((hashes ^ hashes >> 31) >> 1).astype(np.int64)


def _label_hashes(names: pa.Array) -> Ints:
    """Hash each name, or each list of names. A missing one has 0."""
    if pa.types.is_floating(names.type):
        return splitmix(names.fill_null(0).to_numpy().view(np.int64))
    names = pc.binary_join(names, "\n") if arrow.is_list(names.type) else names
    encoded = names.dictionary_encode()
    hashes = pa.array(map(stable_hash, encoded.dictionary.to_pylist()), pa.int64())
    return hashes.take(encoded.indices).fill_null(0).to_numpy()


@dataclass(frozen=True)
class RowLinks:
    """What the split must know of rows that lie in other batches."""

    linked_texts: Ints  # template hashes, sorted
    split_groups: Ints  # for each of those, the hash that identifies its split group
    trained_on: Ints  # the hashes of the validation and test files' texts that the training file has too

    @classmethod
    def of(cls, table: pa.Table) -> "RowLinks":
        """Find the links, from every row's `text_hash`, `template_hash`, `links`, `part` and `added`."""
        hashes, training = table["text_hash"].to_numpy(), table["part"].to_numpy() == TRAIN
        others = hashes[~training]
        trained_on = np.unique(hashes[training & _is_among(hashes, np.unique(others))])
        links = arrow.matrix(table["links"])
        linked, templates = links.any(axis=1) & training, table["template_hash"].to_numpy()
        return cls(
            *_connected_groups(templates[linked], links[linked], table[ADDED].to_numpy()[linked]), trained_on
        )

    def split_group_of(self, hashes: Ints) -> Ints:
        linked = _is_among(hashes, self.linked_texts)
        split_groups = hashes.copy()
        split_groups[linked] = self.split_groups[self.linked_texts.searchsorted(hashes[linked])]
        return split_groups


def _connected_groups(hashes: Ints, links: Ints, added: Mask) -> tuple[Ints, Ints]:
    """Group the texts that share a source row or a group value, directly or through other texts.

    Return the sorted text hashes and the split group of each. A split group is identified by the smallest
    hash among its original texts, so generated rows fall on the same side of the split as their source.
    """
    if not len(hashes):
        return hashes, hashes
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    texts, text_of_row = np.unique(hashes, return_inverse=True)
    rows, kinds = links.nonzero()
    groups, group_of_link = np.unique(splitmix(links[rows, kinds] + kinds), return_inverse=True)
    edges = np.ones(len(rows), bool), (text_of_row[rows], len(texts) + group_of_link)
    count, components = connected_components(
        coo_array(edges, (len(texts) + len(groups),) * 2), directed=False
    )
    order = np.lexsort((hashes, added))
    met, first_rows = np.unique(components[text_of_row[order]], return_index=True)
    smallest_hash = np.zeros(count, np.int64)
    smallest_hash[met] = hashes[order[first_rows]]
    return texts, smallest_hash[components[: len(texts)]]


def _is_among(values: Ints, sorted_values: Ints) -> Mask:
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values


@dataclass(frozen=True)
class Split:
    """Gives the rows of `ToLabelledRows` their `split_group`, `part`, `fold` and `drop_reason`."""

    validation_share: float
    relations: Callable[[], RowLinks] | None = None
    must_train: Sequence[int] = ()  # split groups that hold a class's only rows
    must_validate: Sequence[int] = ()  # split groups of a class that would have too few validation rows
    next_fold: Sequence[int] = ()  # groups moved to the next fold, so that their class is in two folds
    split_version: int = upgrades.SPLIT_VERSION

    def __call__(self, table: pa.Table) -> pa.Table:
        split_groups, parts = table["template_hash"].to_numpy(), table["part"].to_numpy()
        drop_reasons = table["drop_reason"].to_numpy().copy()
        if self.relations is not None:
            relations = self.relations()
            repeated = (parts != TRAIN) & _is_among(table["text_hash"].to_numpy(), relations.trained_on)
            drop_reasons[repeated & (drop_reasons == KEPT)] = ALSO_IN_TRAINING
            split_groups = relations.split_group_of(split_groups)
        # A validation or test file may have the group column too. It affects only confidence intervals.
        groups = arrow.matrix(table["links"])[:, 1]
        split_groups = np.where((parts != TRAIN) & (groups != 0), groups, split_groups)
        hashes = split_groups
        if self.split_version > 1:
            split_groups = splitmix(split_groups)  # the least of several hashes is no longer uniform
        held_out = (split_groups / 2**63 < self.validation_share) & ~np.isin(split_groups, self.must_train)
        held_out |= np.isin(split_groups, self.must_validate)
        parts = np.where((parts == TRAIN) & held_out, VALIDATION, parts).astype(np.int8)
        # Models are evaluated on real rows only, and must not train on rows generated from those.
        drop_reasons[table[ADDED].to_numpy() & np.isin(parts, (VALIDATION, TEST))] = NOT_REAL
        columns = {
            SPLIT_GROUP: split_groups,
            "part": parts,
            "fold": hash_folds(hashes + np.isin(split_groups, self.next_fold)),
            "drop_reason": drop_reasons,
        }
        used_up = ["text_hash", "template_hash", "links", "part", "drop_reason"]
        return arrow.with_columns(table.drop_columns(used_up), columns)


@dataclass(frozen=True)
class Holdout:
    """How many rows of the training file become validation rows, if there is no file of those."""

    share: float = 0
    max_rows: int | None = None
    split_version: int = SPLIT_VERSION  # an earlier one, if an earlier release began the job

    @property
    def old_split(self) -> bool:
        return self.split_version == 1
