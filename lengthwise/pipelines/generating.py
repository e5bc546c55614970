"""The `generate` pipeline."""

from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TypedDict, Unpack

import pyarrow as pa
import ray.data

from lengthwise.actors.arrow import without_internal
from lengthwise.actors.generating import NEW_TOKENS, WAS_CUT, Commission, Generate
from lengthwise.actors.keywords import read_keyword_column
from lengthwise.core.columns import Columns, find_label, refuse_clashes, require
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import Sampling
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named, text_columns
from lengthwise.methods.generating.description import GeneratorDescription
from lengthwise.pipelines.chunked import RowJob, column_sums
from lengthwise.pipelines.generator_training import keyword_steps
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps
from lengthwise.runtime.start import connect

CHUNK_ROWS = 256  # a row takes thousands of times longer to write than to shorten


class SamplingOptions(TypedDict, total=False):
    max_new_tokens: int
    min_new_tokens: int
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    penalize_prompt: bool
    label_guidance: float
    keyword_boost: float
    seed: int


@dataclass(frozen=True)
class Asked:
    """Where a row's keywords and label come from, as the user said it."""

    named: Named
    keywords_column: str | None
    keep: float | None
    label: object
    no_label: bool
    samples: int

    def __post_init__(self) -> None:
        if sum((self.label is not None, self.no_label, self.named.label is not None)) > 1:
            raise UsageError("Give one of --label, --no-label and --label-column.")
        if self.keywords_column is not None and (self.named.text is not None or self.keep is not None):
            raise UsageError(
                "--keywords-column takes the place of --text-column and --keep. Give one or the other."
            )
        if self.samples < 1:
            raise UsageError("samples must be 1 or more.")

    def keywords_in(self, schema: pa.Schema) -> str | None:
        if self.keywords_column is not None:
            return require(schema.names, self.keywords_column, "--keywords-column")
        if "keywords" not in schema.names or self.named.text is not None:
            return None
        if set(text_columns(schema)) - {"keywords", "label", self.named.label}:
            raise UsageError(
                "The input has keywords beside other text. Use them with --keywords-column keywords, or take "
                "new ones with --text-column and --column-prefix."
            )
        return "keywords"

    def label_in(self, schema: pa.Schema, source: Columns) -> str | None:
        if self.no_label or self.label is not None:
            return None
        try:
            return find_label(schema.names, source, self.named.label).label
        except UsageError as error:
            raise UsageError(f"{error} Or give every row one --label, or --no-label.") from None


@with_any_input
def generate(
    dataset: ray.data.Dataset,
    model: str | PathLike[str],
    *,
    label: object = None,
    no_label: bool = False,
    samples: int = 1,
    keep: float | None = None,
    paper: bool = False,
    text_column: str | None = None,
    keywords_column: str | None = None,
    label_column: str | None = None,
    column_prefix: str = "",
    half: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[SamplingOptions],
) -> ray.data.Dataset:
    """Add `keywords`, `generated_label` and `generated_text`, lazily and in order, `samples` times."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    asked = Asked(Named(text_column, None, label_column), keywords_column, keep, label, no_label, samples)
    description, sampling = GeneratorDescription.load(str(model)), Sampling.chosen(paper, **options)
    connect()
    job = generate_job(arrow_schema(dataset), description, sampling, asked, column_prefix, half)
    return map_steps(dataset, [*job.steps, Step.ready(without_internal)], resources, cpu_batch_rows=64)


def generate_job(
    schema: pa.Schema,
    description: GeneratorDescription,
    sampling: Sampling,
    asked: Asked,
    prefix: str,
    half: bool,
) -> RowJob:
    description.prompt_room(sampling)
    if column := asked.keywords_in(schema):
        recipe, source, steps = None, Columns(column), [Step.ready(partial(read_keyword_column, column))]
    else:
        recipe, source = description.recipe(asked.keep), asked.named.texts_in(schema)
        steps = keyword_steps(recipe, source)
    label, label_column = description.known_label(asked.label), asked.label_in(schema, source)
    shows_keywords = column != prefix + "keywords"
    commission = Commission(
        description, sampling, asked.samples, label, label_column, prefix, shows_keywords, half
    )
    added = list(commission.added().values())
    refuse_clashes(schema.names, [field.name for field in added])
    settings = sampling.stored() | {
        "model": description.model,
        "weights": description.weights,
        "shortener": recipe and recipe.identity(),
        "label": label,
        "label_column": label_column,
        "samples": asked.samples,
        "half": half,
    }
    return RowJob(
        command="generate",
        identity={
            "settings": settings,
            "text_columns": source.sides,
            "added_columns": [f.name for f in added],
        },
        steps=[*steps, Step(partial(Generate, commission), has_model=True)],
        schema=pa.schema([*schema, *added]),
        totals=partial(column_sums, {"new_tokens": NEW_TOKENS.name, "prompts_cut": WAS_CUT.name}),
    )
