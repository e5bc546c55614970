"""The `predict` pipeline."""

from collections.abc import Mapping
from functools import partial
from os import PathLike

import pyarrow as pa
import ray.data

from lengthwise.actors.classifying import (
    Classify,
    NamePredictions,
    prediction_counts,
    prediction_fields,
)
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named
from lengthwise.methods.classifying.description import Description
from lengthwise.pipelines.chunked import RowJob
from lengthwise.pipelines.labelled import encoding_steps
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps
from lengthwise.runtime.start import connect


@with_any_input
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
