"""Length-sorted batches under a token budget that shrinks when memory runs out."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch

from lengthwise.core.arrays import Ints
from lengthwise.core.errors import LengthwiseError
from lengthwise.networks.inputs import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS

Result = TypeVar("Result")

_BASE_MODEL_SIZE = 12 * 768  # layers times width


class TokenBudget:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    @classmethod
    def for_device(cls, device: torch.device) -> "TokenBudget":
        return cls(CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS)

    @classmethod
    def for_training(cls, device: torch.device, layers: int, width: int) -> "TokenBudget":
        """Return a budget for training, which is smaller for a large model on a CPU.

        Training keeps every layer's activations, and a process that runs out of RAM is killed without an
        error to catch.
        """
        budget = cls.for_device(device)
        if device.type == "cpu":
            budget.tokens = min(budget.tokens, budget.tokens * _BASE_MODEL_SIZE // (layers * width))
        return budget

    def run(self, lengths: Ints, work: Callable[[Ints], Result]) -> Iterator[tuple[Ints, Result]]:
        """Call `work` with the indices of each batch, and yield the indices with its result.

        Padding counts against the budget.
        """
        waiting = np.argsort(-lengths, kind="stable")  # longest first, so that a shortage shows early
        while len(waiting):
            longest = max(1, int(lengths[waiting[0]]))
            batch = waiting[: max(1, self.tokens // longest)]
            try:
                result = work(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise LengthwiseError(
                        f"The device has no memory for one text of {longest:,} tokens. "
                        "Use --half, a smaller model, or fewer workers on each GPU."
                    ) from None
                self.tokens = len(batch) * longest // 2
                continue
            yield batch, result
            waiting = waiting[len(batch) :]
