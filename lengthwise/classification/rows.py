"""Gathering the training, validation and test rows, split and counted."""

from collections import Counter
from collections.abc import Mapping, Sequence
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
    TEST,
    TRAIN,
    VALIDATION,
    is_sampled,
    only_part,
    row_columns,
    with_lengths,
)
from lengthwise.classification.census import Census, check_labels, joined_labels
from lengthwise.classification.labels import Labels
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.split import (
    ALSO_IN_TRAINING,
    KEPT,
    WITHOUT_TEXT,
    Relations,
    Split,
    ToRows,
    source_column,
)
from lengthwise.classification.task import MultiLabel, SingleLabel, Task
from lengthwise.core.columns import Columns, edit_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import are_uneven, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.training_settings import ObjectiveSettings
from lengthwise.core.upgrades import NEW_SPLIT_MARK
from lengthwise.engines.base import Engine, Rows
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.tokenizer import Tokenizer

MOST_VALIDATION_ROWS = 20_000  # that are held out unless the user gives a share

_MEASURED_ROWS, _MEASURED_ROWS_A_CLASS = 2000, 200  # whose lengths stand for those of all rows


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


@dataclass(frozen=True)
class Holdout:
    """How many rows of the training file become validation rows, if there is no file of those."""

    share: float = 0
    most_rows: int | None = None
    old_split: bool = False  # whether an earlier release began the job, whose split then stays


@dataclass(frozen=True)
class LabelledRows:
    held: Rows
    sides: int
    census: Census
    label_type: pa.DataType  # of the first input's column
    has_validation_file: bool = False
    rebalanced: bool = False
    has_weights: bool = False
    fingerprint: str = ""
    is_scored: bool = False  # whether the rows have been through their shortener's scoring steps

    @classmethod
    def gather(
        cls,
        sources: Sequence[Source | None],
        holdout: Holdout,
        engine: Engine,
        progress: Progress,
        several_labels: bool = False,
    ) -> Self:
        """The sources go by part. With `several_labels`, single labels are taken as lists of one."""
        given = {part: source for part, source in enumerate(sources) if source is not None}
        first = next(iter(given.values()))
        if any(len(source.columns.sides) != len(first.columns.sides) for source in given.values()):
            raise UsageError("Some files hold pairs of texts and others single texts. Name the columns.")
        types = [source.input.schema.field(source.columns.label).type for source in given.values()]
        several_labels = several_labels or any(map(arrow.is_list, types))
        label_type = pa.list_(types[0]) if several_labels and not arrow.is_list(types[0]) else types[0]
        parts = [
            source.input.rows().apply(
                ToRows(
                    source.columns,
                    part,
                    label_type,
                    several_labels,
                    source.group,
                    source.weights,
                    holdout.old_split,
                    first.linear_weights,
                )
            )
            for part, source in given.items()
        ]
        sizes = [source.input.count for source in given.values()]
        progress.step("Reading the rows", None if None in sizes else sum(sizes))
        unsplit = parts[0].concat(parts[1:]).materialize(progress)

        names = first.input.schema.names
        is_linked = first.group is not None or source_column(names) is not None
        share = 0 if VALIDATION in given else holdout.share
        if holdout.most_rows and sizes[0] and not holdout.old_split:
            share = min(share, holdout.most_rows / sizes[0])
        needs_relations = TRAIN in given and (is_linked or len(given) > 1) and not holdout.old_split
        tables = list(unsplit.map_batches(_for_relations).tables()) if needs_relations else []
        relations = engine.shared(Relations.of(pa.concat_tables(tables))) if tables else None
        marked, census = _split(unsplit, Split(share, relations, old_split=holdout.old_split), is_linked)
        _report(census, given, share, progress)

        mean_weight = census.weights[None] / max(census.rows[TRAIN, KEPT], 1) if first.weights else 1
        digests = [*census.key_digests]
        digests[TRAIN] ^= census.weight_digest if first.weights else 0
        return cls(
            held=marked.map_batches(partial(_kept_rows, mean_weight)),
            sides=len(first.columns.sides),
            census=census,
            label_type=label_type,
            has_validation_file=VALIDATION in given,
            rebalanced=len(edit_columns(names)) > 1 if +census.added else source_column(names) is not None,
            has_weights=first.weights is not None,
            fingerprint=("" if holdout.old_split else NEW_SPLIT_MARK) + f"{stable_hash(digests):016x}",
        )

    def with_rows(self, held: Rows) -> Self:
        """Count other rows of the same shape, such as a sample of these or a remedy's."""
        return replace(self, held=held, census=replace(Census.take(held), spellings=self.census.spellings))

    @property
    def counts(self) -> list[Counter[str]]:
        """By part, the rows of each label."""
        return [self.census.labels_of(part) for part in range(len(PART_NAMES))]

    @property
    def rows(self) -> dict[str, int]:
        return {name: self.census.rows[part, KEPT] for part, name in enumerate(PART_NAMES)}

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    @property
    def learnt_parts(self) -> list[int]:
        """The parts that a stage learns from if it cross-validates. A validation file is only for judging."""
        return [TRAIN] if self.has_validation_file else [TRAIN, VALIDATION]

    @property
    def generated(self) -> Counter[str]:
        """The training rows of each label that were generated or copied."""
        return +self.census.added

    @property
    def labels(self) -> list[str]:
        return sorted_labels(self.census.labels_of(TRAIN))

    @property
    def columns(self) -> Columns:
        return row_columns(self.sides)

    @property
    def is_multi_label(self) -> bool:
        return arrow.is_list(self.label_type)

    @property
    def task(self) -> Task:
        """Each label has the value that most of its rows were given."""
        values = {name: value for (name, value), _ in reversed(self.census.spellings.most_common())}
        value_type = getattr(self.label_type, "value_type", self.label_type)
        if value_type == pa.json_() or not set(self.labels) <= set(values):
            labels = Labels.named(self.labels)
        else:
            plain_type = pa.int64() if pa.types.is_integer(value_type) else value_type
            plain_type = pa.string() if plain_type == pa.large_string() else plain_type
            labels = Labels(self.labels, pa.array([values[name] for name in self.labels], plain_type))
        return MultiLabel(labels) if self.is_multi_label else SingleLabel(labels)

    def objective(self, given: ObjectiveSettings) -> TrainingObjective:
        counts = self.counts[TRAIN]
        class_rows = [self.census.weights[name] for name in self.labels]
        real_shares = [1 - self.census.added[name] / counts[name] for name in self.labels]
        real_rows = np.multiply(class_rows, real_shares).tolist()
        # With several labels a row, the threshold does for rare labels what weights would.
        is_uneven = are_uneven(real_rows) and not self.is_multi_label
        weighted = given.class_weight == "balanced" or (given.class_weight == "auto" and is_uneven)
        metric = given.metric or self.task.usual_metric(weighted)
        return TrainingObjective(tuple(class_rows), tuple(real_rows), weighted, metric)

    def left_out(self, part: int) -> dict[str, int]:
        """Count the rows of a part that no figure includes."""
        return {
            "rows_also_in_training": self.census.rows[part, ALSO_IN_TRAINING],
            "rows_without_text": self.census.rows[part, WITHOUT_TEXT],
        }

    def part(self, part: int) -> Rows:
        return self.held.map_batches(partial(only_part, part))

    def histogram(self, part: int, tokenizer: Tokenizer, is_exact: bool = False) -> Histogram:
        """Measure the lengths of all rows of a part, or else of a sample that has rows of every class."""
        share = 1 if is_exact else _MEASURED_ROWS / self.rows[PART_NAMES[part]]
        shares = {name: _MEASURED_ROWS_A_CLASS / rows for name, rows in self.counts[part].items()}
        sample = self.held.map_batches(partial(_sampled, part, share, shares))
        tally = Tally()
        for entry in sample.apply(partial(_count_lengths, tokenizer, self.columns)).tallies(SILENT):
            tally[entry["label"], entry["length"]] += entry["rows"]
        return Histogram.of(tally)

    def check_labels(self) -> None:
        check_labels(self.counts)

    def check_trainable(self) -> None:
        if len(self.labels) < 2:
            raise UsageError(
                f"Every training row has the label {listed(self.labels)}, and a classifier needs two "
                "classes. Check --label-column, and --limit if the file is sorted by label."
            )
        self.check_labels()


def _split(unsplit: Rows, split: Split, is_linked: bool) -> tuple[Rows, Census]:
    """Mend what chance does to small classes.

    One whose only rows would be held out keeps them for training. One that would have under half its share of
    validation rows gets that share, unless its rows hang together with others.
    """
    census, share = Census.take(marked := unsplit.map_batches(split)), split.validation_share
    if not share or split.old_split:
        return marked, census
    training, validation = census.labels_of(TRAIN), census.labels_of(VALIDATION)
    lost = set(validation) - set(training) - {None}
    wanted = {name: round(share * rows) for name, rows in (training + validation).items() if name is not None}
    short = {
        name for name in wanted if 2 * validation[name] < wanted[name] < training[name] and not is_linked
    }
    if not (lost or short):
        return marked, census
    found = pa.concat_tables(marked.map_batches(partial(_families_with, sorted(lost | short))).tables())
    names, families = found["label"].to_numpy(), found["family"].to_numpy()
    must_train = np.unique(families[np.isin(names, list(lost))]).tolist()
    # The families of least hash are those that are held out anyway. A class keeps one at least.
    least = (np.unique(families[names == name])[:-1][: wanted[name]].tolist() for name in short)
    must_validate = sorted(set().union(*least) - set(must_train))
    marked = unsplit.map_batches(replace(split, must_train=must_train, must_validate=must_validate))
    return marked, Census.take(marked)


def _report(census: Census, sources: Mapping[int, Source], share: float, progress: Progress) -> None:
    """Refuse rows without a label, and say which rows are left out."""
    for part, source in sources.items():
        parts = [part, VALIDATION] if part == TRAIN and VALIDATION not in sources else [part]
        name, total = PART_NAMES[part], sum(rows for (at, _), rows in census.rows.items() if at in parts)
        blank = sum(census.rows[at, WITHOUT_TEXT] for at in parts)
        if total == blank:
            raise UsageError(f"There are no {name} rows" + (" with a text." if blank else "."))
        if unlabelled := sum(census.labels[at, None] for at in parts):
            raise UsageError(
                f"{unlabelled:,} of the {total:,} {name} rows have no label in {source.columns.label!r}. "
                "Label or remove them."
            )
        if blank:
            progress.warn(f"{blank:,} of the {total:,} {name} rows have no text, and are left out.")
        if repeated := census.rows[part, ALSO_IN_TRAINING]:
            progress.warn(
                f"{repeated:,} of the {total:,} {name} rows are training rows too. They would flatter the "
                "model, so they are left out of its figures."
            )
    if share and TRAIN in sources and not census.rows[VALIDATION, KEPT]:
        progress.warn(
            "No validation rows are left: there are too few rows, or too few groups of them, to hold any "
            "out. Give --validation FILE, or a larger --validation-share."
        )
    if weightless := sorted_labels(name for name in census.labels_of(TRAIN) if not census.weights[name]):
        raise UsageError(
            f"The training rows of {listed(weightless)} all weigh 0 in {sources[TRAIN].weights!r}."
        )
    if joined := joined_labels(census.labels_of(TRAIN).keys()):
        progress.warn(
            f"Labels such as {listed(joined[:2])} look like several for one row. Each combination counts as "
            "a class of its own, unless you give --label-separator."
        )


def _for_relations(table: pa.Table) -> pa.Table:
    return table.select(["text_hash", "links", "part", ADDED]).filter(pc.equal(table["fate"], KEPT))


def _families_with(names: list[str], table: pa.Table) -> pa.Table:
    """Give the label and the family of each row of the training file that has one of these labels."""
    table = table.select(["label", "family"]).filter(table["part"].to_numpy() != TEST)
    if arrow.is_list((labels := table["label"]).type):
        table = pa.table(
            {"label": pc.list_flatten(labels), "family": table["family"].take(pc.list_parent_indices(labels))}
        )
    return table.filter(pc.is_in(table["label"], pa.array(names)))


def _kept_rows(mean_weight: float, table: pa.Table) -> pa.Table:
    if pc.any(left_out := pc.not_equal(table["fate"], KEPT)).as_py():
        table = table.filter(pc.invert(left_out))
    weights = pc.divide(table["weight"], float(mean_weight))
    return table.drop_columns(["given", "fate", "family", "weight"]).append_column("weight", weights)


def _sampled(part: int, share: float, label_shares: Mapping[str, float], table: pa.Table) -> pa.Table:
    """Keep a share of a part's rows, or a label's own share where that is larger."""
    shares: Any = share
    if label_shares:
        places = pc.index_in(table["label"], pa.array(label_shares.keys(), pa.string())).fill_null(0)
        shares = np.maximum(share, np.array(list(label_shares.values()))[places.to_numpy()])
    return table.filter(is_sampled(shares, table) & (table["part"].to_numpy() == part))


def _count_lengths(tokenizer: Tokenizer, columns: Columns, table: pa.Table) -> pa.Table:
    return arrow.tallied(with_lengths(tokenizer, columns, table).select(["label", "length"]))
