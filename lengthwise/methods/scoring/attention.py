"""The attention scorer: whole texts, in windows where they pass the model's limit."""

from collections.abc import Callable

import numpy as np
import torch

from lengthwise.core.shortening_settings import ShortenSettings
from lengthwise.methods.devices import inference_dtype, pick_device
from lengthwise.methods.model_files import read_config
from lengthwise.methods.model_inputs import Sequences, frame, windows
from lengthwise.methods.scoring.any_layer import Layers
from lengthwise.methods.scoring.first_layer import CachedFirstLayer, PaddedFirstLayer
from lengthwise.methods.scoring.tables import Tables, has_tables
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Scores, Tokens

ColumnSums = Callable[[Sequences], Scores]

# Attention's memory is quadratic: one text of 8,192 tokens would take 3 GB a layer.
_LONGEST_WINDOW = 2048


class AttentionScorer:
    def __init__(self, column_sums: ColumnSums, tokenizer: Tokenizer) -> None:
        self.column_sums, self.tokenizer = column_sums, tokenizer

    def __call__(self, tokens: Tokens) -> Scores:
        template = self.tokenizer.template(tokens.sides)
        room = min(self.tokenizer.limit, _LONGEST_WINDOW) - template.size
        sequences, origins, places = frame(tokens.ids, *windows(tokens.bounds, tokens.sides, room), template)
        sums = self.column_sums(sequences)
        scores = np.empty((*sums.shape[:-1], len(tokens.ids)), np.float32)
        scores[..., origins] = sums[..., places]
        return scores


def load(settings: ShortenSettings, tokenizer: Tokenizer, device: str | None) -> AttentionScorer:
    return AttentionScorer(load_column_sums(settings, tokenizer, pick_device(device)), tokenizer)


def load_column_sums(settings: ShortenSettings, tokenizer: Tokenizer, device: torch.device) -> ColumnSums:
    dtype = inference_dtype(device, settings.half)
    config = read_config(settings.model)
    if settings.layer != 1 or not has_tables(config):
        return Layers(settings.model, tokenizer, settings.layer, device, dtype)
    if device.type == "cpu":  # always float32, which is the faster here
        return CachedFirstLayer(Tables.build(settings.model, config, device))
    return PaddedFirstLayer(Tables.build(settings.model, config, device, dtype))
