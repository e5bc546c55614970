"""Fine-tuning a network on an engine, from encoded rows. Classifiers and generators share it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lengthwise.actors.fine_tuning.checkpoints import HISTORY_FILE, MODEL_FOLDER, last_checkpoint
from lengthwise.actors.fine_tuning.shuffled_rows import Shuffle, Shuffled
from lengthwise.core.locations import make_folder, remove_folder
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Engine, Rows, shuffle_batch_rows
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.training.examples import window_rows

if TYPE_CHECKING:
    from lengthwise.actors.fine_tuning.worker import EpochEvaluator


@dataclass(frozen=True)
class FineTuning:
    settings: TrainSettings
    load: Callable[..., Any]  # makes the `Learner` for a device
    targets: Callable[[pa.ChunkedArray], np.ndarray]  # from the column of labels
    evaluator: "EpochEvaluator"

    def run(
        self,
        encoded: Rows,
        sizes: Sequence[int],
        engine: Engine,
        progress: Progress,
        workspace: Path,
        checkpoint_steps: int,
    ) -> tuple[Path, dict[str, Any]]:
        """Fine-tune the network, and return the folder of its weights and the training history.

        `sizes` are the numbers of training and validation rows.
        """
        # Imported here, so that other jobs don't load torch for it.
        from lengthwise.actors.fine_tuning.worker import TrainingJob
        from lengthwise.networks.training.loop import steps_per_epoch

        settings = self.settings
        engine.require_visible([workspace, *filter(Path.is_absolute, [Path(settings.model)])])
        if (workers := engine.training_workers()) > settings.batch_size:
            progress.warn(
                f"Only {settings.batch_size:,} of {workers:,} workers will train, since they share each "
                f"batch of {settings.batch_size:,} rows. To use all, raise --batch-size to a multiple of "
                f"{workers:,}."
            )
        with _shuffled(encoded, Shuffle(workspace / "rows", sizes), settings, progress) as rows:
            progress.step("Starting the workers")
            training, validation = rows.windows
            job = TrainingJob(
                settings,
                self.load,
                self.targets,
                self.evaluator,
                training,
                validation,
                workspace,
                checkpoint_steps,
            )
            bar = _StepBar(progress, steps_per_epoch(sizes[0], settings) * settings.epoch_count)
            engine.train(job, min(workers, settings.batch_size), bar)
        checkpoint = last_checkpoint(workspace)
        assert checkpoint is not None
        history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
        return checkpoint / MODEL_FOLDER, history | {"rows_cut": rows.cut}


@contextmanager
def _shuffled(
    rows: Rows, shuffle: Shuffle, settings: TrainSettings, progress: Progress
) -> Iterator[Shuffled]:
    """Write the rows in shuffled order to the workspace, where they survive the loss of a node."""

    def reports() -> Iterator[pa.Table]:
        for report in rows.map_batches(shuffle, shuffle_batch_rows(sum(shuffle.sizes))).tables():
            yield report
            progress.advance(sum(report["rows"].to_pylist()))

    remove_folder(shuffle.folder)  # a killed run may have left it behind
    make_folder(shuffle.folder)
    try:
        yield Shuffled.of(shuffle, reports(), window_rows(settings.batch_size))
    finally:
        remove_folder(shuffle.folder)


@dataclass
class _StepBar:
    """Turns a training worker's reports into a progress bar. An empty message marks a start or a restart."""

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


def loop_figures(history: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fine-tuning statistics that go into a job's result."""
    return {
        **{name: history[name] for name in ("steps", "resumed_from_step", "tokens", "training_seconds")},
        "tokens_per_second": history["tokens"] / history["training_seconds"],
        "workers": len(history["worker_digests"]),
        "best_epoch": history["best_epoch"],
        "best_step": history["best_step"],
    }
