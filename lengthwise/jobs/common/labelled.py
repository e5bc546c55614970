"""Gathering the training, validation and test rows, and checking their labels before any training."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.encoding import Encode
from lengthwise.actors.labelled_rows import (
    PART_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    ToRows,
    count_added,
    divide_weights,
    only_part,
    row_columns,
    sum_weights,
    take_census,
)
from lengthwise.core.columns import Columns, edit_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import MOST_CLASSES, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.training_settings import ObjectiveSettings
from lengthwise.engines.base import Rows
from lengthwise.jobs.common.run import LabelledInput
from lengthwise.jobs.shorten import scoring_steps
from lengthwise.methods.classifying.calibration import TrainingObjective
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer

_LIST, _FRACTION = (
    re.compile(r"""\[('[^']*'|"[^"]*"|\d+)(, ?('[^']*'|"[^"]*"|\d+))+\]"""),
    re.compile(r"-?\d*[.,]\d+(e-?\d+)?"),
)
_MOST_GRADES = 20  # half stars, say, are classes


@dataclass(frozen=True)
class LabelledRows:
    held: Rows
    sides: int
    label_type: pa.DataType
    counts: list[Counter[str]]  # by part
    tallies: list[Tally]
    rebalanced: bool
    fingerprint: str
    class_weights: Counter[str] | None = None  # what each label's training rows weigh, if they have weights
    generated: Counter[str] = field(default_factory=Counter)  # of the training rows, by label

    @classmethod
    def gather(
        cls,
        sources: Sequence[LabelledInput | None],
        validation_share: float,
        progress: Progress,
        tokenizer: Tokenizer | None = None,
    ) -> Self:
        """`sources` are by part. Without validation rows, a share of the training rows becomes them.

        Lengths are measured if there is a tokenizer.
        """
        given = {part: source for part, source in enumerate(sources) if source is not None}
        first = next(iter(given.values()))
        if any(len(source.columns.sides) != len(first.columns.sides) for source in given.values()):
            raise UsageError("Some files hold pairs of texts and others single texts. Name the columns.")
        shares = {} if VALIDATION in given else {TRAIN: validation_share}
        parts = [
            own.input.rows().apply(
                ToRows(
                    own.columns, part, shares.get(part, 0), own.group or own.origin, tokenizer, own.weights
                )
            )
            for part, own in given.items()
        ]
        sizes = [own.input.count for own in given.values()]
        progress.step("Reading the rows", None if None in sizes else sum(filter(None, sizes)))
        held = parts[0].concat(parts[1:]).materialize(progress)

        counts: list[Counter[str]] = [Counter(), Counter(), Counter()]
        tallies, digests = [Tally(), Tally(), Tally()], [0, 0, 0]
        for entry in held.map_batches(take_census).tallies(SILENT):
            counts[entry["part"]][entry["label"]] += entry["rows"]
            tallies[entry["part"]][entry["label"], entry["length"]] += entry["rows"]
            digests[entry["part"]] ^= entry["digest"]
        for part, source in given.items():
            own = counts[part] + (counts[VALIDATION] if part in shares else Counter())
            if not own:
                raise UsageError(f"There are no {PART_NAMES[part]} rows.")
            if unlabelled := sum(rows for label, rows in own.items() if label is None):
                raise UsageError(
                    f"{unlabelled:,} of the {own.total():,} {PART_NAMES[part]} rows have no label in "
                    f"{source.columns.label!r}. Label or remove them."
                )
        if joined := _several_labels(counts[TRAIN].keys() - {None}):
            progress.warn(
                f"Labels such as {listed(joined[:2])} look like several for one row, which isn't supported. "
                "Each combination counts as a class of its own."
            )
        weights = None
        if first.weights is not None:
            weights = Counter[str]()
            for entry in (
                entry for table in held.map_batches(sum_weights).tables() for entry in table.to_pylist()
            ):
                weights[entry["label"]] += entry["weight_sum"]
                digests[TRAIN] ^= entry["digest"]
            if weightless := sorted_labels(counts[TRAIN].keys() - (+weights).keys()):
                raise UsageError(
                    f"The training rows of {listed(weightless)} all weigh 0 in {first.weights!r}."
                )
            held = held.map_batches(partial(divide_weights, weights.total() / max(counts[TRAIN].total(), 1)))
        generated = Counter[str]()
        for entry in held.map_batches(count_added).tallies(SILENT) if first.origin else ():
            generated[entry["label"]] += entry["rows"]
        return cls(
            held,
            len(first.columns.sides),
            first.label_type,
            counts,
            tallies,
            len(edit_columns(first.input.schema.names)) > 1 if generated else first.origin is not None,
            f"{stable_hash(digests):016x}",
            weights,
            generated,
        )

    def goal(self, given: ObjectiveSettings) -> TrainingObjective:
        sizes = self.class_weights or self.counts[TRAIN]
        added = [self.generated[label] / self.counts[TRAIN][label] for label in self.labels]
        return TrainingObjective.of(
            [sizes[label] for label in self.labels], given.class_weight, given.metric, added
        )

    def tokens(self, part: int, tokenizer: Tokenizer) -> int:
        """Of the whole texts, with the special ones. The rows must have been measured by this tokenizer."""
        special = tokenizer.template(self.sides).size
        return sum((length + special) * rows for (_, length), rows in self.tallies[part].items())

    def part(self, part: int) -> Rows:
        return self.held.map_batches(partial(only_part, part))

    def histogram(self, part: int) -> Histogram:
        return Histogram.of(self.tallies[part])

    @property
    def labels(self) -> list[str]:
        return sorted_labels(self.counts[TRAIN])

    @property
    def columns(self) -> Columns:
        return row_columns(self.sides)

    @property
    def rows(self) -> dict[str, int]:
        return {name: counts.total() for name, counts in zip(PART_NAMES, self.counts, strict=True)}

    @property
    def total(self) -> int:
        return sum(self.rows.values())

    def check_trainable(self) -> None:
        labels = set(self.counts[TRAIN])
        if len(labels | set(self.counts[VALIDATION])) < 2:
            raise UsageError(
                f"Every training row has the label {listed(labels | set(self.counts[VALIDATION]))}, and a "
                "classifier needs two classes. "
                "Check --label-column, and --limit if the file is sorted by label."
            )
        self.check_labels()

    def check_labels(self) -> None:
        labels = set(self.counts[TRAIN])
        if lists := sorted(filter(_LIST.fullmatch, labels)):
            raise UsageError(
                f"Some rows have several labels, such as {lists[0]}, which isn't supported. Give each row "
                "one label, or train a yes-or-no classifier for each."
            )
        if len(fractions := sorted(filter(_FRACTION.fullmatch, labels))) > _MOST_GRADES:
            raise UsageError(
                f"The labels are {len(labels):,} different numbers, such as {fractions[0]}. A continuous "
                "target isn't supported: group the values into classes, or check --label-column."
            )
        if len(labels) > min(MOST_CLASSES, max(20, self.counts[TRAIN].total() // 2)):
            raise UsageError(
                f"The training rows have {len(labels):,} different labels. Check --label-column."
            )
        cures = {
            VALIDATION: "Add training rows for them, or hold none out with --validation-share 0.",
            TEST: "Add training rows for them, or remove those test rows.",
        }
        for part, cure in cures.items():
            if unseen := sorted_labels(set(self.counts[part]) - labels):
                raise UsageError(
                    f"The {PART_NAMES[part]} rows have the labels {listed(unseen)}, which no training "
                    f"row has (those have {listed(self.labels)}). {cure}"
                )


def _several_labels(labels: Set[str]) -> list[str]:
    """Those that are other labels with a separator between them."""
    parts = {label: set(map(str.strip, re.split("[,;|]", label))) for label in labels}
    return sorted(
        label
        for label, own in parts.items()
        if len(own) > 1 and own <= labels and not _FRACTION.fullmatch(label)
    )


def encoding_steps(
    encoder: Encoder,
    columns: Columns,
    recipe: ShortenerSpec | None,
    for_long: str | None = None,
    explain: bool = False,
) -> list[Step]:
    encode = Step(partial(Encode, encoder, columns, recipe, for_long, explain))
    return [encode] if recipe is None else [*scoring_steps(recipe, columns), encode]
