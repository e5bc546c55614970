"""One call of a job: its guard, its inputs and its engine."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.columns import (
    Columns,
    UnclearColumn,
    find_column,
    find_label,
    listed,
    origin_column,
    require,
)
from lengthwise.core.commands import COMMANDS
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import write_whole
from lengthwise.core.options import Running
from lengthwise.core.progress import Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import usage_of
from lengthwise.corpus.arrow_types import MIXED, holds_text
from lengthwise.corpus.edits import Edits
from lengthwise.corpus.label_columns import ANSWER, FoundLabels, cell_counts, spelled_alike
from lengthwise.corpus.memory import one_split, open_table
from lengthwise.corpus.naming import Named
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import MOST_CHUNK_ROWS, BadRow, Spread
from lengthwise.corpus.writer import bad_rows_files, bad_rows_text
from lengthwise.engines.base import Engine, Rows, is_ray_dataset
from lengthwise.engines.choice import choose_engine, start_engine
from lengthwise.jobs.common.guard import Guard

USUAL_SPLITS = {"validation": "validation", "test": "test", "fit_on": "train", "train": "train"}

SPREAD_BYTES = 2**26  # less text is surveyed here within a second


@dataclass(frozen=True)
class Input:
    """Files or a table in memory, which are a corpus, or else a Ray dataset."""

    given: Any
    schema: pa.Schema
    content: Corpus | Rows
    engine: Callable[[], Engine]

    @property
    def corpus(self) -> Corpus | None:
        return self.content if isinstance(self.content, Corpus) else None

    @property
    def count(self) -> int | None:
        return self.corpus.rows if self.corpus else None

    def rows(self) -> Rows:
        return self.engine().read(self.content) if isinstance(self.content, Corpus) else self.content

    def completed(self, named: Named, progress: Progress, with_label: bool = False) -> Named:
        return named.completed(self.corpus, progress, with_label) if self.corpus else named

    def has_plain_labels(self, column: str) -> bool:
        """Say whether the schema alone says that each cell is a row's label."""
        kind = self.schema.field(column).type
        return not (pa.types.is_nested(kind) or kind == MIXED or ANSWER in self.schema.names)

    def labels(self, column: str, separator: str | None) -> FoundLabels:
        return FoundLabels.of(self.schema, column, self._cell_counts, separator)

    def with_labels(self, found: FoundLabels) -> "Input":
        if found.changes_nothing:
            return self
        schema = Edits(labels=(found.column,)).schema(self.schema)
        if isinstance(self.content, Corpus):
            return replace(self, schema=schema, content=self.content.with_labels(found.column))
        return replace(self, schema=schema, content=self.content.map_batches(found.column.applied))

    def _cell_counts(self, column: str, accepted_only: bool) -> Iterable[tuple[Any, int]]:
        if isinstance(self.content, Corpus):
            return self.content.cell_counts(column, accepted_only)
        select = methodcaller("select", [column, ANSWER] if accepted_only else [column])
        return cell_counts(self.content.map_batches(select).tables(), column, accepted_only)


@dataclass(frozen=True)
class LabelledInput:
    input: Input
    columns: Columns
    group: str | None = None  # columns, which only the training rows have
    weights: str | None = None
    linear_weights: str | None = None  # which only the linear model learns with

    @property
    def label_type(self) -> pa.DataType:
        return self.input.schema.field(self.columns.label).type

    @property
    def origin(self) -> str | None:
        """Name the `source_row` of rebalanced rows."""
        return origin_column(self.input.schema.names)


class Run:
    """Open every input before asking for the engine, which is chosen by their size."""

    def __init__(self, options: Any, progress: Progress, lazy: bool) -> None:
        self.options, self.progress, self.lazy = options, progress, lazy
        self.guard = Guard(options)
        self.resources = Running.of(**options.given(Running))
        self.uses_gpus = True  # a job without a model says otherwise
        self.cost = 1.0  # as `choose_engine` takes it; a cheaper job says so before it opens its inputs
        self.named = Named(
            *(getattr(options, f"{name}_column", None) for name in ("text", "pair", "label", "prediction"))
        )
        self.label_separator: str | None = getattr(options, "label_separator", None)
        self._corpora: list[Corpus] = []
        self._bad_rows: list[BadRow] = []
        self._bad_rows_file: Path | None = None
        self._first_with_bad_rows: Path | None = None

    @cached_property
    def engine_name(self) -> str:
        return self._choice(self.uses_gpus)

    def _choice(self, uses_gpus: bool, unread_bytes: int = 0) -> str:
        fields = type(self.options).offered().items()
        inputs = [getattr(self.options, name) for name, field in fields if usage_of(field).reads == "data"]
        has_dataset = any(map(is_ray_dataset, inputs))
        return choose_engine(self.resources, self._corpora, has_dataset, uses_gpus, unread_bytes, self.cost)

    def _surveyors(self, text_bytes: int) -> Spread | None:
        """A job that is bound for Ray anyway starts it now."""
        if text_bytes < SPREAD_BYTES or not isinstance(self.options, Running):
            return None
        if self._choice(False, text_bytes) == "ray":
            vars(self).setdefault("engine_name", "ray")
        return self.engine.spread if vars(self).get("engine_name") == "ray" else None

    @cached_property
    def engine(self) -> Engine:
        return start_engine(self.engine_name, self.resources, self.progress)

    def facts(self) -> dict[str, Any]:
        """Give what every result says of its run. One text or a filled sheet needs no engine."""
        engine = (
            {"engine": vars(self).get("engine_name", "local")} if isinstance(self.options, Running) else {}
        )
        skipped = {"skipped_rows": len(self._bad_rows), "bad_rows_file": str(self._bad_rows_file)}
        return engine | (skipped if self._bad_rows else {})

    def open(self, option: str = "data", split: str | None = None, most_rows: int = MOST_CHUNK_ROWS) -> Input:
        """Open the input that an option names. `split` is the usual one of IN."""
        opened = self._open(option, split, most_rows)
        if self.lazy and opened.corpus:  # its labels are spelled one way, since anything may follow it
            with suppress(UnclearColumn):
                label = str(find_label(opened.schema.names, Columns(""), self.named.label).label)
                if opened.has_plain_labels(label):
                    (opened,) = self.respelled([(opened, label)], several_labels=True)
        return opened

    def labelled(
        self, *options: str, split: str | None = None, several_labels: bool = False
    ) -> list[LabelledInput | None]:
        """IN, and any other inputs that options name. Their columns are checked at once.

        A label column is scalar if each labelled row has exactly one label. Otherwise it holds lists, which
        are refused without `several_labels`. An empty list says that no label applies, and null that the row
        is unlabelled.
        """
        opened, columns = {}, {}
        for option in options:
            if (given := getattr(self.options, option)) is None:
                continue
            opened[option] = source = self._with_listed_predictions(
                self._open(option, split, MOST_CHUNK_ROWS)
            )
            try:
                columns[option] = source.completed(self.named, self.progress, True).labelled_in(source.schema)
            except UsageError as error:
                raise UsageError(f"{given if isinstance(given, str) else option}: {error}") from None
        labels = [(source, str(columns[option].label)) for option, source in opened.items()]
        alike = self.respelled(labels, several_labels)
        found = dict(zip(opened, map(LabelledInput, alike, columns.values()), strict=True))
        if data := found.get("data"):
            group, weights = (self._named_column(data.input, name) for name in ("group", "weight"))
            found["data"] = replace(data, group=group, weights=weights)
        return [found.get(option) for option in options]

    def one_labelled(self, split: str | None = None, several_labels: bool = False) -> LabelledInput:
        (found,) = self.labelled("data", split=split, several_labels=several_labels)
        assert found is not None
        return found

    def respelled(self, labelled: Sequence[tuple[Input, str]], several_labels: bool = False) -> list[Input]:
        """Give the inputs, with labels as `labelled` gives them, each spelled one way in all of them.

        A Ray dataset of plain labels is left as it is, since a look at them would compute all of it.
        """
        inputs = [source for source, _ in labelled]
        found = {
            at: source.labels(column, self.label_separator)
            for at, (source, column) in enumerate(labelled)
            if source.corpus or self.label_separator or not source.has_plain_labels(column)
        }
        for at, labels in zip(found, spelled_alike(list(found.values()), self.progress), strict=True):
            if labels.column.has_several and not several_labels:
                raise self._one_label_only(labels)
            inputs[at] = inputs[at].with_labels(labels)
        return inputs

    def _one_label_only(self, labels: FoundLabels) -> UsageError:
        names = (name for name, command in COMMANDS.items() if isinstance(self.options, command))
        command = next(names, "This command").replace("compare_", "compare ").replace("_", "-")
        lists = labels.without_one_label()
        return UsageError(
            f"{command} takes one label a row, but {sum(rows for _, rows in lists):,} rows of column "
            f"{labels.column.name!r} have several labels or none. One has {listed(lists[0][0], 6)}. Give "
            "each row one label, or name another column with --label-column."
        )

    def _with_listed_predictions(self, source: Input) -> Input:
        """A CSV file or a sheet holds each list of predictions as text."""
        column = self.named.prediction and find_column(source.schema.names, self.named.prediction)
        if not (column and source.corpus and holds_text(source.schema.field(column).type)):
            return source
        found = source.labels(column, self.label_separator)
        return source.with_labels(found.typed({}, as_lists=True)) if found.has_lists else source

    def _named_column(self, source: Input, role: str) -> str | None:
        given = getattr(self.options, f"{role}_column", None)
        return require(source.schema.names, given, f"--{role}-column") if given else None

    def input_of(self, given: Any, corpus: Corpus) -> Input:
        return Input(given, corpus.schema, corpus, lambda: self.engine)

    def _open(self, option: str, split: str | None, most_rows: int) -> Input:
        given, limit = getattr(self.options, option), self.options.limit if option == "data" else None
        if is_ray_dataset(given):
            rows = self.engine.rows_of(given if limit is None else given.limit(limit))  # type: ignore[attr-defined]
            return Input(given, rows.schema(), rows, lambda: self.engine)
        splits = (
            {"usual_split": split}
            if option == "data"
            else {"usual_split": USUAL_SPLITS[option], "split": None}
        )
        settings = ReadSettings.of(**self.options.given(ReadSettings) | splits)
        if isinstance(given, str):
            corpus = Corpus.open(given, limit, settings, self.progress, most_rows, self._surveyors)
            self.guard.protect(corpus.paths)  # a folder's files may be links to anywhere
        else:
            given = one_split(given, settings)
            corpus = open_table(given, limit, settings, self.progress, most_rows)
        name = given if isinstance(given, str) else "the table"
        if corpus.bad_rows:
            self._set_aside(corpus, name)
        if not (corpus.schema.names or self.lazy):
            raise UsageError(f"{name} is empty.")
        self._corpora.append(corpus)
        return self.input_of(given, corpus)

    def _set_aside(self, corpus: Corpus, name: str) -> None:
        """An earlier file of bad rows is used again if none of its rows is lost, as when a run is resumed."""
        self._bad_rows += corpus.bad_rows
        self._first_with_bad_rows = self._first_with_bad_rows or corpus.path
        text = bad_rows_text(self._bad_rows)
        for file in bad_rows_files(getattr(self.options, "output", None), self._first_with_bad_rows):
            self.guard.add_output(file)
            earlier = file.read_bytes().replace(b"\r\n", b"\n") if file.exists() else b""
            if getattr(self.options, "overwrite", False) or text.encode().startswith(earlier):
                write_whole(file, text)
                break
            if earlier.startswith(text.encode()):  # the rest are those of an input that is opened later
                break
        else:
            raise UsageError(f"{file} exists already. Choose another output, or replace it with --overwrite.")
        self._bad_rows_file = file
        self.progress.warn(f"Skipped {len(corpus.bad_rows):,} bad rows of {name}. They are in {file}.")
