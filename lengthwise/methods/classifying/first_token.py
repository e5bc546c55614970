"""Sparing a classifier's last layer the tokens that its head never reads.

These heads read the first token alone, so the last layer needs one query, and one row of feed-forward.
Logits and gradients stay the same, and nearly a whole layer's work goes.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

_FAMILIES = {"bert", "roberta", "xlm-roberta", "camembert"}


def trim_last_layer(model: Any) -> None:
    config = model.config
    if config.model_type in _FAMILIES and not config.is_decoder and not config.chunk_size_feed_forward:
        attention = model.base_model.encoder.layer[-1].attention
        attention.forward = partial(_attend_from_first_token, attention)


def _attend_from_first_token(
    attention: Any, hidden: Tensor, attention_mask: Tensor | None = None, **_: Any
) -> tuple[Tensor, None]:
    own, first = attention.self, hidden[:, :1]
    query, key, value = (
        projected.unflatten(-1, (own.num_attention_heads, -1)).transpose(1, 2)
        for projected in (own.query(first), own.key(hidden), own.value(hidden))
    )
    mask = None if attention_mask is None else attention_mask[:, :, :1]
    dropout = own.dropout.p if own.training else 0.0
    attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout)
    return attention.output(attended.transpose(1, 2).flatten(2), first), None
