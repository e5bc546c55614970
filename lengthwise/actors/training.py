"""What each training worker does, and the checkpoints that it leaves for either engine."""

import hashlib
import json
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from lengthwise.actors.encoding import stored_examples
from lengthwise.core.errors import LengthwiseError
from lengthwise.core.locations import children, copy_folder, is_uri, remove_folder, write_whole
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.learning.examples import Examples, window_rows
from lengthwise.methods.learning.learner import Learner
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.model_files import quietly

STATE_FILE, HISTORY_FILE, MODEL_FOLDER = "state.pt", "history.json", "model"

_RUN, _LATEST = "run", "latest"
_NEWS_SECONDS = 0.5


def last_checkpoint(workspace: Path) -> Path | None:
    run = workspace / _RUN
    if (run / _LATEST).is_file():
        return run / (run / _LATEST).read_text(encoding="utf-8")
    if (snapshot := run / "checkpoint_manager_snapshot.json").is_file():  # format version 1
        latest = json.loads(snapshot.read_text(encoding="utf-8"))["latest_checkpoint_result"]
        return latest and run / latest["checkpoint_dir_name"]
    return None


@contextmanager
def _new_checkpoint(workspace: Path) -> Iterator[Path]:
    """A folder on disk to fill. It counts once it is whole and named in `latest`, and then the others go."""
    folder = workspace / _RUN / f"checkpoint_{uuid.uuid4().hex}"
    if is_uri(folder):
        with tempfile.TemporaryDirectory() as draft:
            yield Path(draft)
            copy_folder(Path(draft), folder)
    else:
        folder.mkdir(parents=True)
        yield folder
    write_whole(folder.with_name(_LATEST), folder.name)
    for other in children(folder.parent):
        if other.name.startswith("checkpoint_") and other.name != folder.name and other.is_dir():
            remove_folder(other)


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    load: Callable[[torch.device], Learner]
    labels: list[str]
    rows: dict[str, int]  # by part
    workspace: Path
    checkpoint_steps: int


class TrainingWorker:
    """`batches` gives one pass over a part's rows, so many at a time. The first worker calls `tell`."""

    def __init__(
        self,
        job: TrainingJob,
        device: torch.device,
        batches: Callable[[str, int], Iterator[pa.Table]],
        tell: Callable[[int, str], None],
    ) -> None:
        self.job, self.batches, self.tell = job, batches, tell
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
            if now - told > _NEWS_SECONDS and training.losses:
                self._tell(f"loss {training.losses[-1][1]:.3f}")
                told = now
            epoch_ended = step % training.epoch_steps == 0
            if epoch_ended and self.job.rows["validation"]:
                self.history["epochs"].append({"step": step} | self._judge("validation"))
            if step < training.total_steps and (epoch_ended or step % self.job.checkpoint_steps == 0):
                self._save(final=False)
            started = time.perf_counter()
        self.history |= {
            "test": self._judge("test") if self.job.rows["test"] else None,
            "steps": training.step,
            "tokens": training.tokens,
            "losses": training.losses,
            "learning_rate": training.peak_rate,
            "worker_digests": self._agreed_digests(),
        }
        self._save(final=True)

    def _windows(self, name: str) -> Iterator[Examples]:
        for table in self.batches(name, window_rows(self.job.settings.batch_size)):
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

    def _save(self, final: bool) -> None:
        if self.training.rank:
            return
        with _new_checkpoint(self.job.workspace) as folder:
            self.training.save(folder / STATE_FILE)
            (folder / HISTORY_FILE).write_text(json.dumps(self.history), encoding="utf-8")
            if final:
                with quietly():
                    self.network.model.save_pretrained(folder / MODEL_FOLDER)

    def _tell(self, words: str) -> None:
        if self.training.rank == 0:
            self.tell(self.training.step, words)
