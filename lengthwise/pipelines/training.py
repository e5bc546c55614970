"""The `train` pipeline."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import ray.data

from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources
from lengthwise.core.training_settings import TrainSettings
from lengthwise.corpus.naming import Named
from lengthwise.corpus.workspace import target_path
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.model_files import weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.shortener import Shortener
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.fine_tuning import CHECKPOINT_STEPS, Course, fine_tune
from lengthwise.pipelines.labelled import LabelledRows, Source, encoding_steps, sources_of
from lengthwise.pipelines.length_split import NO_CHOICE, SplitChoice, warn_of_bias
from lengthwise.pipelines.model_folder import check_model_target
from lengthwise.pipelines.reading import with_any_input
from lengthwise.runtime.start import connect


class TrainOptions(TypedDict, total=False):
    preset: str
    model: str | PathLike[str]
    epochs: int
    learning_rate: float
    batch_size: int
    weight_decay: float
    warmup: float
    max_length: int
    validation_share: float
    seed: int
    half: bool


@dataclass(frozen=True)
class Trainee:
    """The model to fine-tune, fetched and checked."""

    settings: TrainSettings
    encoder: Encoder
    weights: str

    @classmethod
    def prepare(cls, preset: str | None = None, **options: Any) -> "Trainee":
        settings = TrainSettings.from_preset(preset, **options)
        tokenizer = Tokenizer.load(settings.model)
        encoder = Encoder(tokenizer, min(settings.max_length, tokenizer.limit))
        return cls(settings, encoder, weights_fingerprint(settings.model))

    def gather(self, sources: Sequence[Source | None], progress: Progress) -> LabelledRows:
        """The rows, measured in this model's tokens."""
        return LabelledRows.gather(sources, self.settings.validation_share, progress, self.encoder.tokenizer)

    def identity(self) -> dict[str, Any]:
        return self.settings.stored() | {"weights": self.weights}


@with_any_input
def train(
    dataset: ray.data.Dataset,
    output: str | PathLike[str],
    *,
    test: ray.data.Dataset | None = None,
    validation: ray.data.Dataset | None = None,
    shortener: Shortener | None = None,
    length_split: int | Sequence[int] | None = None,
    short_class: object = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Fine-tune a classifier into the folder `output`, and return what `lengthwise train --json` prints.

    A `guided` shortener that is not fitted yet is fitted on the training rows.
    """
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    target = target_path(output)
    check_model_target(target, "classifier", [], overwrite)
    trainee = Trainee.prepare(**options)
    choice = SplitChoice.of(length_split, short_class)
    connect()
    sources = sources_of(Named(text_column, pair_column, label_column), dataset, validation, test)
    rows = trainee.gather(sources, SILENT)
    recipe = None if shortener is None else shortener._recipe
    return train_rows(rows, target, trainee, recipe, resources, overwrite, SILENT, choice)


def train_rows(
    rows: LabelledRows,
    target: Path,
    trainee: Trainee,
    recipe: Recipe | None,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
    choice: SplitChoice = NO_CHOICE,
    checkpoint_steps: int = CHECKPOINT_STEPS,
) -> dict[str, Any]:
    from lengthwise.methods.classifying.network import Network  # not before: it loads torch

    started, settings, encoder = time.perf_counter(), trainee.settings, trainee.encoder
    rows.check_trainable()
    bias = warn_of_bias(rows.histogram(TRAIN), progress)
    split = choice.for_training(rows, settings.model, encoder.tokenizer, progress)
    course = Course(
        kind="classifier",
        settings=settings,
        weights=trainee.weights,
        load=partial(
            Network.untrained,
            settings.model,
            rows.labels,
            settings.seed,
            encoder.tokenizer,
            half=settings.half,
        ),
        encoding=partial(encoding_steps, encoder, rows.columns),
        max_length=encoder.max_length,
        record={"sides": rows.sides, "length_classifier": split and split.stored()},
    )
    result, history = fine_tune(
        rows, target, course, recipe, resources, overwrite, progress, checkpoint_steps
    )
    judged = history["test"] or result["validation"] or {}
    return result | {
        **{name: judged.get(name) for name in ("accuracy", "accuracy_interval", "macro_f1")},
        "test": history["test"],
        "length_bias": bias,
        "seconds": time.perf_counter() - started,
    }
