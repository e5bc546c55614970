"""The `predict` and `evaluate` pipelines."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data

from lengthwise.actors.classifying import (
    Classify,
    NamePredictions,
    count_answers,
    prediction_counts,
    prediction_fields,
)
from lengthwise.actors.labelled_rows import TEST
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.metrics import summarise
from lengthwise.pipelines.chunked import RowJob
from lengthwise.pipelines.labelled import LabelledRows, Named, Source, encoding_steps
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps, tables
from lengthwise.runtime.start import connect


def predict(
    dataset: ray.data.Dataset,
    model: str | PathLike[str],
    *,
    whole_text: bool = False,
    label_map: Mapping[str, object] | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    column_prefix: str = "",
    half: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
) -> ray.data.Dataset:
    """Add `prediction` and `score` to every row, lazily and in order."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    description = Description.load(str(model), whole_text, label_map)
    connect()
    schema = arrow_schema(dataset)
    columns = Named(text_column, pair_column).texts_in(schema)
    return map_steps(dataset, predict_job(schema, description, columns, column_prefix, half).steps, resources)


def evaluate(
    dataset: ray.data.Dataset,
    model: str | PathLike[str],
    *,
    whole_text: bool = False,
    label_map: Mapping[str, object] | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    half: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
) -> dict[str, Any]:
    """Judge a classifier on labelled rows, and return what `lengthwise evaluate --json` prints."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    description = Description.load(str(model), whole_text, label_map)
    connect()
    source = Source.of(dataset, Named(text_column, pair_column, label_column))
    return evaluate_source(source, description, half, resources, SILENT)


def classifying_steps(description: Description, columns: Columns, half: bool) -> list[Step]:
    if description.sides not in (None, len(columns.sides)):
        raise UsageError(
            "This model was trained on pairs of texts. Name the second one with --pair-column."
            if description.sides == 2
            else "This model was trained on single texts, not pairs. Give --text-column and no --pair-column."
        )
    encoding = encoding_steps(description.encoder, columns, description.recipe)
    return [*encoding, Step(partial(Classify, description, half), has_model=True)]


def predict_job(
    schema: pa.Schema, description: Description, columns: Columns, prefix: str, half: bool
) -> RowJob:
    added = prediction_fields(description, prefix)
    names = [field.name for field in added]
    refuse_clashes(schema.names, names)
    return RowJob(
        command="predict",
        identity={
            "settings": description.identity() | {"half": half},
            "text_columns": columns.sides,
            "added_columns": names,
        },
        steps=[
            *classifying_steps(description, columns, half),
            Step.ready(NamePredictions(description, columns, prefix)),
        ],
        schema=pa.schema([*schema, *added]),
        totals=partial(prediction_counts, names[0]),
    )


def evaluate_source(
    source: Source, description: Description, half: bool, resources: Resources, progress: Progress
) -> dict[str, Any]:
    rows = LabelledRows.gather([None, None, source], 0, progress)
    by_class = description.labels_matching(set(rows.counts[TEST]))
    numbers = {label: number for number, label in enumerate(dict.fromkeys(by_class))}
    steps = [*classifying_steps(description, rows.columns, half), Step.ready(count_answers)]
    progress.step("Classifying", rows.total)
    counts = np.zeros((len(numbers), len(numbers)), np.int64)
    for table in tables(map_steps(rows.dataset, steps, resources, rows.total)):
        for entry in table.to_pylist():
            counts[numbers[entry["label"]], numbers[by_class[entry["predicted"]]]] += entry["rows"]
            progress.advance(entry["rows"])
    return summarise(counts, list(numbers)) | {"shortened": description.recipe is not None}
