"""Gathering the training, validation and test rows, and checking their labels before any training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
    only_part,
    row_columns,
    take_census,
)
from lengthwise.core.columns import Columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import MOST_CLASSES, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.engines.base import Rows
from lengthwise.jobs.run import LabelledInput
from lengthwise.jobs.shorten import scoring_steps
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer


@dataclass(frozen=True)
class LabelledRows:
    held: Rows
    sides: int
    label_type: pa.DataType
    counts: list[Counter[str]]  # by part
    tallies: list[Tally]
    rebalanced: bool
    fingerprint: str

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
            own.input.rows().apply(ToRows(own.columns, part, shares.get(part, 0), own.origin, tokenizer))
            for part, own in given.items()
        ]
        sizes = [own.input.count for own in given.values()]
        progress.step("Reading the rows", None if None in sizes else sum(filter(None, sizes)))
        held = parts[0].then(parts[1:]).held(progress)

        counts: list[Counter[str]] = [Counter(), Counter(), Counter()]
        tallies, digests = [Tally(), Tally(), Tally()], [0, 0, 0]
        for entry in held.each(take_census).tallies(SILENT):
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
        return cls(
            held,
            len(first.columns.sides),
            first.label_type,
            counts,
            tallies,
            first.origin is not None,
            f"{stable_hash(digests):016x}",
        )

    def part(self, part: int) -> Rows:
        return self.held.each(partial(only_part, part))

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


def encoding_steps(encoder: Encoder, columns: Columns, recipe: Recipe | None) -> list[Step]:
    encode = Step(partial(Encode, encoder, columns, recipe))
    return [encode] if recipe is None else [*scoring_steps(recipe, columns), encode]
