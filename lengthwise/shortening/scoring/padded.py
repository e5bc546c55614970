"""The first layer's attention on a GPU: tables in torch, and padded, length-sorted batches."""

import math
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from lengthwise.core.arrays import Ints
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.inference import Inference, to_device
from lengthwise.networks.inputs import Sequences
from lengthwise.shortening.scoring.tables import MAX_TABLE_BYTES, FirstLayer, centred
from lengthwise.text.tokens import Scores

_BUILD_ROWS = 2048  # tables are built in slices, to hold no second copy of the embeddings
_VALUE_WIDTH = 8  # the narrowest that a GPU's fused kernels take


def column_sums(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Return the attention that each token gets from all heads and real queries. Logits are in base 2.

    Attention's output is the softmax times the values. So its gradient with respect to the values, given
    ones for the real queries, holds the softmax's column sums, and a fused kernel never stores that matrix.
    """
    values = keys.new_zeros(*keys.shape[:-1], _VALUE_WIDTH, requires_grad=True)
    with torch.enable_grad():
        output = scaled_dot_product_attention(queries, keys, values, mask[:, None, None], scale=math.log(2))
    is_real = mask[:, None, :, None].to(output.dtype).expand_as(output).contiguous()
    (gradient,) = torch.autograd.grad(output, values, is_real)
    return gradient[..., 0].sum(1, dtype=torch.float32)


class PaddedFirstLayer:
    """Computes the first layer's attention from the tables A and B, which `tables` explains."""

    def __init__(self, layer: FirstLayer, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        def moved(array: Scores) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.heads, self.positions, self.segments = layer.heads, layer.positions, layer.segments
        self.device = device
        in_float32 = cache(partial(PaddedFirstLayer, layer, device)) if dtype == torch.float16 else None
        self.inference = Inference(self, TokenBudget.for_device(device), in_float32)
        projection, partners = moved(layer.projection), moved(layer.partners)
        position_embeddings = moved(layer.position_embeddings)
        self.position_rows = (position_embeddings @ projection).to(dtype)
        self.position_variance = moved(layer.position_variance)
        self.query_bias = moved(layer.query_bias).to(dtype).view(self.heads, 1, -1)

        # If A would be too large, it and the covariances are computed for each batch, from the embeddings.
        count, width = layer.words.shape
        direct = 4 * count * (2 * width + partners.shape[1]) > MAX_TABLE_BYTES
        self.projection = projection.to(dtype) if direct else None
        self.token_rows = torch.empty(count, width if direct else 2 * width, device=device, dtype=dtype)
        self.token_variance = torch.empty(count, device=device)
        self.covariance = (
            position_embeddings if direct else torch.empty(count, partners.shape[1], device=device)
        )
        for start in range(0, count, _BUILD_ROWS):
            rows = slice(start, start + _BUILD_ROWS)
            words = moved(centred(layer.words[rows]))
            self.token_rows[rows] = words if direct else words @ projection
            self.token_variance[rows] = words.square().mean(1)
            if not direct:
                self.covariance[rows] = words @ partners

    @torch.inference_mode(False)  # a caller's mode would forbid the gradient
    def __call__(self, sequences: Sequences) -> Scores:
        return self.inference.tokens(sequences, lambda scorer, rows: scorer._batch(sequences, rows))

    def _batch(self, sequences: Sequences, rows: Ints) -> Tensor:
        ids, types, mask = (to_device(array, self.device) for array in sequences.padded(rows, pad_id=0)[:3])
        size, length = ids.shape
        positions = torch.arange(length, device=self.device)
        position_ids = types.clamp(max=self.segments - 1) * self.positions + positions
        both = self._normalised(ids.flatten(), position_ids.flatten())
        queries, keys = both.view(size, length, 2, self.heads, -1).permute(2, 0, 3, 1, 4)
        return column_sums(queries + self.query_bias, keys, mask)

    def _normalised(self, ids: Tensor, position_ids: Tensor) -> Tensor:
        """Return `(A[ids] + B[position_ids]) / sigma`: the queries and keys, without their bias."""
        both = self.token_rows.index_select(0, ids)
        if self.projection is None:
            segment_columns = self.positions + position_ids // self.positions
            covariance = (
                self.covariance[ids, position_ids % self.positions] + self.covariance[ids, segment_columns]
            )
        else:
            covariance = 2 * (both * self.covariance[position_ids]).mean(-1)
            both = both @ self.projection
        both += self.position_rows[position_ids]
        variance = self.token_variance[ids] + self.position_variance[position_ids] + covariance
        both *= variance.rsqrt()[:, None]
        return both
