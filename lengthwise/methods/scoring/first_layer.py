"""The first layer's attention, summed over heads and query rows, with no forward pass."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn.functional import embedding_bag

from lengthwise.methods.batching import TokenBudget
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.scoring.tables import Tables
from lengthwise.methods.tokens import Ints, Scores, positions_within

_CACHED_LOGITS = 128 * 1024  # half a megabyte, which stays in a core's own cache
_SAFE_SUMS = (1e-25, 1e25)
_SIGMA_TOKENS = 8192


class PaddedFirstLayer:
    """For GPUs: padded, length-sorted batches."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.device = tables.token_rows.device
        self.budget = TokenBudget.for_device(self.device)

    @torch.inference_mode()
    def __call__(self, sequences: Sequences) -> Scores:
        scores = np.empty(len(sequences.ids), np.float32)
        for _, (places, sums) in self.budget.run(sequences.lengths, lambda at: self._batch(sequences, at)):
            scores[places] = sums
        return scores

    def _batch(self, sequences: Sequences, chosen: Ints) -> tuple[Ints, Scores]:
        tables = self.tables
        *arrays, flat_places = sequences.padded(chosen, pad_id=0)
        ids, types, mask = (torch.from_numpy(array).to(self.device) for array in arrays)
        size, length = ids.shape
        places = tables.places(torch.arange(length, device=self.device), types).flatten()
        both = tables.token_parts(ids.flatten())
        both += tables.place_rows[places]
        both *= tables.inverse_sigma(ids.flatten(), places)[:, None]
        queries, keys = both.view(size, length, 2, tables.heads, -1).permute(2, 0, 3, 1, 4)
        queries = (queries + tables.query_bias.view(tables.heads, 1, -1)) * math.log(2)
        logits = (queries @ keys.mT).masked_fill_(~mask[:, None, None, :], -math.inf)
        by_query = logits.softmax(-1).sum(1, dtype=torch.float32)
        return flat_places, (by_query * mask[:, :, None]).sum(1)[mask].cpu().numpy()


class CachedFirstLayer:
    """For CPUs: no padding, and slices that stay in the cache. A text's scores never depend on its batch."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.blas = ThreadpoolController()

    @torch.inference_mode()
    def __call__(self, sequences: Sequences) -> Scores:
        tables = self.tables
        ids = torch.from_numpy(sequences.ids).long()
        positions = torch.from_numpy(positions_within(sequences.bounds))
        places = tables.places(positions, torch.from_numpy(sequences.types).long())
        slices = zip(ids.split(_SIGMA_TOKENS), places.split(_SIGMA_TOKENS), strict=True)
        scales = torch.cat([tables.inverse_sigma(*part) for part in slices])[:, None]

        scores = np.zeros(len(ids), np.float32)
        logits = np.empty(max(_CACHED_LOGITS, tables.positions**2), np.float32)
        bounds = list(pairwise(sequences.bounds.tolist()))
        # Threads of numpy's BLAS gain nothing on products this small, and would fight torch's for cores.
        with self.blas.limit(limits=1, user_api="blas"), np.errstate(over="ignore"):
            for (start, end), both in zip(
                bounds, self._queries_and_keys(ids, places, scales, bounds), strict=True
            ):
                self._add_column_sums(both, logits, scores[start:end])
        return scores

    def _queries_and_keys(
        self, ids: Tensor, places: Tensor, scales: Tensor, bounds: list[tuple[int, int]]
    ) -> Iterator[Tensor]:
        tables = self.tables
        if tables.stacked is None:
            for start, end in bounds:
                both = tables.token_parts(ids[start:end]).add_(tables.place_rows[places[start:end]])
                both.mul_(scales[start:end])[:, : len(tables.query_bias)] += tables.query_bias
                yield both
            return
        # A weighted sum of three rows for each token, in one pass over memory.
        last = torch.full_like(ids, len(tables.stacked) - 1)
        rows = torch.stack([ids, places + len(tables.token_rows), last], dim=1).flatten()
        weights = torch.cat([scales, scales, torch.ones_like(scales)], dim=1).flatten()
        firsts = torch.arange(0, 3 * tables.positions, 3)
        for start, end in bounds:
            own = slice(3 * start, 3 * end)
            yield embedding_bag(
                rows[own], tables.stacked, firsts[: end - start], mode="sum", per_sample_weights=weights[own]
            )

    def _add_column_sums(self, both: Tensor, room: Scores, sums: Scores) -> None:
        length, heads = len(both), self.tables.heads
        split = both.numpy().reshape(length, 2, heads, -1)
        queries, keys = split[:, 0].transpose(1, 0, 2), split[:, 1].transpose(1, 2, 0)
        ones = np.ones(length, np.float32)
        step = max(1, _CACHED_LOGITS // length**2)
        for head in range(0, heads, step):
            some = slice(head, head + step)
            logits = room[: len(queries[some]) * length**2].reshape(-1, length, length)
            weights = logits.reshape(-1, length)
            # Softmax subtracts each row's maximum only to stay in range, so skip that unless it is needed.
            for careful in (False, True):
                np.matmul(queries[some], keys[some], out=logits)
                if careful:
                    weights -= weights.max(axis=1, keepdims=True)
                torch.from_numpy(weights).exp2_()
                totals = weights @ ones
                if _SAFE_SUMS[0] < totals.min() and totals.max() < _SAFE_SUMS[1]:
                    break
            sums += np.reciprocal(totals) @ weights
