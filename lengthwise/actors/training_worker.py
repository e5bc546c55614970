"""What each Ray Train worker does."""

import hashlib
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray.train
import torch
from ray.util.queue import Queue

from lengthwise.actors.encoding import stored_examples
from lengthwise.actors.process import limit_threads, loading_for_good
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.learning.examples import Examples, window_rows
from lengthwise.methods.learning.learner import Learner
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.model_files import quietly

STATE_FILE, HISTORY_FILE, MODEL_FOLDER = "state.pt", "history.json", "model"

_NEWS_SECONDS = 0.5


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    load: Callable[[torch.device], Learner]
    labels: list[str]
    rows: dict[str, int]  # by the name of the dataset
    threads: int
    on_gpu: bool
    checkpoint_steps: int
    news: Queue  # of (step, words), for the driver's progress bar


def run_worker(config: dict[str, TrainingJob]) -> None:
    _Worker(config["job"]).run()


class _Worker:
    def __init__(self, job: TrainingJob) -> None:
        from ray.train.torch import get_device

        limit_threads(job.threads)
        self.job, settings = job, job.settings
        device = get_device() if job.on_gpu else torch.device("cpu")
        with loading_for_good():
            self.network = job.load(device)
        self.training = Training(self.network, settings, job.rows["training"])
        self.history: dict[str, Any] = {"training_seconds": 0.0, "epochs": []}
        if checkpoint := ray.train.get_checkpoint():
            with checkpoint.as_directory() as folder:
                self.training.restore(Path(folder, STATE_FILE))
                self.history = json.loads(Path(folder, HISTORY_FILE).read_text(encoding="utf-8"))
        self.history["resumed_from_step"] = self.training.step

    def run(self) -> None:
        training = self.training
        started = told = time.perf_counter()
        self._tell("")
        for step in training.run(lambda: self._windows("training")):
            now = time.perf_counter()
            self.history["training_seconds"] += now - started
            if now - told > _NEWS_SECONDS and training.losses:
                self._tell(f"loss {training.losses[-1][1]:.3f}")
                told = now
            epoch_ended = step % training.epoch_steps == 0
            if epoch_ended and self.job.rows["validation"]:
                self.history["epochs"].append({"step": step} | self._judge("validation"))
            if step < training.total_steps and (epoch_ended or step % self.job.checkpoint_steps == 0):
                self._report(final=False)
            started = time.perf_counter()
        self.history |= {
            "test": self._judge("test") if self.job.rows["test"] else None,
            "steps": training.step,
            "tokens": training.tokens,
            "losses": training.losses,
            "learning_rate": training.peak_rate,
            "worker_digests": self._agreed_digests(),
        }
        self._report(final=True)

    def _windows(self, name: str) -> Iterator[Examples]:
        rows = window_rows(self.job.settings.batch_size)
        for table in ray.train.get_dataset_shard(name).iter_batches(batch_size=rows, batch_format="pyarrow"):
            yield stored_examples(table, self.job.labels)

    def _judge(self, name: str) -> dict[str, Any]:
        self._tell(f"judging the {name} rows")
        training = self.training
        tally = sum(
            self.network.tally(window.take(np.arange(training.rank, len(window), training.workers)))
            for window in self._windows(name)
        )
        return self.network.scores(training.summed(torch.as_tensor(tally)).numpy())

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

    def _report(self, final: bool) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if self.training.rank == 0:
                self.training.save(Path(folder, STATE_FILE))
                Path(folder, HISTORY_FILE).write_text(json.dumps(self.history), encoding="utf-8")
                if final:
                    with quietly():
                        self.network.model.save_pretrained(Path(folder, MODEL_FOLDER))
            checkpoint = ray.train.Checkpoint.from_directory(folder) if self.training.rank == 0 else None
            ray.train.report({"step": self.training.step}, checkpoint=checkpoint)

    def _tell(self, words: str) -> None:
        if self.training.rank == 0:
            self.job.news.put_nowait((self.training.step, words))
