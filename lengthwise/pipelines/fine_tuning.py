"""From labelled rows to a model folder: what `train` and `train-generator` share."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import ray.data

from lengthwise.actors.encoding import without_texts
from lengthwise.actors.labelled_rows import TRAIN, only_part
from lengthwise.core.locations import children, copy_file, is_uri, remove_folder
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Resources
from lengthwise.core.training_settings import TrainSettings
from lengthwise.corpus.workspace import commit, locked, workspace_for
from lengthwise.methods.recipe import Recipe
from lengthwise.pipelines.labelled import LabelledRows
from lengthwise.pipelines.model_folder import check_model_target, finish_model_folder
from lengthwise.pipelines.shortening import fit_guide
from lengthwise.pipelines.stages import Step, map_lightly, materialized
from lengthwise.runtime.nodes import require_visible
from lengthwise.runtime.pools import Cluster, size_pools

CHECKPOINT_STEPS = 500


@dataclass(frozen=True)
class Course:
    """What one kind of model learns, and how."""

    kind: str
    settings: TrainSettings
    weights: str  # the pretrained model's fingerprint
    load: Callable[..., Any]  # gives a worker its `Learner`, for a device
    encoding: Callable[..., list[Step]]  # from rows to inputs, for the fitted recipe or None
    max_length: int  # for the saved tokenizer
    record: dict[str, Any]  # what this kind adds to the folder's record


def fine_tune(
    rows: LabelledRows,
    target: Path,
    course: Course,
    recipe: Recipe | None,
    resources: Resources,
    overwrite: bool,
    progress: Progress,
    checkpoint_steps: int,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives the figures that every kind reports, and the run's whole history."""
    # Imported here, so that the other pipelines' workers load neither torch nor Ray Train for it.
    from lengthwise.actors.training_worker import HISTORY_FILE, MODEL_FOLDER, TrainingJob
    from lengthwise.methods.learning.loop import steps_per_epoch
    from lengthwise.pipelines.ray_train import fit, has_checkpoint, relayed_news

    settings = course.settings
    pool = size_pools(
        Cluster.current(), resources, wants_gpu=True, most=settings.batch_size, one_a_node=True
    ).model
    identity = {
        "settings": settings.stored() | {"weights": course.weights},
        "shortener": recipe and recipe.identity(),
        "fingerprint": rows.fingerprint,
    }
    with (
        locked(target),
        workspace_for(target, "training-run", identity, overwrite, has_checkpoint) as workspace,
        tempfile.TemporaryDirectory() as scratch,
    ):
        require_visible([workspace, *filter(Path.is_absolute, [Path(settings.model)])])
        if recipe is not None and recipe.needs_fitting:
            own = rows.dataset.map_batches(partial(only_part, TRAIN), batch_size=None, batch_format="pyarrow")
            recipe = fit_guide(recipe, own, rows.columns, progress, rows.rows["training"])
        progress.step("Tokenising" if recipe is None else "Shortening", rows.total)
        datasets = _shuffled_inputs(rows, course.encoding(recipe), resources, progress)

        progress.step("Starting the workers")
        total_steps = steps_per_epoch(rows.rows["training"], settings) * settings.epochs
        with relayed_news(progress, total_steps) as news:
            job = TrainingJob(
                settings,
                course.load,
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
        draft = (Path(scratch) if is_uri(workspace) else workspace) / MODEL_FOLDER
        remove_folder(draft)
        draft.mkdir()
        for file in children(checkpoint / MODEL_FOLDER):
            copy_file(file, draft / file.name)
        record = {
            "labels": rows.labels,
            "integer_labels": rows.integer_labels,
            "rows": rows.rows,
            "settings": settings.stored(),
            **course.record,
            "history": history,
        }
        finish_model_folder(draft, course.kind, course.max_length, recipe, record)
        check_model_target(target, course.kind, [], overwrite)
        commit(draft, target)
    return _figures(target, rows, history), history


def _shuffled_inputs(
    rows: LabelledRows, encoding: list[Step], resources: Resources, progress: Progress
) -> dict[str, ray.data.Dataset]:
    steps = [*encoding, Step.ready(without_texts)]
    encoded = materialized(map_lightly(rows.dataset, steps, resources, rows.total), progress)
    # Sorting by a hash shuffles across the whole input, and the same way every time.
    ordered = encoded.sort(["part", "key"]).materialize()
    sizes = {name: size for name, size in rows.rows.items() if size}
    edges = list(accumulate(sizes.values()))[:-1]
    return dict(zip(sizes, ordered.split_at_indices(edges) if edges else [ordered], strict=True))


def _figures(target: Path, rows: LabelledRows, history: dict[str, Any]) -> dict[str, Any]:
    return {
        "output": str(target),
        "labels": rows.labels,
        "rows": rows.rows,
        "validation": history["epochs"][-1] if history["epochs"] else None,
        "workers": len(history["worker_digests"]),
        **{name: history[name] for name in ("steps", "resumed_from_step", "tokens", "training_seconds")},
        "tokens_per_second": history["tokens"] / history["training_seconds"],
    }
