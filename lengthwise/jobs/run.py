"""One call of a job: its guard, its inputs and its engine."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthwise.core.columns import Columns, UnclearColumn, find_label, listed, require
from lengthwise.core.command_base import Command
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import write_whole
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.core.settings import usage_of
from lengthwise.corpus.column_names import NamedColumns
from lengthwise.corpus.derived_columns import with_label, with_nested, with_text
from lengthwise.corpus.label_columns import FoundLabels, KnownLabels
from lengthwise.corpus.memory import one_split, open_table
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import MAX_CHUNK_ROWS, BadRow, Spread
from lengthwise.corpus.tools import require_tool, with_plain_rows
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.corpus.writer import bad_rows_files, bad_rows_text
from lengthwise.engines.base import Engine, is_ray_dataset
from lengthwise.engines.choice import choose_engine, start_engine
from lengthwise.jobs.guard import Guard
from lengthwise.jobs.input_columns import (
    LabelReading,
    are_scores,
    labelled_columns,
    texts_for_model,
    with_numbers,
)
from lengthwise.jobs.inputs import Input, LabelledInput

__all__ = ["Input", "LabelledInput", "Run"]

DEFAULT_SPLITS = {"validation": "validation", "test": "test", "fit_on": "train", "train": "train"}

SPREAD_BYTES = 2**26  # less text than this is scanned in one process within a second


_ONLY_IN_DATA = ("prediction", "group", "weight", "keywords", "generated")  # columns that only IN needs


class Run:
    """The state of one call of a job: its options, inputs, file guard and engine.

    Open every input before using `engine`, since the engine is chosen by their size.
    """

    def __init__(self, options: Any, progress: Progress, lazy: bool) -> None:
        self.options, self.progress, self.lazy = options, progress, lazy
        self.guard = Guard(options)
        self.resources = EngineOptions.of(**options.given(EngineOptions))
        self.uses_gpus = True  # a job without a model says otherwise
        self.cost = 1.0  # as `choose_engine` takes it; a cheaper job says so before it opens its inputs
        self.named = NamedColumns(
            *(getattr(options, f"{name}_column", None) for name in ("text", "pair", "label", "prediction"))
        )
        self.label_reading = LabelReading(
            progress, getattr(options, "label_separator", None), getattr(options, "empty_labels", None)
        )
        self._opened: dict[tuple[str, str | None, int], Input] = {}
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

    def _parallel_scanner(self, text_bytes: int) -> Spread | None:
        """Return a parallel map for scanning a large input, or None to scan it in this process.

        If the job will run on Ray anyway, Ray is started now.
        """
        if text_bytes < SPREAD_BYTES or not isinstance(self.options, EngineOptions):
            return None
        if self._choice(False, text_bytes) == "ray":
            vars(self).setdefault("engine_name", "ray")
        return self.engine.spread if vars(self).get("engine_name") == "ray" else None

    @cached_property
    def engine(self) -> Engine:
        return start_engine(self.engine_name, self.resources, self.progress)

    def facts(self) -> dict[str, Any]:
        """Return the entries that every result has: the engine and any skipped rows.

        A job that started no engine, such as a prediction for one text, reports the local one.
        """
        engine = (
            {"engine": vars(self).get("engine_name", "local")}
            if isinstance(self.options, EngineOptions)
            else {}
        )
        skipped = {"skipped_rows": len(self._bad_rows), "bad_rows_file": str(self._bad_rows_file)}
        return engine | (skipped if self._bad_rows else {})

    def open(self, option: str = "data", split: str | None = None, max_rows: int = MAX_CHUNK_ROWS) -> Input:
        """Open the input that an option names. `split` is the dataset split that IN uses by default."""
        opened = self._open(option, split, max_rows)
        if self.lazy and opened.corpus:  # its labels are spelled one way, since anything may follow it
            with suppress(UnclearColumn):
                label = str(find_label(opened.schema.names, Columns(""), self.named.label).label)
                if opened.has_plain_labels(label):
                    reading = replace(self.label_reading, asks=False)
                    ((opened, _),) = reading.applied([(opened, label)])
        return opened

    def peek(self, split: str | None) -> Input:
        """Open IN ahead of the job. The input is cached, so the job doesn't scan it again."""
        return self._open("data", split, MAX_CHUNK_ROWS)

    def texts_for(self, record: Mapping[str, Any]) -> tuple[Input, Columns]:
        """Open IN, and find the texts that the model with this record is to read."""
        source, named = texts_for_model(
            self.open(), self.named, TrainingColumns.from_record(record), self.progress
        )
        return source, named.texts_in(source.schema)

    def labelled(
        self,
        *options: str,
        split: str | None = None,
        multi_label: bool = False,
        record: Mapping[str, Any] | None = None,
        known: KnownLabels | None = None,
        numbers: bool | None = False,
    ) -> list[LabelledInput | None]:
        """Open the labelled inputs that `options` name, and check their columns.

        An option that was not given yields None.

        A label column is scalar if each labelled row has exactly one label. Otherwise it holds lists, which
        are refused without `multi_label`. An empty list says that no label applies, and null that the row
        is unlabelled. `record` and `known` are the record and the labels of a model that is to be scored.

        With `numbers` the labels are floats to predict. None leaves that to the first input's labels.
        """
        trained, reading = TrainingColumns.from_record(record or {}), replace(self.label_reading, known=known)
        if trained is not None:
            reading = reading.as_trained(trained)
        is_learning = not getattr(self.options, "only_evaluates", False)
        opened, columns = {}, {}
        for option in options:
            if (given := getattr(self.options, option)) is None:
                continue
            source = self._open(option, split, MAX_CHUNK_ROWS)
            try:
                source, found = labelled_columns(source, self.named, trained, is_learning, self.progress)
            except UsageError as error:
                raise UsageError(f"{given if isinstance(given, str) else option}: {error}") from None
            opened[option], columns[option] = source, found
            if is_learning and trained is None:  # the other inputs are read like the first
                trained = TrainingColumns.of(source.schema.names, found, label_separator=reading.separator)
        labelled = [(source, str(columns[option].label)) for option, source in opened.items()]
        inputs = {}
        if numbers is None and (numbers := are_scores(*labelled[0])):
            self.progress.notice(
                f"{labelled[0][1]!r} has many different fractions, so this is regression (--task)."
            )
        if not hasattr(self.options, "task") and are_scores(*labelled[0]):
            raise UsageError(
                f"This command needs classes, and {labelled[0][1]!r} holds numbers with many different "
                "fractions. Group them into classes, or name another --label-column."
            )
        read: Sequence[tuple[Input, FoundLabels | None]]
        if numbers:
            read = [(with_numbers(source, label, self.named.prediction), None) for source, label in labelled]
        else:
            read = self._read(reading, labelled, multi_label)
        for option, (source, labels) in zip(opened, read, strict=True):
            if not numbers:
                source = reading.with_predictions(source, self.named.prediction, labels)
            inputs[option] = LabelledInput(source, columns[option], has_numbers=bool(numbers))
            if option == "data":
                group, weights = (self._named_column(source, name) for name in ("group", "weight"))
                if trained and labels:
                    trained = replace(trained, is_indicator=labels.column.is_indicator)
                inputs[option] = replace(
                    inputs[option], group=group, weights=weights, training_columns=trained
                )
        return [inputs.get(option) for option in options]

    def one_labelled(
        self, split: str | None = None, multi_label: bool = False, **model: Any
    ) -> LabelledInput:
        (found,) = self.labelled("data", split=split, multi_label=multi_label, **model)
        assert found is not None
        return found

    def respelled(self, labelled: Sequence[tuple[Input, str]], multi_label: bool = False) -> list[Input]:
        """Parse the inputs' labels as `labelled` does, with one spelling for each label across all inputs."""
        return [source for source, _ in self._read(self.label_reading, labelled, multi_label)]

    def _read(
        self, reading: LabelReading, labelled: Sequence[tuple[Input, str]], multi_label: bool
    ) -> list[tuple[Input, FoundLabels | None]]:
        found = reading.applied(labelled)
        for _, labels in found:
            if labels and labels.column.has_several and not multi_label:
                raise self._one_label_only(labels)
        return found

    def _one_label_only(self, labels: FoundLabels) -> UsageError:
        command = self.options.command_name() if isinstance(self.options, Command) else "This command"
        lists = labels.without_one_label()
        return UsageError(
            f"{command} takes one label a row, but {sum(rows for _, rows in lists):,} rows of column "
            f"{labels.column.name!r} have several labels or none. One has {listed(lists[0][0], 6)}. Give "
            "each row one label, or name another column with --label-column."
        )

    def _named_column(self, source: Input, role: str) -> str | None:
        given = getattr(self.options, f"{role}_column", None)
        return require(source.schema.names, given, f"--{role}-column") if given else None

    def input_of(self, given: Any, corpus: Corpus) -> Input:
        return Input(given, corpus.schema, corpus, lambda: self.engine, export=corpus.export)

    def _open(self, option: str, split: str | None, max_rows: int) -> Input:
        """Open an input once, and add the derived columns that the options name, such as nested fields."""
        if (key := (option, split, max_rows)) not in self._opened:
            source = self._open_as_stored(option, split, max_rows)
            if option == "data":  # the test rows may come from elsewhere
                require_tool(source.export, self.options.labelling_tool)
            is_labelled = option != "data" or getattr(self.options, "reads_labels", True)
            if is_labelled and self.named.label not in source.export.aliases:
                source = with_label(source, self.named.label)
            for role in ("pair", *(_ONLY_IN_DATA if option == "data" else ())):
                source = with_nested(source, getattr(self.options, f"{role}_column", None))
            self._opened[key] = source
        return self._opened[key]

    def _open_as_stored(self, option: str, split: str | None, max_rows: int) -> Input:
        given, limit = getattr(self.options, option), self.options.limit if option == "data" else None
        if is_ray_dataset(given):
            rows = self.engine.rows_of(given if limit is None else given.limit(limit))  # type: ignore[attr-defined]
            stored = Input(given, rows.schema(), rows, lambda: self.engine)
            source, export = with_plain_rows(stored, self.options.labelling_tool)
            return with_text(replace(source, export=export), self.named.text)
        splits = (
            {"usual_split": split}
            if option == "data"
            else {"usual_split": DEFAULT_SPLITS[option], "split": None}
        )
        settings = ReadSettings.of(**self.options.given(ReadSettings) | splits)
        if isinstance(given, str):
            corpus = Corpus.open(given, limit, settings, self.progress, max_rows, self._parallel_scanner)
            self.guard.protect(corpus.paths)  # a folder's files may be links to anywhere
        else:
            given = one_split(given, settings)
            corpus = open_table(given, limit, settings, self.progress, max_rows)
        name = given if isinstance(given, str) else "the table"
        if corpus.bad_rows:
            self._save_bad_rows(corpus, name)
        if not (corpus.schema.names or self.lazy):
            raise UsageError(f"{name} is empty.")
        self._corpora.append(corpus)
        return self.input_of(given, corpus)

    def _save_bad_rows(self, corpus: Corpus, name: str) -> None:
        """Write the skipped rows to a file, and warn about them.

        An existing file is reused if that loses none of its rows, as when a run is resumed.
        """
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
