"""Skipping, in the last layer, the tokens that a model's head never reads.

Logits and gradients don't change.

transformers has no interface for this, so it rests on how BERT's layers are built. See `pyproject.toml`.
"""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor

_FAMILIES = {"bert", "roberta", "xlm-roberta", "camembert"}


def trim_last_layer(classifier: Any) -> None:
    """Make the last layer compute only the first token, which is all that a classification head reads."""
    if attention := _last_attention(classifier):
        attention.forward = partial(_attend_from_first_token, attention)


def only_at(model: Any, rows: Tensor, columns: Tensor) -> AbstractContextManager[Any]:
    """Return a context in which the model outputs only the tokens at (`rows`, `columns`), as one sequence."""

    def after_attention(module: Any, inputs: Any, output: tuple[Any, ...]) -> tuple[Any, ...]:
        return output[0][rows, columns][None], *output[1:]

    def before_head(module: Any, inputs: Any, output: Any) -> None:
        output.last_hidden_state = output.last_hidden_state[rows, columns][None]

    if attention := _last_attention(model):
        return attention.register_forward_hook(after_attention)
    return model.base_model.register_forward_hook(before_head)


def _last_attention(model: Any) -> Any:
    """Return the last layer's attention module, or None unless the model is built like BERT."""
    config = model.config
    if config.model_type in _FAMILIES and not config.is_decoder and not config.chunk_size_feed_forward:
        return model.base_model.encoder.layer[-1].attention
    return None


def _attend_from_first_token(
    attention: Any, hidden: Tensor, attention_mask: Tensor | None = None, **_: Any
) -> tuple[Tensor, None]:
    heads = attention.self
    first = hidden[:, :1]
    query, key, value = (
        projected.unflatten(-1, (heads.num_attention_heads, -1)).transpose(1, 2)
        for projected in (heads.query(first), heads.key(hidden), heads.value(hidden))
    )
    mask = None if attention_mask is None else attention_mask[:, :, :1]
    dropout = heads.dropout.p if heads.training else 0.0
    attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout)
    return attention.output(attended.transpose(1, 2).flatten(2), first), None
