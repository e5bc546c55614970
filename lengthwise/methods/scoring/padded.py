"""The first layer's attention on a GPU: tables in torch, and padded, length-sorted batches."""

import math

import numpy as np
import torch
from torch import Tensor

from lengthwise.methods.batching import TokenBudget
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.scoring.tables import MAX_TABLE_BYTES, FirstLayer, centred
from lengthwise.methods.tokens import Ints, Scores

_BUILD_ROWS = 2048  # tables are built in slices, to hold no second copy of the embeddings


class PaddedFirstLayer:
    def __init__(self, layer: FirstLayer, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        def moved(array: Scores) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.heads, self.positions, self.segments = layer.heads, layer.positions, layer.segments
        self.device, self.budget = device, TokenBudget.for_device(device)
        projection, partners, places = moved(layer.projection), moved(layer.partners), moved(layer.places)
        self.place_rows, self.place_variance = (places @ projection).to(dtype), moved(layer.place_variance)
        self.query_bias = moved(layer.query_bias).to(dtype).view(self.heads, 1, -1)

        # Where A would be too large, the centred words and places stand in for it and for the covariances.
        count, width = layer.words.shape
        direct = 4 * count * (2 * width + partners.shape[1]) > MAX_TABLE_BYTES
        self.projection = projection.to(dtype) if direct else None
        self.token_rows = torch.empty(count, width if direct else 2 * width, device=device, dtype=dtype)
        self.token_variance = torch.empty(count, device=device)
        self.covariance = places if direct else torch.empty(count, partners.shape[1], device=device)
        for start in range(0, count, _BUILD_ROWS):
            rows = slice(start, start + _BUILD_ROWS)
            words = moved(centred(layer.words[rows]))
            self.token_rows[rows] = words if direct else words @ projection
            self.token_variance[rows] = words.square().mean(1)
            if not direct:
                self.covariance[rows] = words @ partners

    @torch.inference_mode()
    def __call__(self, sequences: Sequences) -> Scores:
        scores = np.empty(len(sequences.ids), np.float32)
        for _, (places, sums) in self.budget.run(sequences.lengths, lambda at: self._batch(sequences, at)):
            scores[places] = sums
        return scores

    def _batch(self, sequences: Sequences, chosen: Ints) -> tuple[Ints, Scores]:
        *arrays, flat_places = sequences.padded(chosen, pad_id=0)
        ids, types, mask = (torch.from_numpy(array).to(self.device) for array in arrays)
        size, length = ids.shape
        places = types.clamp(max=self.segments - 1) * self.positions + torch.arange(
            length, device=self.device
        )
        both = self._normalised(ids.flatten(), places.flatten())
        queries, keys = both.view(size, length, 2, self.heads, -1).permute(2, 0, 3, 1, 4)
        queries = (queries + self.query_bias) * math.log(2)
        logits = (queries @ keys.mT).masked_fill_(~mask[:, None, None, :], -math.inf)
        by_query = logits.softmax(-1).sum(1, dtype=torch.float32)
        return flat_places, (by_query * mask[:, :, None]).sum(1)[mask].cpu().numpy()

    def _normalised(self, ids: Tensor, places: Tensor) -> Tensor:
        """`(A[ids] + B[places]) / sigma`."""
        both = self.token_rows.index_select(0, ids)
        if self.projection is None:
            segment_columns = self.positions + places // self.positions
            covariance = self.covariance[ids, places % self.positions] + self.covariance[ids, segment_columns]
        else:
            covariance = 2 * (both * self.covariance[places]).mean(-1)
            both = both @ self.projection
        both += self.place_rows[places]
        both *= (self.token_variance[ids] + self.place_variance[places] + covariance).rsqrt()[:, None]
        return both
