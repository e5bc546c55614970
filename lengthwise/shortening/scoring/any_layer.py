"""Attention sums of any encoder's layers, by a forward pass that stops at the last one needed."""

import torch

from lengthwise.core.arrays import Ints
from lengthwise.core.errors import UsageError
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.inference import Inference, to_device
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import from_pretrained
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.text.tokens import Scores


class Layers:
    """Scores each token by the attention that it receives in a layer, summed over heads and queries."""

    def __init__(
        self, model: str, tokenizer: Tokenizer, last: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        config = from_pretrained("AutoConfig", model)
        config.num_hidden_layers = last
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:last]
        if config.model_type == "big_bird":  # its default is sparse until the first short text
            config.attention_type = "original_full"
        # Only the eager implementation returns attention; the default gives an empty tuple.
        encoder, loading = from_pretrained(
            "AutoModel",
            model,
            config=config,
            attn_implementation="eager",
            dtype=dtype,
            output_loading_info=True,
        )
        if missing := sorted(name for name in loading["missing_keys"] if "pooler" not in name):
            raise UsageError(f"The checkpoint of {model!r} lacks {missing[0]}. Is it complete?")
        self.encoder = encoder.to(device).eval()
        self.tokenizer, self.last, self.device = tokenizer, last, device
        self.inference = Inference(self.encoder, TokenBudget.for_device(device))

    def __call__(self, sequences: Sequences) -> Scores:
        return self.each(sequences)[-1]

    def each(self, sequences: Sequences) -> Scores:
        """Return one row of scores for each layer up to the last."""
        return self.inference.tokens(sequences, lambda _, rows: self._batch(sequences, rows), self.last)

    def _batch(self, sequences: Sequences, rows: Ints) -> torch.Tensor:
        arrays = sequences.padded(rows, self.tokenizer.pad_id)[:3]
        ids, types, mask = (to_device(array, self.device) for array in arrays)
        segments = {"token_type_ids": types} if self.tokenizer.uses_types else {}
        output = self.encoder(input_ids=ids, attention_mask=mask.long(), output_attentions=True, **segments)
        attentions = getattr(output, "attentions", None) or ()
        if [attention.shape[2:] for attention in attentions] != [(ids.shape[1],) * 2] * self.last:
            raise UsageError(
                f"A {self.encoder.config.model_type} model has no attention from every token to every other. "
                "Score with one such as BERT or RoBERTa."
            )
        return torch.stack(
            [(layer.sum(1, dtype=torch.float32) * mask[:, :, None]).sum(1) for layer in attentions]
        )
