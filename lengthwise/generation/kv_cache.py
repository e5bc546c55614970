"""A key-value cache that grows in place. transformers' own is copied whole for every new token."""

from typing import Any

from torch import Tensor
from transformers import Cache, DynamicCache, DynamicLayer

_SPARE_TOKENS = 32


def preallocated_cache(config: Any) -> Cache:
    """Return a cache whose full-attention layers grow in place. Other kinds of layers are unchanged."""
    usual = DynamicCache(config=config).layers
    return Cache(layers=[_PreallocatedLayer() if type(layer) is DynamicLayer else layer for layer in usual])


class _PreallocatedLayer(DynamicLayer):
    """A cache layer whose `keys` and `values` are views of longer buffers."""

    buffers: tuple[Tensor, ...] = ()

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
            self.buffers = (keys[:, :, :0], values[:, :, :0])
        old = self.get_seq_length()
        new = old + keys.shape[2]
        if new > self.buffers[0].shape[2]:
            self.buffers = tuple(_longer(buffer[:, :, :old], new + _SPARE_TOKENS) for buffer in self.buffers)
        for buffer, added in zip(self.buffers, (keys, values), strict=True):
            buffer[:, :, old:new] = added
        return self._set_length(new)

    def batch_select_indices(self, indices: Tensor) -> None:
        self.buffers = tuple(buffer[indices] for buffer in self.buffers)
        self._set_length(self.get_seq_length())

    def _set_length(self, length: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (buffer[:, :, :length] for buffer in self.buffers)
        return self.keys, self.values


def _longer(filled: Tensor, length: int) -> Tensor:
    rows, heads, used, width = filled.shape
    buffer = filled.new_empty(rows, heads, length, width)
    buffer[:, :, :used] = filled
    return buffer
