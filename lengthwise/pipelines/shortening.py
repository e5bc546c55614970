"""The `shorten` pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TypedDict, Unpack

import pyarrow as pa
import ray.data

from lengthwise.actors.guide_counts import COUNTS, CountTokens
from lengthwise.actors.shortening import AddedColumns, Rebuild, Score, Tokenize
from lengthwise.core.columns import Columns, find_label, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Method, Resources, ShortenSettings
from lengthwise.corpus.naming import Named
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.scoring.guide import ClassCounts
from lengthwise.methods.shortener import Shortener
from lengthwise.pipelines.chunked import RowJob, column_sums
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps, map_tasks, tables
from lengthwise.runtime.start import connect


class ShortenOptions(TypedDict, total=False):
    method: Method
    keep: float
    max_tokens: int
    model: str | PathLike[str]
    layer: int
    protect: str | Sequence[str]
    paper: bool
    lowest: bool
    seed: int
    half: bool


@with_any_input
def shorten(
    dataset: ray.data.Dataset,
    shortener: Shortener | None = None,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    fit_on: ray.data.Dataset | None = None,
    label_column: str | None = None,
    spans: bool = False,
    column_prefix: str = "",
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[ShortenOptions],
) -> ray.data.Dataset:
    """Add `short_text`, `tokens_in` and `tokens_out` to every row, lazily and in order.

    Give a `Shortener`, or its arguments as `options`. `guided` is fitted on `fit_on`, at once.
    """
    if shortener is not None and options:
        raise UsageError(f"Give a shortener or its settings ({', '.join(options)}), not both.")
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    recipe = Recipe.prepare(ShortenSettings.of(**options)) if shortener is None else shortener._recipe
    connect()
    schema = arrow_schema(dataset)
    columns = Named(text_column, pair_column).any_texts_in(schema)
    if fit_on is not None:
        own = arrow_schema(fit_on)
        recipe = fit_guide(recipe, fit_on, fitting_columns(own, fitting_names(own, columns, label_column)))
    return map_steps(dataset, shorten_job(schema, recipe, columns, spans, column_prefix).steps, resources)


def scoring_steps(recipe: Recipe, columns: Columns) -> list[Step]:
    return [
        Step(partial(Tokenize, recipe, columns)),
        Step(partial(Score, recipe, columns), has_model=recipe.settings.needs_weights),
    ]


def shorten_job(schema: pa.Schema, recipe: Recipe, columns: Columns, spans: bool, prefix: str) -> RowJob:
    recipe.require_fitted()
    added = AddedColumns(columns.pair is not None, spans, recipe.settings.paper, prefix)
    refuse_clashes(schema.names, [field.name for field in added.fields])
    return RowJob(
        command="shorten",
        identity={
            "settings": recipe.identity(),
            "text_columns": columns.sides,
            "added_columns": [field.name for field in added.fields],
        },
        steps=[*scoring_steps(recipe, columns), Step(partial(Rebuild, recipe, columns, added))],
        schema=pa.schema([*schema, *added.fields]),
        totals=partial(column_sums, {name: prefix + name for name in ("tokens_in", "tokens_out")}),
    )


def fitting_names(schema: pa.Schema, shortened: Columns, label: str | None) -> Named:
    """The rows to fit on may name their columns otherwise than those being shortened."""
    return (
        Named(shortened.text, shortened.pair, label)
        if {*shortened.sides} <= {*schema.names}
        else Named(label=label)
    )


def fitting_columns(schema: pa.Schema, named: Named) -> Columns:
    return find_label(schema.names, named.any_texts_in(schema), named.label)


def fit_guide(
    recipe: Recipe,
    rows: ray.data.Dataset,
    columns: Columns,
    progress: Progress = SILENT,
    total: int | None = None,
) -> Recipe:
    """One distributed pass. Only counts reach the driver."""
    if recipe.settings.method != "guided":
        raise UsageError(f"Method {recipe.settings.method} learns nothing. Only guided is fitted on rows.")
    progress.step("Counting each class's words", total)
    counts = ClassCounts(recipe.tokenizer.size)
    for table in tables(map_tasks(rows, CountTokens(recipe.tokenizer, columns))):
        for label, *arrays in zip(*(table[name] for name in COUNTS.names), strict=True):
            by_fold, cells, holding = (array.values.to_numpy() for array in arrays)
            counts.add(label.as_py(), by_fold, cells, holding)
            progress.advance(int(by_fold.sum()))
    return replace(recipe, guide=counts.guide())
