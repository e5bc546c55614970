"""A model's labels: the names that they are matched by, and their values as the user gave them."""

import base64
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors.arrow import is_list, label_names
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_map_hint, match_spelling, renaming, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.stored import RECORD_FILE, read_record, write_record


@dataclass(frozen=True)
class Labels:
    """The labels' names and original values, both indexed by class number."""

    names: list[str]
    column: pa.Array

    def __len__(self) -> int:
        return len(self.names)

    @property
    def values(self) -> list[Any]:
        return self.column.to_pylist()

    @classmethod
    def named(cls, names: Sequence[str], label_type: str = "string") -> Self:
        """Make labels of which only the names are known, and perhaps Arrow's name for their type."""
        column = pa.array(names, pa.string())
        try:
            return cls(list(names), column.cast(pa.type_for_alias(label_type)))
        except (ValueError, pa.ArrowException):
            return cls(list(names), column)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        if "label_values" not in record:
            return cls.named(record["labels"], record.get("label_type", "string"))
        table = pa.ipc.open_stream(base64.b64decode(record["label_values"])).read_all()
        column = table.column(0).combine_chunks()
        if label_names(column).to_pylist() != record["labels"]:
            raise UsageError(
                f"The labels in the model's {RECORD_FILE} were changed after training. Copy the whole folder "
                "again. To rename labels, use --label-map."
            )
        return cls(record["labels"], column)

    def stored(self) -> dict[str, Any]:
        """Return the labels for a record. JSON has no dates or decimals, so values are an Arrow stream."""
        table, sink = pa.table({"label": self.column}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        values = base64.b64encode(sink.getvalue()).decode()
        return {"labels": self.names, "label_type": str(self.column.type), "label_values": values}

    def mapped(self, label_map: Mapping[str, object]) -> list[str]:
        """Return each label's new name. Several may get the same one."""
        new_names = renaming(label_map)
        if unknown := [name for name in new_names if name not in self.names]:
            raise UsageError(
                f"--label-map names {listed(unknown)}, but the model's labels are {listed(self.names)}."
            )
        return [new_names.get(name, name) for name in self.names]

    def spelled_like(self, found: Set[str], progress: Progress = SILENT) -> list[str]:
        """Return the names as the data spells them. Refuse data that has none of them."""
        names = match_spelling(self.names, found)
        unknown = sorted_labels(found - set(names))
        if unknown and found.isdisjoint(names):
            raise UsageError(
                f"The data has the labels {listed(unknown)}, which the model lacks: "
                f"it has {listed(self.names)}. {label_map_hint(self.names, found)}"
            )
        if unknown:
            progress.warn(f"The model lacks the labels {listed(unknown)}, so their rows count as wrong.")
        return names


def label_column(rows: list[Any], indicated: Sequence[Any] = ()) -> pa.Array:
    """Make a column of what `checked_labels` gave. `indicated` names an indicator matrix's columns."""
    if len(indicated):
        rows = [list(compress(indicated, row)) for row in rows]
    has_lists = bool(rows) and isinstance(rows[0], list)
    kinds = set(map(type, (label for row in rows for label in row) if has_lists else rows))
    # Arrow would silently make a float of True beside 1.5.
    if len({(issubclass(kind, str), issubclass(kind, bool | np.bool_)) for kind in kinds}) < 2:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(rows)
    names = " and ".join(sorted({kind.__name__ for kind in kinds}))
    raise UsageError(f"No column can hold these labels, of type {names}. Give them one type, such as str.")


def restore_labels(folder: Path, labels: pa.Array) -> None:
    """Store the labels in a model's record exactly as `Classifier.fit` was given them.

    `train` strips the spaces around labels, which suits files, but a Python caller expects the same values
    back. The column names are removed from the record too, since the caller gave none.
    """
    record = read_record(folder / RECORD_FILE, "classifier")
    record["columns"] = None
    given = (labels.flatten() if is_list(labels.type) else labels).unique()
    if pa.types.is_string(given.type) and len(given) == len(record["labels"]):
        indices = pc.index_in(pa.array(record["labels"]), label_names(given))
        restored = Labels(record["labels"], given.take(indices))
        record |= restored.stored()
    write_record(folder / RECORD_FILE, "classifier", record, with_checksum=True)
