"""Gathering the training, validation and test rows, and checking their labels before any training."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa
import ray.data

from lengthwise.actors.encoding import Encode
from lengthwise.actors.labelled_rows import (
    PART_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    ToRows,
    row_columns,
    take_census,
)
from lengthwise.core.columns import Columns, listed, origin_column
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import MOST_CLASSES, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.corpus.naming import Named
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.shortening import scoring_steps
from lengthwise.pipelines.stages import Step, arrow_schema, map_tasks, plain_errors, tables


@dataclass(frozen=True)
class Source:
    dataset: ray.data.Dataset
    columns: Columns
    integer_labels: bool
    origin: str | None  # the `source_row` of rebalanced rows

    @classmethod
    def of(cls, dataset: ray.data.Dataset, named: Named, schema: pa.Schema | None = None) -> Self:
        schema = arrow_schema(dataset) if schema is None else schema
        columns = named.labelled_in(schema)
        return cls(
            dataset,
            columns,
            pa.types.is_integer(schema.field(columns.label).type),
            origin_column(schema.names),
        )


def sources_of(named: Named, *datasets: ray.data.Dataset | None) -> list[Source | None]:
    return [None if dataset is None else Source.of(dataset, named) for dataset in datasets]


@dataclass(frozen=True)
class LabelledRows:
    dataset: ray.data.Dataset  # held in Ray's object store, which spills to disk
    sides: int
    integer_labels: bool
    counts: list[Counter[str]]  # by part
    tallies: list[Tally]
    rebalanced: bool
    fingerprint: str

    @classmethod
    def gather(
        cls,
        sources: Sequence[Source | None],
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
        progress.step("Reading the rows")
        shares = {} if VALIDATION in given else {TRAIN: validation_share}
        parts = [
            map_tasks(source.dataset, ToRows(source.columns, p, shares.get(p, 0), source.origin, tokenizer))
            for p, source in given.items()
        ]
        with plain_errors():
            dataset = (parts[0].union(*parts[1:]) if parts[1:] else parts[0]).materialize()

        counts: list[Counter[str]] = [Counter(), Counter(), Counter()]
        tallies, digests = [Tally(), Tally(), Tally()], [0, 0, 0]
        for table in tables(dataset.map_batches(take_census, batch_size=None, batch_format="pyarrow")):
            for entry in table.to_pylist():
                counts[entry["part"]][entry["label"]] += entry["rows"]
                tallies[entry["part"]][entry["label"], entry["length"]] += entry["rows"]
                digests[entry["part"]] ^= entry["digest"]
            progress.advance(sum(table["rows"].to_pylist()))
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
            dataset,
            len(first.columns.sides),
            first.integer_labels,
            counts,
            tallies,
            first.origin is not None,
            f"{stable_hash(digests):016x}",
        )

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
