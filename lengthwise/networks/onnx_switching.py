"""Running a network in torch until it has had enough work to repay tracing, and then in ONNX Runtime.

Both compute in float32, so the answers differ only by rounding.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch

from lengthwise.core.scratch import scratch_folder
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.onnx_tracing import Traceable

# Tokens times weights. On that much work ONNX Runtime saves about as many seconds as tracing takes: 6,000
# tokens for BERT base. A count, unlike a clock, makes the same choice in every run.
WORK_TO_REPAY = 5e11

_TOLERANCE = 1e-3


class SwitchingNetwork:
    """Gives a network's outputs. One that fails the check of its trace stays in torch."""

    def __init__(self, network: Traceable) -> None:
        self._untraced: Traceable | None = network
        self._forward: Callable[[Sequences], np.ndarray] = network.forward
        layers = (module for module in network.model.modules() if not isinstance(module, torch.nn.Embedding))
        self._weights = sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
        self._tokens = 0
        self._lock = threading.Lock()

    def __call__(self, sequences: Sequences) -> np.ndarray:
        self.expect(len(sequences.ids))
        return self._forward(sequences)

    def expect(self, tokens: int) -> None:
        """Count tokens that are to come, and trace the network once there are enough."""
        with self._lock:
            self._tokens += tokens
            if self._untraced is None or self._tokens * self._weights < WORK_TO_REPAY:
                return
            network, self._untraced = self._untraced, None
            with suppress(Exception), scratch_folder() as folder:
                self._forward = network.trace(folder / "model.onnx", _TOLERANCE).logits


def fastest_forward(network: Traceable) -> Callable[[Sequences], np.ndarray]:
    """Return a function that runs the network. Only float32 on a CPU gains by ONNX Runtime."""
    weight = next(network.model.parameters())
    is_float32_on_cpu = weight.device.type == "cpu" and weight.dtype == torch.float32
    return SwitchingNetwork(network) if is_float32_on_cpu else network.forward
