"""Tables in memory: a list of dicts, a pandas or Polars frame, an Arrow table or a Hugging Face dataset."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import is_missing
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus.arrow_types import holds_text, plain_table
from lengthwise.corpus.hub import chosen_split
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import MAX_CHUNK_ROWS, TableFile
from lengthwise.corpus.typed_tables import TypedFile

_NAME = Path("<table>")
POSITION = "__lengthwise position"  # of a row in the user's table, while steps run


class MemoryFile(TypedFile):
    """A slice of an in-memory table, small enough to be sent with the task that reads it."""

    format = "memory"

    def __init__(self, whole: pa.Table, start: int) -> None:
        super().__init__(_NAME)
        self.table, self.start = whole.slice(start, MAX_CHUNK_ROWS), start

    @cached_property
    def digest(self) -> str:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema) as writer:
            writer.write_table(self.table)
        return hashlib.sha256(sink.getvalue()).hexdigest()

    def stamp(self) -> tuple[int, object]:
        return self.table.nbytes, self.digest

    def is_visible(self) -> bool:
        return True

    def stretches(self) -> list[tuple[int, float]]:
        self.describe(self.table.schema)
        return [(len(self.table), self.table.nbytes / max(1, len(self.table)))]

    def batches(self, stretch: int, rows: int, columns: list[str]) -> Iterator[pa.Table]:
        return (self.table.select(columns).slice(at, rows) for at in range(0, len(self.table), rows))

    def _numbered(self, stretch: int, first: int, *more: Any) -> Iterator[tuple[int, pa.Table]]:
        return super()._numbered(stretch, self.start + first, *more)


def library_of(data: object) -> str | None:
    names = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in names if name in ("pandas", "polars", "pyarrow", "datasets")), None)


def one_split(data: Any, settings: ReadSettings) -> Any:
    has_splits = library_of(data) == "datasets" and isinstance(data, dict)
    return data[chosen_split(list(data), settings, "The dataset")] if has_splits else data


def open_table(
    data: Any,
    limit: int | None = None,
    settings: ReadSettings | None = None,
    progress: Progress = SILENT,
    max_rows: int = MAX_CHUNK_ROWS,
) -> Corpus:
    table = plain_table(_as_arrow(data, limit))
    if len(set(table.column_names)) < table.num_columns:
        raise UsageError(f"Two columns have one name: {listed(table.column_names)}. Rename one.")
    for number, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(number, field.name, table[number].cast(field.type.value_type))
    files: list[TableFile] = [MemoryFile(table, at) for at in range(0, len(table) or 1, MAX_CHUNK_ROWS)]
    return Corpus.of(_NAME, files, limit, settings or ReadSettings(), progress, max_rows)


def _as_arrow(data: Any, limit: int | None) -> pa.Table:
    library = library_of(data)
    if library == "datasets":
        data = data if limit is None else data.take(min(limit, getattr(data, "num_rows", limit)))
        stored = data.features and data.features.arrow_schema
        tables = list(data.with_format("arrow").iter(batch_size=MAX_CHUNK_ROWS)) or [pa.table({})]
        return pa.concat_tables(tables, promote_options="default").replace_schema_metadata(
            stored and stored.metadata
        )
    if library == "pandas" and data.ndim == 2:
        names = list(map(str, data.columns))
        return pa.table([_column(data.iloc[:limit, at], name) for at, name in enumerate(names)], names)
    if library == "polars" and hasattr(data, "to_arrow") and hasattr(data, "columns"):
        return pa.table([_from_polars(series) for series in data.get_columns()], data.columns)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return pa.table([_column([row.get(key) for row in data], key) for key in keys], list(map(str, keys)))
    raise UsageError(
        f"The rows can't be read from this {type(data).__name__}. Give a path, a list of dicts such as "
        '[{"text": "..."}], a pandas or Polars DataFrame, an Arrow table or a Hugging Face dataset.'
    )


def _from_polars(series: Any) -> pa.Array:
    try:
        return series.to_arrow()
    except pa.ArrowInvalid:  # Arrow has no integers of 128 bits
        return _column(series.to_list(), series.name)


def _column(values: Any, name: str) -> pa.Array:
    try:
        column = pa.array(values, from_pandas=True)
    except UnicodeEncodeError:
        raise UsageError(f"Column {name!r} holds half of a surrogate pair. Decode it again.") from None
    except (pa.ArrowException, TypeError, OverflowError):  # it has several kinds, or one that Arrow lacks
        column = pa.array([None if is_missing(value) else str(value) for value in values], pa.string())
    return pa.nulls(len(column), pa.string()) if column.null_count == len(column) else column


def like(data: Any, corpus: Corpus, after: pa.Table) -> Any:
    """Convert a job's result to the same kind of table as `data`.

    Unchanged columns keep the user's own values and types.

    `corpus` was opened from `data`, and `after` has each row's `POSITION` in it.
    """
    files = [file for file in corpus.files if isinstance(file, MemoryFile)]
    whole, skipped = pa.concat_tables(file.table for file in files), [n - 1 for f in files for n in f.skipped]
    positions = np.delete(np.arange(len(whole)), skipped)
    if any(reading.kept_rows for reading in corpus.readings):
        kept = files[0].class_names.named(whole.take(positions), files[0].schema)
        kept = kept.append_column(POSITION, pa.array(positions))
        for edit in corpus.edits:
            kept = edit.applied(kept)
        positions = kept[POSITION].to_numpy()
    positions = positions[after[POSITION].to_numpy()]
    stored, after = whole.take(positions), after.drop_columns(POSITION)
    before = files[0].class_names.named(stored, files[0].schema)
    changed = after.select([name for name in after.column_names if not _same(before, after, name)])
    library = library_of(data)
    if library == "pandas":
        return _like_pandas(data, positions, before, changed)
    if library == "polars":
        import polars

        return data[positions].with_columns(polars.DataFrame(changed).get_columns())
    if library == "datasets":
        import datasets

        columns = {name: changed[name] for name in changed.column_names}
        columns = {name: stored[name] for name in stored.column_names} | columns
        return datasets.Dataset(pa.table(columns, metadata=stored.schema.metadata).select(after.column_names))
    if library == "pyarrow":
        return after
    new_cells = changed.to_pylist() if changed.num_columns else [{}] * len(positions)
    return [{**data[at], **new} for at, new in zip(positions.tolist(), new_cells, strict=True)]


def _like_pandas(data: Any, positions: np.ndarray, before: pa.Table, changed: pa.Table) -> Any:
    """Build the result as a pandas DataFrame. Each row keeps its index, unless rows are repeated."""
    import pandas as pd

    frame = data.copy(deep=False)
    for at, dtype in enumerate(data.dtypes):
        if isinstance(dtype, pd.ArrowDtype):  # pandas can't take rows of a view either
            frame.isetitem(
                at, pd.arrays.ArrowExtensionArray(plain_table(pa.table([data.iloc[:, at]], [""]))[0])
            )
    frame = frame.iloc[positions].copy()
    if len(np.unique(positions)) < len(positions):
        frame = frame.reset_index(drop=True)
    labels = {str(label): label for label in data.columns}
    for name, column in zip(changed.column_names, changed.columns, strict=True):
        label, series = labels.get(name, name), _series(column).set_axis(frame.index)
        is_typed = name in labels and frame[label].dtype.name != "category"
        is_typed = is_typed and _is_same_kind(before[name].type, column.type)
        frame[label] = series.astype(frame[label].dtype) if is_typed else series
    return frame


def _same(first: pa.Table, second: pa.Table, name: str) -> bool:
    if name not in first.column_names:
        return False
    if not _is_same_kind(first[name].type, second[name].type):
        return False
    # Steps rewrite text alone, and NaN equals nothing.
    is_text = pa.types.is_string(second[name].type) or pa.types.is_large_string(second[name].type)
    return not is_text or first[name].cast(second[name].type).equals(second[name])


def _is_same_kind(first: pa.DataType, second: pa.DataType) -> bool:
    """Return whether two types are equal or both text.

    A label column may have changed from lists to labels, or from text to numbers.
    """
    return first == second or (holds_text(first) and holds_text(second))


def _series(column: pa.ChunkedArray) -> Any:
    """Convert a column to a pandas Series.

    Integers stay integers despite missing values, and lists stay lists.
    """
    import pandas as pd

    if pa.types.is_nested(column.type):
        return pd.Series(column.to_pylist(), dtype=object)
    return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if column.null_count else None)
