"""The loop that runs a model over many sequences without leaving its device idle."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lengthwise.core.arrays import Ints, Mask, bounds_of
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.devices import inference_dtype
from lengthwise.networks.inputs import Sequences

Floats = NDArray[np.float32]
Work = Callable[[Any, Ints], Tensor]  # a model and the indices of a batch's sequences, to its output

_PLAIN_ENCODERS = {"bert", "roberta", "xlm-roberta", "camembert", "distilbert"}


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device. Pinned memory lets the copy start without waiting for the GPU."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_plain_encoder(model: Any) -> bool:
    """Return whether every token of a transformers model attends to all others, with no bias by position."""
    return model.config.model_type in _PLAIN_ENCODERS and not getattr(model.config, "is_decoder", False)


def attention_mask(model: Any, mask: Mask, device: torch.device) -> Tensor | None:
    """Return a padded batch's attention mask for a transformers model.

    Given a 2D mask, transformers synchronises with the device to see whether anything is masked. Common
    encoders get the final 4D mask instead, which avoids that wait.
    """
    if not is_plain_encoder(model) or model.config._attn_implementation != "sdpa":
        return to_device(mask.astype(np.int64), device)
    return None if mask.all() else to_device(mask[:, None, None, :], device)


def to_host(tensors: list[Tensor]) -> list[Floats]:
    """Fetch tensors in one copy, and so with one wait for their device."""
    if not tensors:
        return []
    joined = torch.cat([tensor.flatten() for tensor in tensors]).float().cpu().numpy()
    parts = np.split(joined, bounds_of([tensor.numel() for tensor in tensors])[1:-1])
    return [part.reshape(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


class Inference:
    """Runs length-sorted batches under a token budget, and fetches all of their outputs at once.

    A GPU works through its queue while the host pads the next batch. So a `Work` sends its inputs with
    `to_device`, and reads no value back. With `in_float32`, which gives the model in full precision, any
    batch whose output is not finite is run again.
    """

    def __init__(self, model: Any, budget: TokenBudget, in_float32: Callable[[], Any] | None = None) -> None:
        self.model, self.budget, self.in_float32 = model, budget, in_float32

    @classmethod
    def load(cls, load: Callable[[torch.dtype], Any], device: torch.device, half: bool | None) -> Self:
        """Load the model with `load(dtype)`. A float32 copy is loaded only after float16 overflows."""

        @cache
        def model_in(dtype: torch.dtype) -> Any:
            return load(dtype).to(device).eval()

        dtype = inference_dtype(device, half)
        in_float32 = (lambda: model_in(torch.float32)) if dtype == torch.float16 else None
        return cls(model_in(dtype), TokenBudget.for_device(device), in_float32)

    def rows(self, lengths: Ints, work: Work, width: int) -> Floats:
        """Return a row of `width` numbers for each sequence, in their order."""
        outputs = np.empty((len(lengths), width), np.float32)
        for rows, output in self.batches(lengths, work):
            outputs[rows] = output
        return outputs

    def tokens(self, sequences: Sequences, work: Work, *leading: int) -> Floats:
        """Return a value for each token. A batch's output must have the shape (*leading, rows, tokens)."""
        outputs = np.empty((*leading, len(sequences.ids)), np.float32)
        for rows, output in self.batches(sequences.lengths, work):
            mask, indices = sequences.layout(rows)
            outputs[..., indices] = output[..., mask]
        return outputs

    def batches(self, lengths: Ints, work: Work) -> list[tuple[Ints, Floats]]:
        """Return the indices of each batch's sequences, and its output, which may have any shape."""
        finished = []
        for rows, output in self._run(self.model, np.arange(len(lengths)), lengths, work):
            if self.in_float32 is None or np.isfinite(output).all():
                finished.append((rows, output))
            else:
                finished += self._run(self.in_float32(), rows, lengths, work)
        return finished

    @torch.no_grad()
    def _run(self, model: Any, rows: Ints, lengths: Ints, work: Work) -> list[tuple[Ints, Floats]]:
        queued = list(self.budget.run(lengths[rows], lambda batch: work(model, rows[batch])))
        outputs = to_host([output for _, output in queued])
        return [(rows[batch], output) for (batch, _), output in zip(queued, outputs, strict=True)]
