"""The `train` pipeline."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import ray.data

from lengthwise.actors.encoding import without_texts
from lengthwise.actors.labelled_rows import TRAIN, only_part
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources
from lengthwise.core.training_settings import TrainSettings
from lengthwise.corpus.workspace import commit, locked, target_path, workspace_for
from lengthwise.methods.classifying.examples import Encoder
from lengthwise.methods.model_files import weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.shortener import Shortener
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.labelled import LabelledRows, Named, Source, encoding_steps
from lengthwise.pipelines.length_split import NO_CHOICE, SplitChoice, warn_of_bias
from lengthwise.pipelines.model_folder import check_model_target, finish_model_folder
from lengthwise.pipelines.shortening import fit_guide
from lengthwise.pipelines.stages import Step, map_lightly, materialized
from lengthwise.runtime.pools import Cluster, size_pools
from lengthwise.runtime.start import connect

CHECKPOINT_STEPS = 500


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
    check_model_target(target, [], overwrite)
    trainee = Trainee.prepare(**options)
    choice = SplitChoice.of(length_split, short_class)
    connect()
    sources = Named(text_column, pair_column, label_column).sources(dataset, validation, test)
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
    # Imported here, so that the other pipelines' workers load neither torch nor Ray Train for it.
    from lengthwise.actors.training_worker import HISTORY_FILE, MODEL_FOLDER, TrainingJob
    from lengthwise.methods.classifying.loop import steps_per_epoch
    from lengthwise.pipelines.ray_train import fit, has_checkpoint, relayed_news

    started, settings = time.perf_counter(), trainee.settings
    rows.check_trainable()
    bias = warn_of_bias(rows.histogram(TRAIN), progress)
    split = choice.for_training(rows, settings.model, trainee.encoder.tokenizer, progress)
    pool = size_pools(
        Cluster.current(), resources, wants_gpu=True, most=settings.batch_size, one_a_node=True
    ).model
    identity = {
        "settings": trainee.identity(),
        "shortener": recipe and recipe.identity(),
        "fingerprint": rows.fingerprint,
    }
    with (
        locked(target),
        workspace_for(target, "training-run", identity, overwrite, has_checkpoint) as workspace,
    ):
        if recipe is not None and recipe.needs_fitting:
            own = rows.dataset.map_batches(partial(only_part, TRAIN), batch_size=None, batch_format="pyarrow")
            recipe = fit_guide(recipe, own, rows.columns, progress, rows.rows["training"])
        datasets = _shuffled_inputs(rows, trainee.encoder, recipe, resources, progress)

        progress.step("Starting the workers")
        total_steps = steps_per_epoch(rows.rows["training"], settings) * settings.epochs
        with relayed_news(progress, total_steps) as news:
            job = TrainingJob(
                settings,
                trainee.encoder.tokenizer,
                rows.labels,
                rows.rows,
                pool.threads,
                pool.gpus > 0,
                checkpoint_steps,
                news,
            )
            checkpoint = fit(job, datasets, pool, workspace)

        progress.step("Saving the model")
        history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
        draft = workspace / MODEL_FOLDER
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(checkpoint / MODEL_FOLDER, draft)
        record = finish_model_folder(draft, rows, settings, trainee.encoder, recipe, split, history)
        check_model_target(target, [], overwrite)
        commit(draft, target)
    return _result(target, record, time.perf_counter() - started) | {"length_bias": bias}


def _shuffled_inputs(
    rows: LabelledRows, encoder: Encoder, recipe: Recipe | None, resources: Resources, progress: Progress
) -> dict[str, ray.data.Dataset]:
    progress.step("Tokenising" if recipe is None else "Shortening", rows.total)
    steps = [*encoding_steps(encoder, rows.columns, recipe), Step.ready(without_texts)]
    encoded = materialized(map_lightly(rows.dataset, steps, resources, rows.total), progress)
    # Sorting by a hash shuffles across the whole input, and the same way every time.
    ordered = encoded.sort(["part", "key"]).materialize()
    sizes = {name: size for name, size in rows.rows.items() if size}
    edges = list(accumulate(sizes.values()))[:-1]
    return dict(zip(sizes, ordered.split_at_indices(edges) if edges else [ordered], strict=True))


def _result(target: Path, record: dict[str, Any], seconds: float) -> dict[str, Any]:
    history = record["history"]
    validation = history["epochs"][-1] if history["epochs"] else None
    judged = history["test"] or validation or {}
    return {
        "output": str(target),
        "labels": record["labels"],
        "rows": record["rows"],
        **{name: judged.get(name) for name in ("accuracy", "accuracy_interval", "macro_f1")},
        "validation": validation,
        "test": history["test"],
        "workers": len(history["worker_digests"]),
        **{name: history[name] for name in ("steps", "resumed_from_step", "tokens", "training_seconds")},
        "tokens_per_second": history["tokens"] / history["training_seconds"],
        "seconds": seconds,
    }
