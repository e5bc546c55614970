"""Gathering the training, validation and test rows, split and counted."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import (
    ADDED,
    PART_NAMES,
    SPLIT_GROUP,
    TEST,
    TRAIN,
    VALIDATION,
    only_part,
    row_columns,
)
from lengthwise.classification.label_checks import check_labels, check_rows
from lengthwise.classification.label_stats import LabelStats
from lengthwise.classification.labels import Labels
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.regression.task import Regression
from lengthwise.classification.settings import ObjectiveSettings
from lengthwise.classification.task import MultiLabel, SingleLabel, Task
from lengthwise.core.arrays import Ints
from lengthwise.core.columns import Columns, edit_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import are_uneven, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import NO_MARK
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.engines.base import Engine, Rows
from lengthwise.jobs.split import (
    ALSO_IN_TRAINING,
    KEPT,
    UNLABELLED,
    WITHOUT_TEXT,
    Holdout,
    RowLinks,
    Split,
    ToLabelledRows,
    source_column,
    without_mixed_templates,
)


class Source(Protocol):
    """One labelled input. `input` has its `schema`, its `count` if that is known, and its `rows()`."""

    @property
    def input(self) -> Any: ...
    @property
    def columns(self) -> Columns: ...
    @property
    def group(self) -> str | None: ...
    @property
    def weights(self) -> str | None: ...
    @property
    def linear_weights(self) -> str | None: ...

    @property
    def not_random(self) -> str | None: ...
    @property
    def has_numbers(self) -> bool: ...
    @property
    def training_columns(self) -> TrainingColumns | None: ...


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a job after the split, with their label counts."""

    held: Rows
    texts_per_row: int
    label_stats: LabelStats
    label_type: pa.DataType  # of the first input's column
    label_column: str = "label"
    has_validation_file: bool = False
    rebalanced: bool = False
    has_weights: bool = False
    fingerprint: str = ""
    has_numbers: bool = False  # whether the labels are numbers to predict
    are_classes: bool = False  # whether the user has said that they are classes, whatever they look like
    is_scored: bool = False  # whether the rows have been through their shortener's scoring steps
    # Returns extra weights for the rows used in tuning, from their labels and sizes in bytes.
    sample_weights: Callable[[Sequence[str], Ints], np.ndarray] | None = None

    @classmethod
    def gather(
        cls,
        sources: Sequence[Source | None],
        holdout: Holdout,
        engine: Engine,
        progress: Progress,
        multi_label: bool | None = None,
        skips_unlabelled: bool = False,
    ) -> Self:
        """Read, split, count and check the rows. `sources` is indexed by part: training, validation, test.

        If `multi_label` is None, the type of the first source's label column decides it.
        """
        given = {part: source for part, source in enumerate(sources) if source is not None}
        first = next(iter(given.values()))
        if any(
            len(source.columns.text_inputs) != len(first.columns.text_inputs) for source in given.values()
        ):
            raise UsageError("Some files hold pairs of texts and others single texts. Name the columns.")
        label_type = first.input.schema.field(first.columns.label).type
        if multi_label is None:
            multi_label = arrow.is_list(label_type)
        elif multi_label != arrow.is_list(label_type):
            label_type = pa.list_(label_type) if multi_label else label_type.value_type
        parts = [
            source.input.rows().apply(
                ToLabelledRows(
                    source.columns,
                    part,
                    label_type,
                    multi_label,
                    first.group,
                    source.weights,
                    holdout.split_version,
                    first.linear_weights,
                    source.not_random,
                    source.has_numbers,
                    skips_unlabelled,
                )
            )
            for part, source in given.items()
        ]
        sizes = [source.input.count for source in given.values()]
        progress.step("Reading the rows", None if None in sizes else sum(sizes))
        unsplit = parts[0].concat(parts[1:]).materialize(progress)

        unsplit = without_mixed_templates(unsplit)
        names = first.input.schema.names
        is_linked = first.group is not None or source_column(names) is not None
        share = 0 if VALIDATION in given else holdout.share
        if holdout.max_rows and sizes[0] and not holdout.old_split:
            skipped = _unlabelled_training_rows(unsplit) if share * sizes[0] > holdout.max_rows else 0
            share = min(share, holdout.max_rows / max(sizes[0] - skipped, 1))
        needs_relations = TRAIN in given and (is_linked or len(given) > 1) and not holdout.old_split
        tables = list(unsplit.map_batches(_for_relations).tables()) if needs_relations else []
        relations = engine.shared(RowLinks.of(pa.concat_tables(tables))) if tables else None
        split = Split(share, relations, split_version=holdout.split_version)
        marked, label_stats = _split(unsplit, split, is_linked, has_validation_file=VALIDATION in given)
        label_columns = {part: str(source.columns.label) for part, source in given.items()}
        separator = first.training_columns and first.training_columns.label_separator
        check_rows(label_stats, label_columns, progress, separator != NO_MARK, multi_label)
        if share and TRAIN in given and not label_stats.rows[VALIDATION, KEPT]:
            progress.warn(
                "No validation rows are left: there are too few rows, or too few groups of them, to hold any "
                "out. Give --validation FILE, or a larger --validation-share."
            )
        if weightless := sorted_labels(
            name for name in label_stats.labels_of(TRAIN) if not label_stats.weights[name]
        ):
            raise UsageError(f"The training rows of {listed(weightless)} all weigh 0 in {first.weights!r}.")

        mean_weight = (
            label_stats.weights[None] / max(label_stats.rows[TRAIN, KEPT], 1) if first.weights else 1
        )
        digests = [*label_stats.key_digests]
        digests[TRAIN] ^= label_stats.weight_digest if first.weights else 0
        return cls(
            held=marked.map_batches(partial(_kept_rows, mean_weight)),
            texts_per_row=len(first.columns.text_inputs),
            label_stats=label_stats,
            label_type=label_type,
            label_column=str(first.columns.label),
            has_validation_file=VALIDATION in given,
            rebalanced=len(edit_columns(names)) > 1
            if +label_stats.added
            else source_column(names) is not None,
            has_weights=first.weights is not None,
            has_numbers=first.has_numbers,
            fingerprint=("" if holdout.old_split else f"{holdout.split_version}-")
            + f"{stable_hash(digests):016x}",
        )

    def with_rows(self, held: Rows) -> Self:
        """Return a copy that holds and counts other rows, such as a sample of these or a remedy's output."""
        return replace(
            self, held=held, label_stats=replace(LabelStats.take(held), spellings=self.label_stats.spellings)
        )

    @property
    def counts(self) -> list[Counter[str]]:
        """The number of rows of each label, for each part."""
        return [self.label_stats.labels_of(part) for part in range(len(PART_NAMES))]

    @property
    def rows(self) -> dict[str, int]:
        return {name: self.label_stats.rows[part, KEPT] for part, name in enumerate(PART_NAMES)}

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    @property
    def training_parts(self) -> list[int]:
        """The parts that a cross-validating stage trains on. A validation file is only for evaluation."""
        return [TRAIN] if self.has_validation_file else [TRAIN, VALIDATION]

    @property
    def labels_in_one_fold(self) -> Counter[str]:
        """The row count of each label that occurs in only one fold, and so can't be cross-validated."""
        return self.label_stats.labels_in_one_fold(self.training_parts)

    @property
    def generated(self) -> Counter[str]:
        """The training rows of each label that were generated or copied."""
        return +self.label_stats.added

    @property
    def labels(self) -> list[str]:
        return sorted_labels(self.label_stats.labels_of(TRAIN))

    @property
    def columns(self) -> Columns:
        return row_columns(self.texts_per_row)

    @property
    def is_multi_label(self) -> bool:
        return arrow.is_list(self.label_type)

    @property
    def task(self) -> Task:
        """The task of these rows. Each label's value is its commonest spelling."""
        if self.has_numbers:
            mean, spread = self.label_stats.mean_and_spread()
            return Regression(offset=mean, scale=spread, mean=mean)
        values = {name: value for (name, value), _ in reversed(self.label_stats.spellings.most_common())}
        value_type = getattr(self.label_type, "value_type", self.label_type)
        if value_type == pa.json_() or not set(self.labels) <= set(values):
            labels = Labels.named(self.labels)
        else:
            plain_type = pa.int64() if pa.types.is_integer(value_type) else value_type
            plain_type = pa.string() if plain_type == pa.large_string() else plain_type
            labels = Labels(self.labels, pa.array([values[name] for name in self.labels], plain_type))
        return MultiLabel(labels) if self.is_multi_label else SingleLabel(labels)

    @property
    def test_task(self) -> Task:
        """The task, with a further class for each label that only test rows have."""
        unknown = sorted_labels(self.label_stats.labels_of(TEST).keys() - set(self.labels))
        return replace(self.task, labels=Labels.named([*self.labels, *unknown]))

    def objective(self, given: ObjectiveSettings) -> TrainingObjective:
        counts = self.counts[TRAIN]
        class_rows = [self.label_stats.weights[name] for name in self.labels]
        real_shares = [1 - self.label_stats.added[name] / counts[name] for name in self.labels]
        real_rows = np.multiply(class_rows, real_shares).tolist()
        # For multi-label rows the tuned threshold helps rare labels, so class weights aren't needed.
        is_uneven = are_uneven(real_rows) and not self.is_multi_label
        weighted = given.class_weight == "balanced" or (given.class_weight == "auto" and is_uneven)
        metric = given.metric or self.task.default_metric(weighted)
        return TrainingObjective(tuple(class_rows), tuple(real_rows), weighted, metric)

    def left_out(self, part: int) -> dict[str, int]:
        """Count the rows of a part that no figure includes."""
        return {
            "rows_also_in_training": self.label_stats.rows[part, ALSO_IN_TRAINING],
            "rows_without_text": self.label_stats.rows[part, WITHOUT_TEXT],
        }

    @property
    def unlabelled(self) -> int:
        return sum(self.label_stats.rows[part, UNLABELLED] for part in range(len(PART_NAMES)))

    def part(self, part: int) -> Rows:
        return self.held.map_batches(partial(only_part, part))

    def check_labels(self) -> None:
        check_labels(self.counts, self.label_column, self.are_classes)

    def check_trainable(self) -> None:
        if self.has_numbers:
            mean, spread = self.label_stats.mean_and_spread()
            if spread <= 1e-12 * abs(mean):
                raise UsageError(f"Every training row has the value {mean:g}. Check --label-column.")
            return
        if len(self.labels) < 2:
            raise UsageError(
                f"Every training row has the label {listed(self.labels)}, and a classifier needs two "
                "classes. Check --label-column, and --limit if the file is sorted by label."
            )
        self.check_labels()


def _split(
    unsplit: Rows, split: Split, is_linked: bool, has_validation_file: bool
) -> tuple[Rows, LabelStats]:
    """Split the rows by their hashes, and then correct what chance has done to small classes.

    A class whose only rows would be held out keeps them for training. One that would have under half its
    share of validation rows gets that share, unless its rows are linked to others. One whose groups all fell
    into one fold has a group moved to the next.
    """
    label_stats, share = LabelStats.take(marked := unsplit.map_batches(split)), split.validation_share
    if split.split_version == 1:
        return marked, label_stats
    parts = [TRAIN] if has_validation_file else [TRAIN, VALIDATION]
    training, validation = label_stats.labels_of(TRAIN), label_stats.labels_of(VALIDATION)
    only_held_out = set(validation) - set(training) - {None} if share else set()
    wanted = {name: round(share * rows) for name, rows in (training + validation).items() if name is not None}
    under_validated = {
        name for name in wanted if 2 * validation[name] < wanted[name] < training[name] and not is_linked
    }
    in_one_fold = label_stats.labels_in_one_fold(parts) if split.split_version > 2 else {}
    single_fold = {name for name, rows in in_one_fold.items() if rows > 1}
    if not (only_held_out or under_validated or single_fold):
        return marked, label_stats
    find = partial(_groups_with, sorted(only_held_out | under_validated | single_fold), parts)
    by_label = pa.concat_tables(marked.map_batches(find).tables()).group_by("label")
    groups = {
        entry["label"]: sorted(entry[f"{SPLIT_GROUP}_distinct"])
        for entry in by_label.aggregate([(SPLIT_GROUP, "distinct")]).to_pylist()
    }
    must_train = {group for name in only_held_out for group in groups[name]}
    # The split holds out the lowest hashes, so take those. Each class keeps at least one group to train on.
    must_validate = {
        group for name in under_validated for group in groups[name][:-1][: wanted[name]]
    } - must_train
    next_fold = {groups[name][0] for name in single_fold if len(groups[name]) > 1}
    corrected = replace(
        split, must_train=sorted(must_train), must_validate=sorted(must_validate), next_fold=sorted(next_fold)
    )
    marked = unsplit.map_batches(corrected)
    return marked, LabelStats.take(marked)


def _unlabelled_training_rows(rows: Rows) -> int:
    tallies = rows.map_batches(_by_part_and_reason).tallies(SILENT)
    return sum(
        entry["rows"] for entry in tallies if (entry["part"], entry["drop_reason"]) == (TRAIN, UNLABELLED)
    )


def _by_part_and_reason(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.select(["part", "drop_reason"]))


def _for_relations(table: pa.Table) -> pa.Table:
    return table.select(["text_hash", "template_hash", "links", "part", ADDED]).filter(
        pc.equal(table["drop_reason"], KEPT)
    )


def _groups_with(names: list[str], parts: list[int], table: pa.Table) -> pa.Table:
    """Return the label and the split group of each row of these parts that has one of these labels."""
    table = table.select(["label", SPLIT_GROUP]).filter(np.isin(table["part"].to_numpy(), parts))
    if pa.types.is_floating(table["label"].type):  # all numbers count as one class
        table = table.set_column(0, "label", pc.if_else(table["label"].is_valid(), names[0], None))
    if arrow.is_list((labels := table["label"]).type):
        groups = table[SPLIT_GROUP].take(pc.list_parent_indices(labels))
        table = pa.table({"label": pc.list_flatten(labels), SPLIT_GROUP: groups})
    return table.filter(pc.is_in(table["label"], pa.array(names)))


def _kept_rows(mean_weight: float, table: pa.Table) -> pa.Table:
    if pc.any(left_out := pc.not_equal(table["drop_reason"], KEPT)).as_py():
        table = table.filter(pc.invert(left_out))
    weights = pc.divide(table["weight"], float(mean_weight))
    return table.drop_columns(["given", "drop_reason", "weight"]).append_column("weight", weights)
