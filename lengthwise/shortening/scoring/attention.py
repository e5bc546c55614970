"""The attention scorer. It reads whole texts, in several windows if they exceed the model's limit."""

from collections.abc import Callable

import numpy as np

from lengthwise.networks.devices import inference_dtype, means_cpu, pick_device
from lengthwise.networks.inputs import Sequences, frame, windows
from lengthwise.networks.model_files import read_config
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.scoring.tables import FirstLayer, has_tables
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.tokens import Scores, Tokens

ColumnSums = Callable[[Sequences], Scores]

# Attention's memory is quadratic: one text of 8,192 tokens would take 3 GB a layer.
_LONGEST_WINDOW = 2048


class AttentionScorer:
    def __init__(self, column_sums: ColumnSums, tokenizer: Tokenizer) -> None:
        self.column_sums, self.tokenizer = column_sums, tokenizer

    def __call__(self, tokens: Tokens) -> Scores:
        template = self.tokenizer.template(tokens.texts_per_row)
        window_tokens = min(self.tokenizer.limit, _LONGEST_WINDOW) - template.size
        sequences, origins, positions = frame(
            tokens.ids, *windows(tokens.bounds, tokens.texts_per_row, window_tokens), template
        )
        sums = self.column_sums(sequences)
        scores = np.empty((*sums.shape[:-1], len(tokens.ids)), np.float32)
        scores[..., origins] = sums[..., positions]
        return scores


def load(settings: ShortenSettings, tokenizer: Tokenizer, device: str | None) -> AttentionScorer:
    return AttentionScorer(_column_sums(settings, tokenizer, device), tokenizer)


def _column_sums(settings: ShortenSettings, tokenizer: Tokenizer, name: str | None) -> ColumnSums:
    """Return the fastest implementation for the model and device.

    The imports are lazy, so that each implementation loads numba or torch, and not both.
    """
    config = read_config(settings.model)
    by_tables = settings.layer == 1 and has_tables(config)
    if by_tables and means_cpu(name):  # always in float32
        from lengthwise.shortening.scoring.fused import FusedFirstLayer

        return FusedFirstLayer(FirstLayer.read(settings.model, config))
    from lengthwise.shortening.scoring.any_layer import Layers
    from lengthwise.shortening.scoring.padded import PaddedFirstLayer

    device = pick_device(name)
    dtype = inference_dtype(device, settings.half)
    if by_tables:
        return PaddedFirstLayer(FirstLayer.read(settings.model, config), device, dtype)
    return Layers(settings.model, tokenizer, settings.layer, device, dtype)
