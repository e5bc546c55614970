"""A sentence-transformers model that is run on token ids. Only this module of the stage needs torch."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer
from torch import Tensor

from lengthwise.classification.stages.embeddings.inputs import EmbeddingInputs
from lengthwise.core.arrays import Ints
from lengthwise.core.errors import UsageError
from lengthwise.networks.devices import pick_device
from lengthwise.networks.inference import Floats, Inference, attention_mask, to_device
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import on_disk, opening, quietly
from lengthwise.networks.onnx_tracing import Traceable
from lengthwise.networks.tokenizer import Tokenizer

MAX_TOKENS = 512  # of a text, however many the model could read

_E5 = re.compile(r"(^|[-_])e5([-_]|$)", re.IGNORECASE)  # its prefix is named only in its card
_E5_PREFIX = "query: "
_PROBE = "Where is my new card? It was sent 3 weeks ago."


class SentenceEncoder:
    """Embeds token ids, with the model's own modules for pooling, projection and normalisation."""

    def __init__(
        self, source: str, inputs: EmbeddingInputs | None, half: bool | None, device: str | None
    ) -> None:
        """Load the model. If `inputs` is None, take the tokenizer and prefix from the model itself."""
        self.device = pick_device(device)
        self.inference = Inference.load(partial(_load, source), self.device, half)
        self.model = self.inference.model
        self.inputs = inputs or _inputs_of(self.model, source)
        self._prefix_length = self.inputs.prefix_length
        if inputs is None:
            self._check_against_library(source)

    def embed(self, sequences: Sequences) -> Floats:
        tokenizer = self.inputs.tokenizer

        def work(model: Any, rows: Ints) -> Tensor:
            ids, types, mask, _ = sequences.padded(rows, tokenizer.pad_id)
            arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            if tokenizer.uses_types:
                arrays["token_type_ids"] = types
            batch = {name: to_device(array, self.device) for name, array in arrays.items()}
            quick_mask = attention_mask(model[0].auto_model, mask, self.device)
            return self._pooled(model, model[0](batch | {"attention_mask": quick_mask}) | batch)

        return self.inference.rows(sequences.lengths, work, self.model.get_embedding_dimension())

    def _pooled(self, model: Any, features: dict[str, Any]) -> Tensor:
        features |= {"prompt_length": self._prefix_length}
        for module in list(model)[1:]:
            features = module(features)
        return features["sentence_embedding"][:, : model.truncate_dim]

    def save(self, folder: Path) -> None:
        with quietly():
            self.model.save(str(folder), create_model_card=False)

    @property
    def traceable(self) -> Traceable:
        def run(model: Any, batch: dict[str, Tensor]) -> Tensor:
            return self._pooled(model, model[0](batch))

        return Traceable(self.model, self.model[0].auto_model, run, self.embed, self.inputs.tokenizer)

    def _check_against_library(self, source: str) -> None:
        """Refuse a model whose embeddings here differ from those of sentence-transformers.

        Some models wrap a text in more than a prefix, such as a chat template.
        """
        with opening(source):
            actual = self.embed(self.inputs.encode([_PROBE]))
            expected = self.model.encode([_PROBE], prompt=self.inputs.prefix, show_progress_bar=False)
        if not np.allclose(actual, expected, atol=1e-3 * np.abs(expected).max()):
            raise UsageError(
                f"{source!r} prepares its texts in a way that lengthwise can't follow. "
                "Choose another --embedding-model."
            )


def _load(source: str, dtype: torch.dtype) -> Any:
    with quietly(), opening(source):
        model = SentenceTransformer(
            on_disk(source), device="cpu", trust_remote_code=False, model_kwargs={"dtype": dtype}
        )
    if not isinstance(model[0], Transformer) or not hasattr(model.tokenizer, "backend_tokenizer"):
        raise UsageError(
            f"{source!r} is not a transformer that embeds text. Choose another --embedding-model."
        )
    return model  # not cast as a whole, since T5 must keep some layers in float32


def _inputs_of(model: Any, source: str) -> EmbeddingInputs:
    tokenizer = Tokenizer.load(source)
    # sentence-transformers may have added lowercasing to it, and has a limit of its own.
    serialised = model.tokenizer.backend_tokenizer.to_str()
    limit = min(model.max_seq_length, tokenizer.limit, MAX_TOKENS)
    return EmbeddingInputs(replace(tokenizer, serialised=serialised, limit=limit), _prefix_of(model, source))


def _prefix_of(model: Any, source: str) -> str:
    """Return the prompt to put before each text.

    A query prompt is meant for search and is ignored, except that E5 expects its own before any text.
    """
    prompts = {name.lower(): prompt for name, prompt in model.prompts.items()}
    if prompt := prompts.get("classification") or model.prompts.get(model.default_prompt_name):
        return prompt
    return _E5_PREFIX if _E5.search(Path(source).name) or prompts.get("query") == _E5_PREFIX else ""
