"""The training loop, for one worker or many.

Batches are formed alike for any number of workers, and each worker takes its share of every batch. So no
row is dropped to even out shards, no worker waits on another's longer texts, and a step's batch depends
on the seed alone: a run resumes exactly, with any number of workers.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import distributed

from lengthwise.core.errors import LengthwiseError
from lengthwise.core.hashing import stable_hash
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.training.examples import Examples, length_grouped
from lengthwise.networks.training.learner import Learner
from lengthwise.networks.training.sharding import BatchInfo, Shard, scatter, shards_of

_CURVE_POINTS = 200
_MAX_GRADIENT_NORM = 1.0


def steps_per_epoch(rows: int, settings: TrainSettings) -> int:
    return -(-rows // settings.batch_size)


class TrainingLoop:
    def __init__(self, network: Learner, settings: TrainSettings, rows: int) -> None:
        self.network, self.settings = network, settings
        shared = distributed.is_available() and distributed.is_initialized()
        self.rank, self.workers = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
        self.module = network.model
        for layer in network.model.modules():
            if settings.dropout is not None and isinstance(layer, torch.nn.Dropout):
                layer.p = settings.dropout
        if self.workers > 1:
            # Buffers never change, and a worker that repeats a slice must not wait on the others for them.
            self.module = torch.nn.parallel.DistributedDataParallel(
                network.model, find_unused_parameters=True, forward_sync_buffers=False
            )

        self.epoch_steps = steps_per_epoch(rows, settings)
        self.total_steps = self.epoch_steps * settings.epoch_count
        self.peak_rate = settings.rate_for(network.model.config.hidden_size)
        parameters = list(network.model.parameters())
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, self.peak_rate, fused=True)
        scaled = network.half and network.half_dtype == torch.float16
        self.scaler = torch.amp.GradScaler(network.device.type, enabled=scaled)

        self.step = self.tokens = 0
        self.losses: list[tuple[int, float]] = []  # a step, and the mean loss since the point before
        self.recent_loss = torch.zeros(2, device=network.device)  # its sum, and its targets
        self.best: dict[str, Any] | None = None  # the best model's score ("merit"), step and weights
        self.stopped = False

    @property
    def has_ended(self) -> bool:
        return self.stopped or self.step == self.total_steps

    @property
    def epochs_since_best(self) -> int:
        return 0 if self.best is None else (self.step - self.best["step"]) // self.epoch_steps

    def run(self, windows: Callable[[], Iterable[Examples]]) -> Iterator[int]:
        """Continue training from `self.step`, and yield after each step.

        `windows` returns one pass over this worker's windows: with n workers, every nth, starting at its
        rank.
        """
        if self.stopped:
            return
        for epoch in range(self.step // self.epoch_steps, self.settings.epoch_count):
            reached = epoch * self.epoch_steps
            for shard in scatter(self._sharded_windows(windows(), epoch), self.rank, self.workers):
                for batch in shard.batches():
                    reached += 1
                    if reached > self.step:
                        self._learn(shard.examples, batch)
                        self.tokens += batch.tokens
                        yield self.step
                    if self.stopped:
                        return

    def _sharded_windows(self, windows: Iterable[Examples], epoch: int) -> Iterator[list[Shard]]:
        for turn, window in enumerate(windows):
            random = np.random.default_rng([self.settings.seed, epoch, turn * self.workers + self.rank])
            batches = length_grouped(window.sequences.lengths, self.settings.batch_size, random)
            yield shards_of(window, batches, self.network.targets, self.workers)

    def _learn(self, examples: Examples, batch: BatchInfo) -> None:
        network = self.network
        if not network.model.training:
            self.module.train()
        for group in self.optimizer.param_groups:
            group["lr"] = self._rate()
        while (loss := self._backward(examples, batch)) is None:
            self.optimizer.zero_grad()
        self.recent_loss[0] += loss
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(network.model.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.step += 1
        self.recent_loss[1] += 0 if batch.is_idle else network.targets(examples, batch.rows)
        if self.step % max(5, self.total_steps // _CURVE_POINTS) == 0 or self.step % self.epoch_steps == 0:
            self._record_loss()

    def _backward(self, examples: Examples, batch: BatchInfo) -> torch.Tensor | None:
        """Compute a batch's gradients, and return its summed loss.

        Return None if memory ran out, to retry in smaller slices.
        """
        network = self.network
        rows, longest = batch.rows, batch.longest
        weight = 0.0 if batch.is_idle else 1.0
        self._seed_dropout()
        # In slices under the token budget, which bounds memory and keeps a CPU's work in its cache.
        slices = np.array_split(rows, min(len(rows), -(-len(rows) * longest // network.budget.tokens)))
        share = self.workers / batch.targets
        total = torch.zeros((), device=network.device)
        is_syncing = False
        try:
            for part in slices:
                with nullcontext() if part is slices[-1] or self.workers == 1 else self.module.no_sync():
                    with network.attention_for_training():
                        loss = network.summed_loss(self.module, examples, part) * weight
                    is_syncing = self.workers > 1 and part is slices[-1]  # a sync can't be retried
                    self.scaler.scale(loss * share).backward()
                total += loss.detach()
        except torch.OutOfMemoryError:
            if is_syncing or len(slices[0]) == 1:
                raise LengthwiseError(
                    "The device ran out of memory. Lower --batch-size or --max-length."
                ) from None
            network.budget.tokens = len(slices[0]) * longest // 2
            return None
        return total

    def _seed_dropout(self) -> None:
        device = self.network.device
        generator = (
            torch.cuda.default_generators[device.index or 0]
            if device.type == "cuda"
            else torch.default_generator
        )
        generator.manual_seed(stable_hash(self.settings.seed, self.step, self.rank))

    def _rate(self) -> float:
        warmup = self.settings.warmup
        warmup_steps = math.ceil(warmup * self.total_steps if warmup < 1 else warmup)
        if self.step < warmup_steps:
            return self.peak_rate * (self.step + 1) / warmup_steps
        return self.peak_rate * (self.total_steps - self.step) / (self.total_steps - warmup_steps)

    def _record_loss(self) -> None:
        total, targets = self.summed(self.recent_loss).tolist()
        self.recent_loss.zero_()
        if not math.isfinite(total):
            raise LengthwiseError(f"The loss is not a number at step {self.step}. Lower --learning-rate.")
        if targets:
            self.losses.append((self.step, total / targets))

    def summed(self, values: torch.Tensor) -> torch.Tensor:
        """Sum a tensor over all workers."""
        values = values.to(self.network.device, copy=True)
        if self.workers > 1:
            distributed.all_reduce(values)
        return values.cpu()

    def keep_if_best(self, epoch_score: float) -> None:
        """Keep the weights if this epoch is the best so far, or ties with it.

        After the last epoch, restore the best.
        """
        if self.best is None or epoch_score >= self.best["merit"]:
            self.best = {"merit": epoch_score, "step": self.step}
            if not self.has_ended:
                weights = self.network.model.state_dict()
                self.best["weights"] = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        if self.has_ended:
            self.stop()

    def stop(self) -> None:
        """End the run at this step, with the best weights so far. Every worker must call it."""
        self.stopped = True
        if self.best and (weights := self.best.pop("weights", None)):
            self.network.model.load_state_dict(weights)

    def save(self, path: Path) -> None:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        figures = {"step": self.step, "tokens": self.tokens, "losses": self.losses, "best": self.best}
        torch.save(parts | figures | {"stopped": self.stopped}, path)

    def restore(self, file: BinaryIO) -> None:
        state = torch.load(file, "cpu", weights_only=True)
        for name, part in self._stateful().items():
            if state[name]:  # a run begun in bfloat16 has no loss scale for float16 to go on from
                part.load_state_dict(state[name])
        self.step, self.tokens, self.losses = state["step"], state["tokens"], state["losses"]
        self.best = state.get("best")
        self.stopped = state.get("stopped", False)

    def _stateful(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer | torch.amp.GradScaler]:
        return {"model": self.network.model, "optimizer": self.optimizer, "scaler": self.scaler}
