"""What each training worker does."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lengthwise.actors.encoding import stored_examples
from lengthwise.actors.fine_tuning.checkpoints import (
    HISTORY_FILE,
    MODEL_FOLDER,
    STATE_FILE,
    last_checkpoint,
    new_checkpoint,
)
from lengthwise.actors.fine_tuning.shuffled_rows import Window
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.classifying.calibration import Calibration, TrainingObjective, calibrate
from lengthwise.methods.classifying.metrics import softmax, tally_answers
from lengthwise.methods.learning.dealing import dealt
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.learning.learner import Learner
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.model_files import quietly

_NEWS_SECONDS = 0.5


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    load: Callable[[torch.device], Learner]
    labels: list[str]
    rows: dict[str, int]  # by part
    windows: dict[str, list[Window]]
    workspace: Path
    checkpoint_steps: int
    goal: TrainingObjective | None  # with one, a classifier keeps its best epoch
    calibrates: bool


class TrainingWorker:
    """The first worker calls `tell`: at its start without words."""

    def __init__(self, job: TrainingJob, device: torch.device, tell: Callable[[int, str], None]) -> None:
        self.job, self.tell = job, tell
        self.network = job.load(device)
        self.training = Training(self.network, job.settings, job.rows["training"])
        self.history: dict[str, Any] = {"training_seconds": 0.0, "epochs": []}
        if checkpoint := last_checkpoint(job.workspace):
            with (checkpoint / STATE_FILE).open("rb") as state:
                self.training.restore(state)
            self.history = json.loads((checkpoint / HISTORY_FILE).read_text(encoding="utf-8"))
        self.history["resumed_from_step"] = self.training.step

    def run(self) -> None:
        training = self.training
        started = told = time.perf_counter()
        self._tell("")
        for step in training.run(lambda: self._windows("training")):
            now = time.perf_counter()
            self.history["training_seconds"] += now - started
            if now - told > _NEWS_SECONDS:
                self._tell(f"loss {training.losses[-1][1]:.3f}" if training.losses else "loss pending")
                told = now
            epoch_ended = step % training.epoch_steps == 0
            if epoch_ended and self.job.rows["validation"]:
                self.history["epochs"].append({"step": step} | self._judge("validation"))
                if goal := self.job.goal:
                    training.keep_if_best(self.history["epochs"][-1][goal.metric.replace("-", "_")])
            if step < training.total_steps and (epoch_ended or step % self.job.checkpoint_steps == 0):
                self._save(final=False)
            started = time.perf_counter()
        if training.best and "best_epoch" not in self.history:  # or else the run had ended already
            self.history["best_epoch"] = epoch = training.best["step"] // training.epoch_steps
            self.history["validation"] = self.history["epochs"][epoch - 1]
            if self.job.goal and self.job.calibrates:
                self._calibrate(self.job.goal, self.network)
        self.history |= {
            "test": self._judge("test") if self.job.rows["test"] else None,
            "steps": training.step,
            "tokens": training.tokens,
            "losses": training.losses,
            "learning_rate": training.peak_rate,
            "worker_digests": self._agreed_digests(),
        }
        self._save(final=True)

    def _windows(self, name: str, most: int | None = None) -> Iterator[Examples]:
        """Those that it is this worker's turn to read."""
        for window in self.job.windows[name][self.training.rank : most : self.training.workers]:
            yield stored_examples(window.read(), self.job.labels)

    def _shares(self, name: str, most: int | None = None) -> Iterator[Examples]:
        """Of each window, every nth row from this worker's rank on."""
        workers = self.training.workers
        deals = (
            [window.take(np.arange(rank, len(window), workers)) for rank in range(workers)]
            for window in self._windows(name, most)
        )
        return dealt(deals, self.training.rank, workers)

    def _judge(self, name: str) -> dict[str, Any]:
        self._tell(f"judging the {name} rows")
        training, tally = self.training, sum(map(self.network.tally, self._shares(name)))
        return self.network.scores(training.summed(torch.as_tensor(tally)).numpy())

    def _calibrate(self, goal: TrainingObjective, network: Any) -> None:
        """On the first window of validation rows, which are in random order."""
        self._tell("calibrating")
        training, (share,) = self.training, self._shares("validation", most=1)
        rows = len(self.job.windows["validation"][0])
        own = slice(training.rank, None, training.workers)
        logits, truths = torch.zeros(rows, len(self.job.labels)), torch.zeros(rows, dtype=torch.int64)
        logits[own], truths[own] = map(torch.from_numpy, (network.logits(share.sequences), share.classes))
        found, classes = training.summed(logits).numpy(), training.summed(truths).numpy()
        fitted = calibrate([found], classes, goal)
        # The first worker's figures for all, since processors differ in their last digits.
        scale, *offsets = training.summed(
            torch.tensor(fitted.scales + fitted.offsets) * (not training.rank)
        ).tolist()
        absorbed = network.absorb(Calibration([scale], offsets))
        scores = (
            self._judge("validation")
            if rows < self.job.rows["validation"]
            else network.scores(tally_answers(softmax(absorbed([found])), classes))
        )
        self.history["validation"] = self.history["validation"] | scores
        self.history["calibration"] = asdict(absorbed)

    def _agreed_digests(self) -> list[str]:
        """Workers that fail to share gradients raise no error by themselves: each just has its own model."""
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
