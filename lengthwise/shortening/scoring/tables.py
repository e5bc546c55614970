"""What the first layer's queries and keys are made of, so that they can be read from tables.

They depend only on the token, position and segment. Centring is linear, so LayerNorm followed by the
projection is `(A[token] + B[position_id]) / sigma + c`, where a position id stands for a position and a
segment together.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lengthwise.core.errors import UsageError
from lengthwise.networks.model_files import read_arrays
from lengthwise.networks.tokenizer import OFFSET_POSITIONS
from lengthwise.text.tokens import Scores

MAX_TABLE_BYTES = 512 * 2**20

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
    """Return whether a model's first layer can be computed from tables."""
    return (
        config.get("model_type") in _FAMILIES
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def is_in_tables(name: str) -> bool:
    """Return whether the tables need the checkpoint's tensor of this name."""
    return any(map(name.endswith, (_EMBEDDINGS | _PROJECTIONS).values()))


def centred(rows: np.ndarray) -> Scores:
    rows = rows.astype(np.float32, copy=False)
    return rows - rows.mean(-1, keepdims=True)


@dataclass(frozen=True)
class FirstLayer:
    """The weights that the first layer's attention depends on.

    Queries are scaled so that a query times a key is the attention logit in base 2.
    """

    heads: int
    positions: int
    segments: int
    words: np.ndarray  # the embeddings as stored. A is their centred rows times the projection.
    position_embeddings: Scores  # centred. B is these times the projection.
    position_variance: Scores  # with LayerNorm's epsilon
    projection: Scores  # to all queries, then all keys
    query_bias: Scores  # c. The keys' bias shifts a whole row of logits, which softmax ignores.
    # A centred word times these is twice its covariance with each position, then each segment.
    partners: Scores

    @classmethod
    def read(cls, model: str, config: dict[str, Any]) -> Self:
        weights = _read_weights(model)
        words = weights.pop("words")
        weights = {role: weight.astype(np.float32, copy=False) for role, weight in weights.items()}
        heads, width = config.get("num_attention_heads") or config.get("n_heads", 12), words.shape[1]
        skipped = config.get("pad_token_id", 1) + 1 if config["model_type"] in OFFSET_POSITIONS else 0
        positions = centred(weights["positions"][skipped:])
        segments = centred(weights.get("segments", np.zeros((1, width))))
        position_embeddings = (segments[:, None] + positions).reshape(-1, width)
        scale = math.log2(math.e) / math.sqrt(width // heads)
        query = weights["query"] * scale
        return cls(
            heads=heads,
            positions=len(positions),
            segments=len(segments),
            words=words,
            position_embeddings=position_embeddings,
            position_variance=np.square(position_embeddings).mean(1) + config.get("layer_norm_eps", 1e-12),
            projection=(np.vstack([query, weights["key"]]) * weights["gain"]).T,
            query_bias=(query * weights["shift"]).sum(1) + weights["query_bias"] * scale,
            partners=np.vstack([positions, segments]).T * (2 / width),
        )


def _read_weights(model: str) -> dict[str, np.ndarray]:
    endings = _EMBEDDINGS | _PROJECTIONS
    stored = read_arrays(model, is_in_tables)
    weights = {role: stored[name] for role, ends in endings.items() for name in stored if name.endswith(ends)}
    if missing := [ends[0] for role, ends in endings.items() if role not in weights and role != "segments"]:
        raise UsageError(f"The checkpoint of {model!r} lacks {', '.join(missing)}. Is it complete?")
    return weights
