"""An input of a job, whether it is files, a table in memory or a Ray dataset."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, Self

import pyarrow as pa

from lengthwise.core.columns import Columns, origin_column
from lengthwise.core.progress import Progress
from lengthwise.corpus.arrow_types import MIXED
from lengthwise.corpus.column_names import NamedColumns
from lengthwise.corpus.edits import Edit, edited_schema
from lengthwise.corpus.label_columns import cell_counts
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.tools import PLAIN, Export
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.engines.base import Engine, Rows


@dataclass(frozen=True)
class Input:
    """Files or a table in memory, which are a corpus, or else a Ray dataset."""

    given: Any
    schema: pa.Schema
    content: Corpus | Rows
    engine: Callable[[], Engine]
    export: Export = field(default=PLAIN, kw_only=True)

    @property
    def corpus(self) -> Corpus | None:
        return self.content if isinstance(self.content, Corpus) else None

    @property
    def count(self) -> int | None:
        return self.corpus.rows if self.corpus else None

    @property
    def format(self) -> str:
        return self.corpus.format if self.corpus else "ray"

    def rows(self) -> Rows:
        return self.engine().read(self.content) if isinstance(self.content, Corpus) else self.content

    def completed(self, named: NamedColumns, progress: Progress, with_label: bool = False) -> NamedColumns:
        if self.corpus:
            return named.completed(self.corpus, progress, with_label)
        return named.with_answers(self.export) if with_label else named

    def has_plain_labels(self, column: str) -> bool:
        """Return whether the schema alone shows that each cell holds one label."""
        kind = self.schema.field(column).type
        return not (pa.types.is_nested(kind) or kind == MIXED or self.export.tool)

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if isinstance(self.content, Corpus):
            return self.content.tables(columns)
        return self.content.map_batches(methodcaller("select", list(columns))).tables()

    def cell_counts(self, column: str) -> Iterable[tuple[Any, int]]:
        return self.corpus.cell_counts(column) if self.corpus else cell_counts(self.tables([column]), column)

    def edited(self, edit: Edit) -> Self:
        rows = self.content
        content = rows.edited(edit) if isinstance(rows, Corpus) else rows.map_batches(edit.applied)
        return replace(self, schema=edited_schema(self.schema, edit), content=content)


@dataclass(frozen=True)
class LabelledInput:
    input: Input
    columns: Columns
    group: str | None = None  # this and the next two name columns that only the training rows have
    weights: str | None = None
    linear_weights: str | None = None  # which only the linear model learns with
    training_columns: TrainingColumns | None = None  # what a model that is trained on these rows remembers
    not_random: str | None = (
        None  # a column that marks the rows that were chosen, and may not be evaluated on
    )
    has_numbers: bool = False  # whether the labels are numbers to predict

    @property
    def label_type(self) -> pa.DataType:
        return self.input.schema.field(self.columns.label).type

    @property
    def origin(self) -> str | None:
        """Return the name of the `source_row` column of rebalanced or augmented rows, if there is one."""
        return origin_column(self.input.schema.names)
