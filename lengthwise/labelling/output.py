"""Adding each unit's label to its rows, and writing them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.classification.settings import STAGES
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints
from lengthwise.core.hashing import stable_hash
from lengthwise.jobs.row_output import RowJob, run_row_job
from lengthwise.jobs.run import Input, Run
from lengthwise.labelling.commands import Label
from lengthwise.labelling.label_set import LabelSet
from lengthwise.labelling.student import TrainedStudent
from lengthwise.labelling.texts import CorpusTexts

ADDED_COLUMNS = ("prediction", "score", "answered_by")

_ANSWERED_BY = pa.array([*STAGES, "teacher"])


@dataclass(frozen=True)
class Labelled:
    """The result by unit."""

    classes: Ints  # negative for no label
    scores: Floats
    answered_by: Ints  # a stage's number in `STAGES`, or the next number for the teacher
    figures: dict[str, Any]
    student: Callable[[], TrainedStudent]  # trains the one to save


def write_rows(
    options: Label, run: Run, source: Input, texts: CorpusTexts, labels: LabelSet, labelled: Labelled
) -> Any:
    # A row without text has the unit -1, and so takes the value that is appended.
    by_unit = [
        np.append(labelled.classes, -1),
        np.append(labelled.scores, 0).round(6),
        np.append(labelled.answered_by, -1),
    ]
    classes, scores, answered_by = (
        values.astype(kind)[texts.unit_of_row]
        for values, kind in zip(by_unit, (np.int16, np.float64, np.int8), strict=True)
    )
    types = labels.labels.column.type, pa.float64(), pa.string()
    fields = [
        pa.field(options.column_prefix + name, kind) for name, kind in zip(ADDED_COLUMNS, types, strict=True)
    ]
    add = partial(
        _with_labels, run.engine.shared((classes, scores, answered_by)), labels.labels.column, fields
    )
    digests = [hashlib.sha256(each.data).hexdigest() for each in (classes, scores, answered_by)]
    identity = {
        "labels": labels.names,
        "result": f"{stable_hash(*digests):016x}",
        "added_columns": [field.name for field in fields],
    }
    job = RowJob(
        "label",
        "Adding the labels",
        identity,
        [Step.ready(add)],
        pa.schema([*source.schema, *fields]),
        numbered=True,
    )
    if source.corpus is None:
        source = replace(source, content=source.rows().numbered())
    return run_row_job(run, source, job).rows


def _with_labels(
    by_row: Callable[[], tuple[Ints, Floats, Ints]], values: pa.Array, fields: list[pa.Field], table: pa.Table
) -> pa.Table:
    classes, scores, answered_by = (each[table[arrow.ROW_NUMBER].to_numpy()] for each in by_row())
    columns = (
        values.take(pa.array(classes, mask=classes < 0)),
        pa.array(scores, mask=classes < 0),
        _ANSWERED_BY.take(pa.array(answered_by, mask=answered_by < 0)),
    )
    for field, column in zip(fields, columns, strict=True):
        table = table.append_column(field, column)
    return table
