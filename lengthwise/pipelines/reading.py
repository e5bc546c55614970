"""The one reader, for Python callers."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from os import PathLike
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack

import ray.data

from lengthwise.core.columns import Columns, UnclearColumn, find_label
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.core.reading_settings import FormatName, ReadSettings
from lengthwise.corpus.hub import tables_in_memory
from lengthwise.corpus.naming import respelled
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.writer import bad_rows_file, write_bad_rows
from lengthwise.pipelines.sources import rows_of
from lengthwise.runtime.start import connect

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_USUAL_SPLITS = {
    "dataset": None,
    "test": "test",
    "validation": "validation",
    "fit_on": "train",
    "train": "train",
}


class ReadOptions(TypedDict, total=False):
    format: FormatName
    delimiter: str
    quote: str
    encoding: str
    header: bool
    skip_rows: int
    sheet: str
    split: str
    subset: str
    on_bad_row: str
    text_column: str


class _NoticesAsWarnings(Progress):
    def notice(self, message: str) -> None:
        self.warn(message)


def read(
    source: Any, *, limit: int | None = None, label_column: str | None = None, **options: Unpack[ReadOptions]
) -> ray.data.Dataset:
    """The rows of anything that a command takes as IN, or of a Hugging Face dataset in memory, in order."""
    return _read(source, limit, label_column, ReadSettings.of(**options))


def _read(
    source: Any, limit: int | None, label_column: str | None, settings: ReadSettings
) -> ray.data.Dataset:
    if _is_hugging_face(source):
        connect()
        blocks = [ray.put(table) for table in tables_in_memory(source, settings, limit)]
        if not blocks:
            raise UsageError("The dataset has no rows.")
        dataset = ray.data.from_arrow_refs(blocks)
    else:
        corpus = _opened(str(source), limit, label_column, settings)
        connect()
        dataset = rows_of(corpus)
    dataset.context.execution_options.preserve_order = True
    return dataset


def _opened(source: str, limit: int | None, label_column: str | None, settings: ReadSettings) -> Corpus:
    progress = _NoticesAsWarnings()
    corpus = Corpus.open(source, limit, settings, progress)
    if corpus.bad_rows:
        write_bad_rows(aside := bad_rows_file(None, corpus.path), corpus.bad_rows)
        progress.warn(f"Skipped {len(corpus.bad_rows):,} bad rows of {source}. They are in {aside}.")
    with suppress(UnclearColumn):
        label = find_label(corpus.schema.names, Columns(""), label_column).label
        (corpus,) = respelled([(corpus, str(label))], progress)
    return corpus


def _is_hugging_face(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "datasets"


def with_any_input(
    pipeline: Callable[Concatenate[ray.data.Dataset, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Where the pipeline takes a Ray dataset, it then takes whatever `read` does too."""

    def rows(name: str, value: Any) -> Any:
        if name in _USUAL_SPLITS and (isinstance(value, str | PathLike) or _is_hugging_face(value)):
            return _read(value, None, None, ReadSettings(usual_split=_USUAL_SPLITS[name]))
        return value

    @wraps(pipeline)
    def reading(dataset: Any, *args: Any, **kwargs: Any) -> Result:
        return pipeline(
            rows("dataset", dataset), *args, **{name: rows(name, v) for name, v in kwargs.items()}
        )

    return reading
