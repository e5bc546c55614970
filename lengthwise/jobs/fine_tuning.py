"""From labelled rows to a model folder: what `train` and `train-generator` share."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.encoding import without_texts
from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.core.locations import copy_folder, is_uri, remove_folder
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Written
from lengthwise.core.stored import RECORD_FILE, write_record
from lengthwise.core.training_settings import CHECKPOINT_STEPS, TrainSettings
from lengthwise.corpus.workspace import commit, locked, workspace_for
from lengthwise.jobs.guard import check_output
from lengthwise.jobs.labelled import LabelledRows
from lengthwise.jobs.run import Run
from lengthwise.jobs.shorten import fit_guide
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.recipe import Recipe
from lengthwise.reports.model_card import CARD_FILE, CURVE_FILE, write_model_card


@dataclass(frozen=True)
class ModelKind:
    """What one kind of model learns, and how."""

    name: Written
    settings: TrainSettings
    weights: str  # the pretrained model's fingerprint
    load: Callable[..., Any]  # gives a worker its `Learner`, for a device
    encoding: Callable[..., list[Step]]  # from rows to inputs, for the fitted recipe or None
    max_length: int  # for the saved tokenizer
    record: dict[str, Any]  # what this kind adds to the folder's record


def fine_tune(
    run: Run, rows: LabelledRows, target: Path, kind: ModelKind, recipe: Recipe | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives the figures that every kind reports, and the run's whole history."""
    # Imported here, so that other jobs don't load torch for it.
    from lengthwise.actors.training import HISTORY_FILE, MODEL_FOLDER, TrainingJob, last_checkpoint
    from lengthwise.methods.learning.loop import steps_per_epoch

    settings, progress, overwrite = kind.settings, run.progress, run.options.overwrite
    identity = {
        "settings": settings.stored() | {"weights": kind.weights},
        "shortener": recipe and recipe.identity(),
        "fingerprint": rows.fingerprint,
    }
    with (
        locked(target),
        workspace_for(
            target, "training-run", identity, overwrite, lambda own: bool(last_checkpoint(own))
        ) as workspace,
        tempfile.TemporaryDirectory() as scratch,
    ):
        run.engine.require_visible([workspace, *filter(Path.is_absolute, [Path(settings.model)])])
        if recipe is not None and recipe.needs_fitting:
            recipe = fit_guide(recipe, rows.part(TRAIN), rows.columns, progress, rows.rows["training"])
        progress.step("Tokenising" if recipe is None else "Shortening", rows.total)
        encoded = rows.held.map([*kind.encoding(recipe), Step.ready(without_texts)], rows.total).held(
            progress
        )
        sizes = {name: size for name, size in rows.rows.items() if size}
        # Sorting by a hash shuffles across the whole input, and the same way every time.
        parts = encoded.sorted_by(["part", "key"]).split(list(sizes.values()))

        progress.step("Starting the workers")
        every = getattr(run.options, "checkpoint_steps", CHECKPOINT_STEPS)
        job = TrainingJob(settings, kind.load, rows.labels, rows.rows, workspace, every)
        total_steps = steps_per_epoch(rows.rows["training"], settings) * settings.epochs
        run.engine.train(job, dict(zip(sizes, parts, strict=True)), _StepBar(progress, total_steps))

        progress.step("Saving the model")
        checkpoint = last_checkpoint(workspace)
        assert checkpoint is not None
        history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
        draft = (Path(scratch) if is_uri(workspace) else workspace) / MODEL_FOLDER
        remove_folder(draft)
        copy_folder(checkpoint / MODEL_FOLDER, draft)
        finish_model_folder(draft, kind, recipe, rows, history)
        check_output(target, kind.name, overwrite)
        commit(draft, target)
    return _figures(target, rows, history), history


def finish_model_folder(
    folder: Path, kind: ModelKind, recipe: Recipe | None, rows: LabelledRows, history: dict[str, Any]
) -> None:
    """Beside the weights go the tokenizer, the shortener, the record, the card and the loss curve."""
    from_pretrained("AutoTokenizer", kind.settings.model, model_max_length=kind.max_length).save_pretrained(
        folder
    )
    if recipe is not None:
        recipe.save(folder)
    record = {
        "labels": rows.labels,
        "integer_labels": pa.types.is_integer(rows.label_type),
        "label_type": str(rows.label_type),
        "rows": rows.rows,
        "settings": kind.settings.stored(),
        **kind.record,
        "history": history,
        "shortener": recipe and recipe.settings.stored(),
        "files": sorted({path.name for path in folder.iterdir()} | {RECORD_FILE, CARD_FILE, CURVE_FILE}),
    }
    write_record(folder / RECORD_FILE, kind.name, record)
    write_model_card(folder, kind.name, record)


@dataclass
class _StepBar:
    progress: Progress
    total: int
    reached: int | None = None

    def __call__(self, step: int, words: str) -> None:
        if self.reached is not None:
            self.progress.advance(step - self.reached, words)
        else:
            if step:
                self.progress.notice(f"Continuing an interrupted run from step {step:,} of {self.total:,}.")
            self.progress.step("Training", self.total, "steps", done=step)
        self.reached = step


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
