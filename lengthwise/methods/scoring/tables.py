"""The first layer's queries and keys, from tables.

They depend on token, position and segment alone. Centring is linear, so LayerNorm followed by the
projection is `(A[token] + B[place]) / sigma + c`, where a place is a position in a segment.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from lengthwise.core.errors import UsageError
from lengthwise.methods.model_files import read_tensors
from lengthwise.methods.tokenizer import OFFSET_POSITIONS

MAX_TABLE_BYTES = 512 * 2**20
_BUILD_ROWS = 2048  # tables are built in slices, to hold no second copy of the embeddings

_EMBEDDINGS = {
    "words": ("embeddings.word_embeddings.weight",),
    "positions": ("embeddings.position_embeddings.weight",),
    "segments": ("embeddings.token_type_embeddings.weight",),
    "gain": ("embeddings.LayerNorm.weight", "embeddings.LayerNorm.gamma"),
    "shift": ("embeddings.LayerNorm.bias", "embeddings.LayerNorm.beta"),
}
_PROJECTIONS = {
    "query": ("layer.0.attention.self.query.weight", "layer.0.attention.q_lin.weight"),
    "query_bias": ("layer.0.attention.self.query.bias", "layer.0.attention.q_lin.bias"),
    "key": ("layer.0.attention.self.key.weight", "layer.0.attention.k_lin.weight"),
}
_FAMILIES = {"bert", "roberta", "xlm-roberta", "camembert", "distilbert"}


def has_tables(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in _FAMILIES
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


@dataclass(frozen=True)
class Tables:
    """Queries are scaled so that a query times a key is the attention logit in base 2."""

    heads: int
    positions: int
    segments: int
    place_rows: Tensor  # B
    place_variance: Tensor  # with LayerNorm's epsilon
    query_bias: Tensor  # c. The keys' own adds one number to a whole row of logits, which softmax ignores.
    token_rows: Tensor  # A, or the centred embeddings where A would be too large
    token_variance: Tensor
    covariance: Tensor  # twice each token's with each position and segment, or else the centred places
    projection: Tensor | None  # present when projecting directly
    stacked: Tensor | None  # or else A, B and c in one table, whose first rows are `token_rows`

    @classmethod
    def build(
        cls, model: str, config: dict[str, Any], device: torch.device, dtype: torch.dtype = torch.float32
    ) -> Self:
        weights = _read_weights(model)
        heads = config.get("num_attention_heads") or config.get("n_heads", 12)
        words, width = weights["words"], weights["words"].shape[1]
        skipped = config.get("pad_token_id", 1) + 1 if config["model_type"] in OFFSET_POSITIONS else 0
        positions = _centred(weights["positions"][skipped:])
        segments = _centred(weights.get("segments", torch.zeros(1, width)))
        places = (segments[:, None] + positions).flatten(0, 1)

        scale = math.log2(math.e) / math.sqrt(width // heads)
        query, key = weights["query"].float() * scale, weights["key"].float()
        projection = (torch.cat([query, key]) * weights["gain"].float()).T.contiguous()
        query_bias = query @ weights["shift"].float() + weights["query_bias"].float() * scale

        partners = torch.cat([positions, segments]).T * (2 / width)
        direct = 4 * len(words) * (2 * width + partners.shape[1]) > MAX_TABLE_BYTES
        place_rows, bias_row = places @ projection, torch.cat([query_bias, torch.zeros(width)])[None]
        shape = (len(words), width) if direct else (len(words) + len(places) + 1, 2 * width)
        stacked = torch.empty(shape, device=device, dtype=dtype)
        if not direct:
            stacked[len(words) :] = torch.cat([place_rows, bias_row])
        token_rows = stacked[: len(words)]
        token_variance = torch.empty(len(words), device=device)
        covariance = (
            places.to(device) if direct else torch.empty(len(words), partners.shape[1], device=device)
        )
        for start in range(0, len(words), _BUILD_ROWS):
            rows = slice(start, start + _BUILD_ROWS)
            centred = _centred(words[rows])
            token_rows[rows] = centred if direct else centred @ projection
            token_variance[rows] = centred.square().mean(1)
            if not direct:
                covariance[rows] = centred @ partners
        return cls(
            heads=heads,
            positions=len(positions),
            segments=len(segments),
            place_rows=place_rows.to(device, dtype),
            place_variance=(places.square().mean(1) + config.get("layer_norm_eps", 1e-12)).to(device),
            query_bias=query_bias.to(device, dtype),
            token_rows=token_rows,
            token_variance=token_variance,
            covariance=covariance,
            projection=projection.to(device, dtype) if direct else None,
            stacked=None if direct else stacked,
        )

    def places(self, positions: Tensor, types: Tensor) -> Tensor:
        return types.clamp(max=self.segments - 1) * self.positions + positions

    def inverse_sigma(self, ids: Tensor, places: Tensor) -> Tensor:
        """One over LayerNorm's standard deviation, for flat ids and places."""
        if self.projection is None:
            segment_columns = self.positions + places // self.positions
            covariance = self.covariance[ids, places % self.positions] + self.covariance[ids, segment_columns]
        else:
            covariance = 2 * (self.token_rows[ids] * self.covariance[places]).mean(-1)
        return (self.token_variance[ids] + self.place_variance[places] + covariance).rsqrt()

    def token_parts(self, ids: Tensor) -> Tensor:
        """`A[ids]`, as a new tensor."""
        rows = self.token_rows.index_select(0, ids)
        return rows if self.projection is None else rows @ self.projection


def _centred(rows: Tensor) -> Tensor:
    rows = rows.float()
    return rows - rows.mean(-1, keepdim=True)


def is_in_tables(name: str) -> bool:
    return any(map(name.endswith, (_EMBEDDINGS | _PROJECTIONS).values()))


def _read_weights(model: str) -> dict[str, Tensor]:
    endings = _EMBEDDINGS | _PROJECTIONS
    stored = read_tensors(model, is_in_tables)
    weights = {role: stored[name] for role, ends in endings.items() for name in stored if name.endswith(ends)}
    if missing := [ends[0] for role, ends in endings.items() if role not in weights and role != "segments"]:
        raise UsageError(f"The checkpoint of {model!r} lacks {', '.join(missing)}. Is it complete?")
    return weights
