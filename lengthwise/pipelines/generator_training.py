"""The `train-generator` pipeline."""

import time
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import ray.data

from lengthwise.actors.keywords import ToExamples, take_keywords
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import KEYWORD_SHARE, GeneratorSettings
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources, ShortenSettings
from lengthwise.corpus.naming import Named
from lengthwise.corpus.workspace import target_path
from lengthwise.methods.generating.prompts import Prompter, PromptFormat
from lengthwise.methods.model_files import from_pretrained, read_config, weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.shortener import Shortener
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.fine_tuning import CHECKPOINT_STEPS, Course, fine_tune
from lengthwise.pipelines.labelled import LabelledRows, sources_of
from lengthwise.pipelines.model_folder import check_model_target
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.shortening import scoring_steps
from lengthwise.pipelines.stages import Step
from lengthwise.runtime.start import connect


class GeneratorOptions(TypedDict, total=False):
    model: str | PathLike[str]
    epochs: int
    learning_rate: float
    batch_size: int
    weight_decay: float
    warmup: float
    max_length: int
    validation_share: float
    blank_labels: float
    seed: int
    half: bool


@dataclass(frozen=True)
class GeneratorTrainee:
    """The language model to fine-tune, fetched and checked."""

    settings: GeneratorSettings
    prompter: Prompter
    weights: str

    @classmethod
    def prepare(cls, paper: bool, **options: Any) -> Self:
        settings = GeneratorSettings.chosen(paper, **options)
        heads = read_config(settings.model).get("architectures") or ["ForCausalLM"]
        end_id = from_pretrained("AutoTokenizer", settings.model).eos_token_id
        if end_id is None or not any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in heads):
            raise UsageError(
                f"{settings.model!r} is not a causal language model. Give --model one such as "
                "openai-community/gpt2. The model that picks the keywords is --scorer-model."
            )
        prompter = Prompter(Tokenizer.load(settings.model), PromptFormat(end_id))
        return cls(settings, prompter, weights_fingerprint(settings.model))


@with_any_input
def train_generator(
    dataset: ray.data.Dataset,
    output: str | PathLike[str],
    *,
    validation: ray.data.Dataset | None = None,
    shortener: Shortener | None = None,
    paper: bool = False,
    text_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[GeneratorOptions],
) -> dict[str, Any]:
    """Fine-tune a generator into the folder `output`, and return what `train-generator --json` prints.

    The shortener picks the keywords. Without one, they are the top tenth by attention.
    """
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    target = target_path(output)
    check_model_target(target, "generator", [], overwrite)
    trainee = GeneratorTrainee.prepare(paper, **options)
    default = ShortenSettings.of(keep=KEYWORD_SHARE, paper=paper)
    recipe = Recipe.prepare(default) if shortener is None else shortener._recipe
    connect()
    sources = sources_of(Named(text_column, None, label_column), dataset, validation)
    rows = LabelledRows.gather(sources, trainee.settings.validation_share, SILENT)
    return train_generator_rows(rows, target, trainee, recipe, resources, overwrite, SILENT)


def keyword_steps(recipe: Recipe, columns: Columns) -> list[Step]:
    if columns.pair is not None:
        raise UsageError("A generator writes single texts, not pairs. Name one with --text-column.")
    return [*scoring_steps(recipe, columns), Step.ready(partial(take_keywords, recipe, columns))]


def train_generator_rows(
    rows: LabelledRows,
    target: Path,
    trainee: GeneratorTrainee,
    recipe: Recipe,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
    checkpoint_steps: int = CHECKPOINT_STEPS,
) -> dict[str, Any]:
    from lengthwise.methods.generating.language_model import LanguageModel  # not before: it loads torch

    started, settings, prompter = time.perf_counter(), trainee.settings, trainee.prompter
    rows.check_labels()
    if prompter.frame_length(rows.labels) >= min(settings.max_length, prompter.tokenizer.limit) // 2:
        raise UsageError("The longest label leaves no room for keywords. Raise --max-length.")
    examples = Step.ready(ToExamples(prompter, settings))
    course = Course(
        kind="generator",
        settings=settings,
        weights=trainee.weights,
        load=partial(LanguageModel.pretrained, settings.model, prompter.tokenizer, half=settings.half),
        encoding=lambda fitted: [*keyword_steps(fitted, rows.columns), examples],
        max_length=prompter.tokenizer.limit,
        record={"prompt": prompter.format.stored()},
    )
    result, _ = fine_tune(rows, target, course, recipe, resources, overwrite, progress, checkpoint_steps)
    return result | {"seconds": time.perf_counter() - started}
