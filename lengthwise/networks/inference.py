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
Work = Callable[[Any, Ints], Tensor]  # a model and the numbers of a batch's sequences, to its output

_PLAIN_ENCODERS = {"bert", "roberta", "xlm-roberta", "camembert", "distilbert"}


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array without waiting for a GPU to finish its work, which takes pinned memory."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def attention_mask(model: Any, mask: Mask, device: torch.device) -> Tensor | None:
    """Give a padded batch's mask for a transformers model.

    transformers would wait for the device, to see whether anything is masked. The usual encoders are
    spared that by a mask in its final form.
    """
    config = model.config
    is_plain = config.model_type in _PLAIN_ENCODERS and not getattr(config, "is_decoder", False)
    if not is_plain or config._attn_implementation != "sdpa":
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
        """`load` gives the model in a precision. It is asked for a second one only after an overflow."""

        @cache
        def model_in(dtype: torch.dtype) -> Any:
            return load(dtype).to(device).eval()

        dtype = inference_dtype(device, half)
        in_float32 = (lambda: model_in(torch.float32)) if dtype == torch.float16 else None
        return cls(model_in(dtype), TokenBudget.for_device(device), in_float32)

    def rows(self, lengths: Ints, work: Work, width: int) -> Floats:
        """Give a row of `width` numbers for each sequence, in their order."""
        outputs = np.empty((len(lengths), width), np.float32)
        for rows, output in self.batches(lengths, work):
            outputs[rows] = output
        return outputs

    def tokens(self, sequences: Sequences, work: Work, *leading: int) -> Floats:
        """Give a number for each token. A batch's output has any `leading` axes, and then its padded rows."""
        outputs = np.empty((*leading, len(sequences.ids)), np.float32)
        for rows, output in self.batches(sequences.lengths, work):
            mask, places = sequences.layout(rows)
            outputs[..., places] = output[..., mask]
        return outputs

    def batches(self, lengths: Ints, work: Work) -> list[tuple[Ints, Floats]]:
        """Give the numbers of each batch's sequences, and its output, which may have any shape."""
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
