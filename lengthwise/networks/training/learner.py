"""What the training loop asks of a model."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lengthwise.core.arrays import Ints
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples


def half_is_faster(device: torch.device) -> bool:
    """Return whether mixed precision is faster here.

    A CPU without bfloat16 instructions emulates them, slower than float32.
    """
    if device.type != "cpu":
        return device.type == "cuda"
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


class Learner(ABC):
    """A transformers model on its device. A `half` of None means mixed precision where that is faster."""

    def __init__(self, model: Any, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> None:
        self.model, self.tokenizer, self.device = model.to(device), tokenizer, device
        self.half = half_is_faster(device) if half is None else half
        config = model.config
        self.budget = TokenBudget.for_training(device, config.num_hidden_layers, config.hidden_size)
        old_gpu = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.half_dtype = torch.float16 if old_gpu else torch.bfloat16

    def precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.half_dtype, enabled=self.half)

    def attention_for_training(self) -> AbstractContextManager[Any]:
        """Choose the attention kernel.

        On a CPU, the fused kernel's bfloat16 backward pass is slower than plain matrix products.
        """
        return sdpa_kernel(SDPBackend.MATH) if self.half and self.device.type == "cpu" else nullcontext()

    @abstractmethod
    def targets(self, window: Examples, rows: Ints) -> int:
        """Return the number of predictions that the loss of these rows sums over."""

    @abstractmethod
    def summed_loss(self, module: torch.nn.Module, window: Examples, rows: Ints) -> torch.Tensor:
        """Return the summed loss of these rows.

        `module` is the model, or its DistributedDataParallel wrapper.
        """
