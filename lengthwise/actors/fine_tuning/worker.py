"""What each training worker does."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import torch

from lengthwise.actors.encoding import stored_sequences
from lengthwise.actors.fine_tuning.checkpoints import (
    HISTORY_FILE,
    MODEL_FOLDER,
    STATE_FILE,
    last_checkpoint,
    new_checkpoint,
)
from lengthwise.actors.fine_tuning.shuffled_rows import Window
from lengthwise.actors.labelled_rows import stored_weights
from lengthwise.core.errors import LengthwiseError
from lengthwise.networks.model_files import quietly
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.learner import Learner
from lengthwise.networks.training.loop import TrainingLoop
from lengthwise.networks.training.sharding import scatter

_NEWS_SECONDS = 0.5


class EpochEvaluator(Protocol):
    """Evaluates a network on the validation rows after each epoch."""

    @property
    def patience(self) -> int | None:
        """Training stops after this many epochs without improvement."""

    def tally(self, network: Any, examples: Examples) -> np.ndarray:
        """Return statistics that can be summed over windows and workers."""

    def scores(self, network: Any, tally: np.ndarray) -> dict[str, Any]:
        """Compute the metrics from the summed statistics. They must include `rows` and `loss`."""

    def epoch_score(self, scores: Mapping[str, Any]) -> float | None:
        """Return the score by which the best epoch is chosen. If it is None, the last epoch is kept."""


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    load: Callable[[torch.device], Learner]
    targets: Callable[[pa.ChunkedArray], np.ndarray]
    evaluator: EpochEvaluator
    training_windows: list[Window]
    validation_windows: list[Window]
    workspace: Path
    checkpoint_steps: int


class TrainingWorker:
    """Runs the training loop in one process, with validation and checkpoints.

    The worker of rank 0 reports progress by calling `tell(step, message)`. An empty message marks a start or
    a restart.
    """

    def __init__(self, job: TrainingJob, device: torch.device, tell: Callable[[int, str], None]) -> None:
        self.job, self.tell = job, tell
        self.network = job.load(device)
        self.training = TrainingLoop(self.network, job.settings, sum(map(len, job.training_windows)))
        self.history: dict[str, Any] = {"training_seconds": 0.0, "epochs": []}
        if checkpoint := last_checkpoint(job.workspace):
            with (checkpoint / STATE_FILE).open("rb") as state:
                self.training.restore(state)
            self.history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
        self.history["resumed_from_step"] = self.training.step

    def run(self) -> None:
        training = self.training
        started = last_report = time.perf_counter()
        self._tell("")
        for step in training.run(lambda: self._examples(self.job.training_windows)):
            now = time.perf_counter()
            self.history["training_seconds"] += now - started
            if now - last_report > _NEWS_SECONDS:
                self._tell(f"loss {training.losses[-1][1]:.3f}" if training.losses else "loss pending")
                last_report = now
            epoch_ended = step % training.epoch_steps == 0
            if epoch_ended and self.job.validation_windows:
                self._end_epoch()
            if not training.has_ended and (epoch_ended or step % self.job.checkpoint_steps == 0):
                self._save(final=False)
            started = time.perf_counter()
        best_step = training.best and training.best["step"]
        self.history |= {
            "best_step": best_step,
            "best_epoch": best_step and -(-best_step // training.epoch_steps),
            "epochs_run": -(-training.step // training.epoch_steps),
            "steps": training.step,
            "tokens": training.tokens,
            "losses": training.losses,
            "learning_rate": training.peak_rate,
            "worker_digests": self._agreed_digests(),
        }
        self._save(final=True)

    def _end_epoch(self) -> None:
        self._tell("evaluating the validation rows")
        training, evaluator = self.training, self.job.evaluator
        tally = sum(evaluator.tally(self.network, examples) for examples in self._validation_shards())
        scores = evaluator.scores(self.network, training.summed(torch.as_tensor(tally)).numpy())
        self.history["epochs"].append({"step": training.step} | scores)
        if (epoch_score := evaluator.epoch_score(scores)) is not None:
            training.keep_if_best(epoch_score)
            if evaluator.patience is not None and training.epochs_since_best >= evaluator.patience:
                training.stop()

    def _examples(self, windows: list[Window]) -> Iterator[Examples]:
        """Read the windows whose turn it is for this worker."""
        for window in windows[self.training.rank :: self.training.workers]:
            table = window.read()
            weights = stored_weights(table)
            targets = self.job.targets(table["label"])
            yield Examples(stored_sequences(table), targets, None if (weights == 1).all() else weights)

    def _validation_shards(self) -> Iterator[Examples]:
        """Yield this worker's shard of each validation window: every nth row, starting at its rank."""
        workers = self.training.workers
        shards = (
            [window.take(np.arange(rank, len(window), workers)) for rank in range(workers)]
            for window in self._examples(self.job.validation_windows)
        )
        return scatter(shards, self.training.rank, workers)

    def _agreed_digests(self) -> list[str]:
        """Return a hash of each worker's weights, after checking that all are equal.

        Workers that fail to synchronise gradients raise no error: each just ends with a different model.
        """
        digest = hashlib.sha256()
        for parameter in self.network.model.parameters():
            digest.update(parameter.detach().cpu().numpy().tobytes())
        digests = [digest.hexdigest()[:16]] * self.training.workers
        if self.training.workers > 1:
            torch.distributed.all_gather_object(digests, digests[0])
        if len(set(digests)) > 1:
            raise LengthwiseError("The workers ended with different models. Train with --workers 1.")
        return digests

    def _save(self, final: bool) -> None:
        if self.training.rank:
            return
        with new_checkpoint(self.job.workspace) as folder:
            self.training.save(folder / STATE_FILE)
            (folder / HISTORY_FILE).write_text(json.dumps(self.history), encoding="utf-8")
            if final:
                with quietly():
                    self.network.model.save_pretrained(folder / MODEL_FOLDER)

    def _tell(self, words: str) -> None:
        if self.training.rank == 0:
            self.tell(self.training.step, words)
