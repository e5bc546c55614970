"""A causal language model on its device, and its loss on the text alone."""

import math
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lengthwise.core.arrays import Ints
from lengthwise.networks.inference import Inference, to_device
from lengthwise.networks.model_files import from_pretrained, read_config
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.training.examples import Examples
from lengthwise.networks.training.learner import Learner


def load_language_model(name: str, dtype: torch.dtype = torch.float32) -> Any:
    # gelu_pytorch_tanh computes gelu_new in one kernel instead of eight.
    fused = {key: "gelu_pytorch_tanh" for key, value in read_config(name).items() if value == "gelu_new"}
    return from_pretrained("AutoModelForCausalLM", name, dtype=dtype, **fused)


class LanguageModel(Learner):
    @classmethod
    def pretrained(cls, name: str, tokenizer: Tokenizer, device: torch.device, half: bool | None) -> Self:
        return cls(load_language_model(name), tokenizer, device, half)

    def targets(self, window: Examples, rows: Ints) -> int:
        return int(window.sequences.take(rows).types.sum())

    def summed_loss(self, module: torch.nn.Module, window: Examples, rows: Ints) -> Tensor:
        ids, types, _, _ = window.sequences.padded(rows, self.tokenizer.pad_id)
        learnt = types[:, 1:] > 0
        inputs, kept, targets = (to_device(a, self.device) for a in (ids[:, :-1], learnt, ids[:, 1:][learnt]))
        # The vocabulary head is up to half of the work, and prompts and padding don't need it.
        # Padding comes last, where causal attention never looks, so there is no mask.
        with self.precision():
            logits = module(input_ids=inputs, use_cache=False, logits_to_keep=kept).logits
        return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")

    def tally(self, examples: Examples) -> NDArray[np.float64]:
        """Return the summed loss, tokens and rows of held-out examples, which add up across workers."""
        self.model.eval()
        losses = Inference(self.model, self.budget).batches(
            examples.sequences.lengths, lambda model, rows: self.summed_loss(model, examples, rows)
        )
        loss = sum(float(loss) for _, loss in losses)
        return np.array([loss, examples.sequences.types.sum(), len(examples)], float)

    def scores(self, tally: NDArray[np.float64]) -> dict[str, Any]:
        loss, tokens, rows = tally.tolist()
        return {"rows": int(rows), "loss": loss / tokens, "perplexity": math.exp(loss / tokens)}
