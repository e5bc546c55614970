"""A transformers classifier on its device."""

from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lengthwise.core.errors import UsageError
from lengthwise.methods.batching import TokenBudget
from lengthwise.methods.last_layer import trim_last_layer
from lengthwise.methods.model_files import from_pretrained
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints

_AUTO_CLASS = "AutoModelForSequenceClassification"


class Network:
    def __init__(self, model: Any, tokenizer: Tokenizer, device: torch.device, half: bool) -> None:
        self.model, self.tokenizer, self.device, self.half = model.to(device), tokenizer, device, half
        self.budget = TokenBudget.for_device(device)
        trim_last_layer(model)
        old_gpu = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.half_dtype = torch.float16 if old_gpu else torch.bfloat16
        if model.config.pad_token_id is None:
            model.config.pad_token_id = tokenizer.pad_id

    @classmethod
    def untrained(
        cls,
        name: str,
        labels: list[str],
        seed: int,
        tokenizer: Tokenizer,
        device: torch.device,
        half: bool | None,
    ) -> Self:
        """A pretrained encoder under a new head, which the seed decides."""
        torch.manual_seed(seed)
        model = from_pretrained(
            _AUTO_CLASS,
            name,
            id2label=dict(enumerate(labels)),
            label2id={label: number for number, label in enumerate(labels)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
        return cls(model, tokenizer, device, device.type == "cuda" if half is None else half)

    @classmethod
    def trained(cls, name: str, tokenizer: Tokenizer, device: torch.device, half: bool) -> Self:
        model, loading = from_pretrained(_AUTO_CLASS, name, dtype=torch.float32, output_loading_info=True)
        if loading["missing_keys"]:
            raise UsageError(f"{name!r} has no trained classifier on top. Make one with `lengthwise train`.")
        return cls(model, tokenizer, device, half)

    def inputs(self, sequences: Sequences, rows: Ints) -> dict[str, Tensor]:
        """Padded to the longest of these rows, and no further."""
        ids, types, mask, _ = sequences.padded(rows, self.model.config.pad_token_id)
        arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        if self.tokenizer.uses_types:
            arrays["token_type_ids"] = types
        return {
            name: torch.from_numpy(array).to(self.device, non_blocking=True) for name, array in arrays.items()
        }

    def precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.half_dtype, enabled=self.half)

    @torch.no_grad()
    def probabilities(self, sequences: Sequences) -> NDArray[np.float32]:
        """A row for each sequence, in their order."""
        self.model.eval()
        independent = self.model.config.problem_type == "multi_label_classification"

        def work(rows: Ints) -> NDArray[np.float32]:
            logits = self.model(**self.inputs(sequences, rows)).logits.float()
            return (logits.sigmoid() if independent else logits.softmax(-1)).cpu().numpy()

        found = np.empty((len(sequences.lengths), self.model.config.num_labels), np.float32)
        with self.precision():
            for rows, batch in self.budget.run(sequences.lengths, work):
                found[rows] = batch
        return found
