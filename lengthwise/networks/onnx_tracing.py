"""Tracing a torch model into a float32 ONNX graph, and checking the graph against the model."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lengthwise.core.arrays import bounds_of
from lengthwise.networks.inference import is_plain_encoder
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import quietly
from lengthwise.networks.onnx_inference import RUNTIME_OPS, ExportedNetwork
from lengthwise.networks.tokenizer import Tokenizer

Run = Callable[[Any, dict[str, Tensor]], Tensor]  # a model and a padded batch, to a row for each sequence

_MAX_CHECKED_TOKENS = 8192  # at which a base model's attention takes 3 GB, growing with the square
_FUSED_ATTENTION = "lengthwise_onnx"


@dataclass(frozen=True)
class Traceable:
    """A network on the CPU, in float32, with what is needed to trace it."""

    model: Any
    transformer: Any  # the transformers model within it, or the model itself
    run: Run
    forward: Callable[[Sequences], np.ndarray]  # gives in torch what the graph must give
    tokenizer: Tokenizer

    def trace(self, path: Path, tolerance: float) -> ExportedNetwork:
        """Write the graph to `path`, and return it loaded. Raise an error if it differs from the model.

        Tracing can freeze a branch that depends on the input's shape, so several lengths are compared.
        """
        expected = [(rows, self.forward(rows)) for rows in _rows_of_many_lengths(self.tokenizer)]
        self._write(path)
        traced = ExportedNetwork(path, self.tokenizer.limit)
        for rows, outputs in expected:
            if not np.allclose(traced.logits(rows), outputs, atol=tolerance * min(np.abs(outputs).max(), 1)):
                raise ValueError(f"its graph gives other answers for texts of {rows.lengths.max():,} tokens")
        return traced

    def _write(self, path: Path) -> None:
        """A plain encoder's graph takes no padding. It then needs no mask, and its attention can be fused."""
        tokenizer, is_plain = self.tokenizer, is_plain_encoder(self.transformer)
        example = _random_rows(tokenizer, [11, 11 if is_plain else 7])
        ids, types, mask, _ = example.padded(np.arange(2), tokenizer.pad_id)
        inputs = {"input_ids": ids} | ({} if is_plain else {"attention_mask": mask.astype(np.int64)})
        if tokenizer.uses_types:
            inputs["token_type_ids"] = types
        graph = _Graph(self.model, self.run, list(inputs), tokenizer.pad_id).eval()
        with (
            warnings.catch_warnings(action="ignore"),
            quietly(),
            torch.no_grad(),
            _attention_fused(self.transformer, is_plain),
        ):
            # The tracing exporter takes a tenth of the time of the newer one, and the check covers its risk.
            torch.onnx.export(
                graph,
                tuple(map(torch.from_numpy, inputs.values())),
                str(path),  # given a Path, torch writes no model of over 2 GiB
                input_names=list(inputs),
                output_names=["logits"],
                dynamic_axes={name: {0: "rows", 1: "tokens"} for name in inputs} | {"logits": {0: "rows"}},
                opset_version=17,
                custom_opsets={RUNTIME_OPS: 1},
                dynamo=False,
            )


class _Graph(torch.nn.Module):
    def __init__(self, model: Any, run: Run, names: list[str], pad_id: int) -> None:
        super().__init__()
        self.model, self.run, self.names, self.pad_id = model, run, names, pad_id

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.names, tensors, strict=True))
        mask = inputs.setdefault("attention_mask", torch.ones_like(tensors[0]))
        return self.run(self.model, inputs | {"input_ids": tensors[0].masked_fill(mask == 0, self.pad_id)})


class _MultiHeadAttention(torch.autograd.Function):
    """Attention without a mask, which is traced as ONNX Runtime's one operator for it."""

    @staticmethod
    def forward(_: Any, query: Tensor, key: Tensor, value: Tensor, heads: int, scale: float) -> Tensor:
        parts = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
        attended = torch.nn.functional.scaled_dot_product_attention(*parts, scale=scale)  # type: ignore[misc]
        return attended.transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        name = f"{RUNTIME_OPS}::MultiHeadAttention"
        return graph.op(name, query, key, value, num_heads_i=heads, scale_f=scale).setType(query.type())


def _attend(
    _: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    joined = (part.transpose(1, 2).flatten(2) for part in (query, key, value))
    return _MultiHeadAttention.apply(*joined, int(query.shape[1]), scaling), None


@contextmanager
def _attention_fused(transformer: Any, is_wanted: bool) -> Iterator[None]:
    from transformers import AttentionInterface

    before = transformer.config._attn_implementation
    if is_wanted:
        AttentionInterface.register(_FUSED_ATTENTION, _attend)
        transformer.set_attn_implementation(_FUSED_ATTENTION)
    try:
        yield
    finally:
        if is_wanted:
            transformer.set_attn_implementation(before)


def _rows_of_many_lengths(tokenizer: Tokenizer) -> list[Sequences]:
    """Return random inputs of several lengths.

    The longest come first, since BigBird permanently switches its attention type after a short text.
    """
    longest = min(tokenizer.limit, _MAX_CHECKED_TOKENS)
    return [
        _random_rows(tokenizer, lengths) for lengths in ([longest], [longest // 2 + 1], [3, 5, 5, 8, 100])
    ]


def _random_rows(tokenizer: Tokenizer, lengths: list[int]) -> Sequences:
    bounds = bounds_of(np.minimum(lengths, tokenizer.limit))
    words = np.setdiff1d(np.arange(tokenizer.size), [*tokenizer.special_ids, tokenizer.pad_id])
    return Sequences(
        bounds, np.random.default_rng(0).choice(words, bounds[-1]), np.zeros(bounds[-1], np.int8)
    )
