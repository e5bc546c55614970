"""One call of a job: its guard, its inputs and its engine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.core.columns import Columns, UnclearColumn, find_label, origin_column, require
from lengthwise.core.errors import UsageError
from lengthwise.core.options import Running
from lengthwise.core.progress import Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import usage_of
from lengthwise.corpus.memory import one_split, open_table
from lengthwise.corpus.naming import Named, respelled
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import MOST_CHUNK_ROWS, BadRow, Spread
from lengthwise.corpus.writer import bad_rows_file, write_bad_rows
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


@dataclass(frozen=True)
class LabelledInput:
    input: Input
    columns: Columns
    group: str | None = None  # columns, which only the training rows have
    weights: str | None = None

    @property
    def label_type(self) -> pa.DataType:
        return self.input.schema.field(self.columns.label).type

    @property
    def origin(self) -> str | None:
        """The `source_row` of rebalanced rows."""
        return origin_column(self.input.schema.names)


class Run:
    """Open every input before asking for the engine, which is chosen by their size."""

    def __init__(self, options: Any, progress: Progress, lazy: bool) -> None:
        self.options, self.progress, self.lazy = options, progress, lazy
        self.guard = Guard(options)
        self.resources = Running.of(**options.given(Running))
        self.uses_gpus = True  # a job without a model says otherwise
        self.named = Named(
            *(getattr(options, f"{name}_column", None) for name in ("text", "pair", "label", "prediction"))
        )
        self._corpora: list[Corpus] = []
        self._bad_rows: list[BadRow] = []
        self._bad_rows_file: Path | None = None

    @cached_property
    def engine_name(self) -> str:
        return self._choice(self.uses_gpus)

    def _choice(self, uses_gpus: bool, unread_bytes: int = 0) -> str:
        fields = type(self.options).offered().items()
        inputs = [getattr(self.options, name) for name, field in fields if usage_of(field).reads == "data"]
        return choose_engine(
            self.resources, self._corpora, any(map(is_ray_dataset, inputs)), uses_gpus, unread_bytes
        )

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
        """What every result says of its run. One text or a filled sheet needs no engine."""
        engine = (
            {"engine": vars(self).get("engine_name", "local")} if isinstance(self.options, Running) else {}
        )
        skipped = {"skipped_rows": len(self._bad_rows), "bad_rows_file": str(self._bad_rows_file)}
        return engine | (skipped if self._bad_rows else {})

    def open(self, option: str = "data", split: str | None = None, most_rows: int = MOST_CHUNK_ROWS) -> Input:
        """The input that an option names. `split` is the usual one of IN."""
        opened = self._open(option, split, most_rows)
        if self.lazy:  # a dataset has its labels spelled one way, since anything may follow it
            with suppress(UnclearColumn):
                label = find_label(opened.schema.names, Columns(""), self.named.label).label
                (opened,) = self.respelled([(opened, str(label))])
        return opened

    def labelled(self, *options: str, split: str | None = None) -> list[LabelledInput | None]:
        """IN, and any other inputs that options name. Their columns are checked at once."""
        opened, columns = {}, {}
        for option in options:
            if (given := getattr(self.options, option)) is None:
                continue
            opened[option] = own = self._open(option, split, MOST_CHUNK_ROWS)
            try:
                columns[option] = own.completed(self.named, self.progress, True).labelled_in(own.schema)
            except UsageError as error:
                raise UsageError(f"{given if isinstance(given, str) else option}: {error}") from None
        alike = self.respelled([(own, str(columns[option].label)) for option, own in opened.items()])
        found = dict(zip(opened, map(LabelledInput, alike, columns.values()), strict=True))
        if data := found.get("data"):
            group, weights = (
                given and require(data.input.schema.names, given, f"--{name}-column")
                for name in ("group", "weight")
                for given in [getattr(self.options, f"{name}_column", None)]
            )
            found["data"] = replace(data, group=group or None, weights=weights or None)
        return [found.get(option) for option in options]

    def one_labelled(self, split: str | None = None) -> LabelledInput:
        (found,) = self.labelled("data", split=split)
        assert found is not None
        return found

    def respelled(self, labelled: Sequence[tuple[Input, str]]) -> list[Input]:
        """Each label is then spelled one way in all of them. A Ray dataset is left as it is."""
        alike = iter(respelled([(own.corpus, label) for own, label in labelled if own.corpus], self.progress))
        return [replace(own, content=next(alike)) if own.corpus else own for own, _ in labelled]

    def input_of(self, given: Any, corpus: Corpus) -> Input:
        return Input(given, corpus.schema, corpus, lambda: self.engine)

    def _open(self, option: str, split: str | None, most_rows: int) -> Input:
        given, limit = getattr(self.options, option), self.options.limit if option == "data" else None
        if is_ray_dataset(given):
            rows = self.engine.rows_of(given if limit is None else given.limit(limit))  # type: ignore[attr-defined]
            return Input(given, rows.schema(), rows, lambda: self.engine)
        own = (
            {"usual_split": split}
            if option == "data"
            else {"usual_split": USUAL_SPLITS[option], "split": None}
        )
        settings = ReadSettings.of(**self.options.given(ReadSettings) | own)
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
        self._bad_rows += corpus.bad_rows
        file = self._bad_rows_file or bad_rows_file(getattr(self.options, "output", None), corpus.path)
        self.guard.add_output(file)
        write_bad_rows(file, self._bad_rows)
        self._bad_rows_file = file
        self.progress.warn(f"Skipped {len(corpus.bad_rows):,} bad rows of {name}. They are in {file}.")
