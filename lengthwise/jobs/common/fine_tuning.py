"""From labelled rows to a model folder: what `train` and `train-generator` share."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.encoding import without_texts
from lengthwise.actors.fine_tuning.checkpoints import HISTORY_FILE, MODEL_FOLDER, last_checkpoint
from lengthwise.actors.fine_tuning.shuffled_rows import Shuffle, Shuffled
from lengthwise.actors.labelled_rows import TRAIN
from lengthwise.core.locations import is_uri, make_folder, remove_folder
from lengthwise.core.progress import Progress
from lengthwise.core.settings import Written
from lengthwise.core.stored import RECORD_FILE, write_record
from lengthwise.core.training_settings import CHECKPOINT_STEPS, TrainSettings
from lengthwise.corpus.workspace import commit, locked, workspace_for
from lengthwise.engines.base import Rows, shuffle_batch_rows
from lengthwise.jobs.common.guard import check_output
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.run import LabelledInput, Run
from lengthwise.jobs.shorten import fit_guide
from lengthwise.methods.classifying.calibration import TrainingObjective
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.learning.examples import window_rows
from lengthwise.methods.model_files import from_pretrained, weights_fingerprint
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.model_card import write_model_card


@dataclass(frozen=True)
class Pretrained:
    """The model to fine-tune into a classifier, fetched and checked."""

    settings: TrainSettings
    encoder: Encoder
    weights: str

    @classmethod
    def prepare(cls, settings: TrainSettings, keeps_tail: bool = False, needs_weights: bool = True) -> Self:
        tokenizer = Tokenizer.load(settings.model)
        encoder = Encoder(tokenizer, min(settings.max_length, tokenizer.limit), keeps_tail)
        return cls(settings, encoder, weights_fingerprint(settings.model) if needs_weights else "")

    def gather(self, sources: Sequence[LabelledInput | None], progress: Progress) -> LabelledRows:
        """The rows, measured in this model's tokens."""
        return LabelledRows.gather(sources, self.settings.validation_share, progress, self.encoder.tokenizer)

    def identity(self) -> dict[str, Any]:
        return self.settings.identity() | {"weights": self.weights}

    def loader(self, labels: list[str], goal: TrainingObjective | None) -> Callable[..., Any]:
        from lengthwise.methods.classifying.network import Network  # not before: it loads torch

        own, tokenizer = self.settings, self.encoder.tokenizer
        return partial(Network.untrained, own.model, labels, own.seed, tokenizer, half=own.half, goal=goal)


@contextmanager
def model_draft(
    run: Run, target: Path, kind: Written, identity: dict[str, Any]
) -> Iterator[tuple[Path, Path]]:
    """The workspace, perhaps of an interrupted run like this one, and the folder that becomes `target`."""
    overwrite = run.options.overwrite
    with (
        locked(target),
        workspace_for(
            target, "training-run", identity, overwrite, lambda own: bool(last_checkpoint(own))
        ) as workspace,
        tempfile.TemporaryDirectory() as scratch,
    ):
        remove_folder(draft := (Path(scratch) if is_uri(workspace) else workspace) / MODEL_FOLDER)
        draft.mkdir()
        yield workspace, draft
        check_output(target, kind, overwrite)
        commit(draft, target)


def encoded_rows(
    run: Run, rows: LabelledRows, recipe: ShortenerSpec | None, encoding: Callable[..., list[Step]]
) -> tuple[Rows, ShortenerSpec | None]:
    """`encoding` gives the steps for the recipe, once that is fitted. They run when the rows are read."""
    if recipe is not None and recipe.needs_fitting:
        recipe = fit_guide(recipe, rows.part(TRAIN), rows.columns, run.progress, rows.rows["training"])
    run.progress.step("Tokenising" if recipe is None else "Shortening", rows.total)
    return rows.held.map([*encoding(recipe), Step.ready(without_texts)], rows.total), recipe


def train_network(
    run: Run,
    workspace: Path,
    encoded: Rows,
    sizes: dict[str, int],
    labels: list[str],
    settings: TrainSettings,
    load: Callable[..., Any],
    goal: TrainingObjective | None = None,
    calibrates: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """Gives the folder of the trained weights, and the history. `load` makes the `Learner` for a device."""
    # Imported here, so that other jobs don't load torch for it.
    from lengthwise.actors.fine_tuning.worker import TrainingJob
    from lengthwise.methods.learning.loop import steps_per_epoch

    run.engine.require_visible([workspace, *filter(Path.is_absolute, [Path(settings.model)])])
    every = getattr(run.options, "checkpoint_steps", CHECKPOINT_STEPS)
    total_steps = steps_per_epoch(sizes["training"], settings) * settings.epochs
    if (workers := run.engine.training_workers()) > settings.batch_size:
        run.progress.warn(
            f"Only {settings.batch_size:,} of {workers:,} workers will train, since they share each batch of "
            f"{settings.batch_size:,} rows. To use all, raise --batch-size to a multiple of {workers:,}."
        )
    with _shuffled(encoded, Shuffle(workspace / "rows", [*sizes.values()]), settings, run.progress) as rows:
        run.progress.step("Starting the workers")
        windows = dict(zip(sizes, rows.windows, strict=True))
        job = TrainingJob(settings, load, labels, sizes, windows, workspace, every, goal, calibrates)
        run.engine.train(job, min(workers, settings.batch_size), _StepBar(run.progress, total_steps))
    checkpoint = last_checkpoint(workspace)
    assert checkpoint is not None
    history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
    return checkpoint / MODEL_FOLDER, history | {"rows_cut": rows.cut}


@contextmanager
def _shuffled(
    rows: Rows, shuffle: Shuffle, settings: TrainSettings, progress: Progress
) -> Iterator[Shuffled]:
    """In the workspace, where they outlive any node."""

    def reports() -> Iterator[pa.Table]:
        for report in rows.map_batches(shuffle, shuffle_batch_rows(sum(shuffle.sizes))).tables():
            yield report
            progress.advance(sum(report["rows"].to_pylist()))

    remove_folder(shuffle.folder)  # a killed run's
    make_folder(shuffle.folder)
    try:
        yield Shuffled.of(shuffle, reports(), window_rows(settings.batch_size))
    finally:
        remove_folder(shuffle.folder)


def finish_model_folder(
    folder: Path,
    kind: Written,
    rows: LabelledRows,
    settings: TrainSettings,
    max_length: int,
    recipe: ShortenerSpec | None,
    own_record: dict[str, Any],
) -> None:
    """Beside the weights go the tokenizer, the shortener, the card and the record."""
    from_pretrained("AutoTokenizer", settings.model, model_max_length=max_length).save_pretrained(folder)
    if recipe is not None:
        recipe.save(folder, with_scorer=True)
    record = {
        "labels": rows.labels,
        "integer_labels": pa.types.is_integer(rows.label_type),
        "label_type": str(rows.label_type),
        "rows": rows.rows,
        "settings": settings.stored(),
        **own_record,
        "shortener": recipe and recipe.settings.stored(),
    }
    write_model_card(folder, kind, record)
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    write_record(folder / RECORD_FILE, kind, record | {"files": sorted(files | {RECORD_FILE})})


@dataclass
class _StepBar:
    progress: Progress
    total: int
    reached: int | None = None

    def __call__(self, step: int, words: str) -> None:
        if self.reached is not None and words:
            self.progress.advance(step - self.reached, words)
        else:
            if self.reached is not None:
                self.progress.notice(f"A worker was lost or added. Training goes on from step {step:,}.")
            elif step:
                self.progress.notice(f"Continuing an interrupted run from step {step:,} of {self.total:,}.")
            self.progress.step("Training", self.total, "steps", done=step)
        self.reached = step


def training_figures(target: Path, rows: LabelledRows, history: dict[str, Any]) -> dict[str, Any]:
    """Those that every kind of model reports."""
    return {
        "output": str(target),
        "labels": rows.labels,
        "rows": rows.rows,
        "validation": history.get("validation") or (history["epochs"][-1] if history["epochs"] else None),
        "workers": len(history["worker_digests"]) or 1,
        **{name: history[name] for name in ("steps", "resumed_from_step", "tokens", "training_seconds")},
        "tokens_per_second": history["tokens"] / history["training_seconds"],
    }
