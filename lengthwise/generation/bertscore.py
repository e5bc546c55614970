"""BERTScore through the bert-score package, on a model and tokenizer that we load.

The package's own loader loses RoBERTa's prefix space under transformers 5, and recognises a model only by its
short name.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lengthwise.core.errors import UsageError
from lengthwise.core.settings import BERT_BASE, anchor_folder
from lengthwise.networks.model_files import from_pretrained, weight_files
from lengthwise.networks.tokenizer import Tokenizer

_CPU_TEXTS, _GPU_TEXTS = 4, 64  # batch sizes; bert-score sorts by length and pads each batch


@dataclass(frozen=True)
class BertScoreModel:
    model: str
    layer: int
    limit: int

    @classmethod
    def prepare(cls, model: str | None, layer: int | None) -> Self:
        from bert_score.utils import model2layers

        model = anchor_folder(model or BERT_BASE)
        limit, layers = Tokenizer.load(model).limit, from_pretrained("AutoConfig", model).num_hidden_layers
        weight_files(model)
        if layer is None:
            layer = model2layers.get(model) or model2layers.get(model.rpartition("/")[2])
        if layer is None or not 1 <= layer <= layers:
            raise UsageError(f"Say which layer of {model!r} BERTScore reads: --layer, from 1 to {layers}.")
        return cls(model, layer, limit)


class BertScorer:
    def __init__(self, chosen: BertScoreModel, device: Any) -> None:
        self.device, self.limit = device, chosen.limit
        self.model = from_pretrained(
            "AutoModel", chosen.model, num_hidden_layers=chosen.layer, dtype="float32"
        )
        self.model.to(device).eval()
        spaced = {"add_prefix_space": True} if self.model.config.model_type in ("roberta", "gpt2") else {}
        self.tokenizer = from_pretrained("AutoTokenizer", chosen.model, model_max_length=self.limit, **spaced)
        self.weights = defaultdict(lambda: 1.0, dict.fromkeys(self.tokenizer.encode(""), 0.0))

    def score(self, candidates: Sequence[str], references: Sequence[str]) -> NDArray[np.float32]:
        """Return precision, recall and F1 for each pair. A repeated text is embedded only once."""
        from bert_score.utils import bert_cos_score_idf

        scores = np.zeros((len(candidates), 3), np.float32)
        # bert-score means to give a blank text 0, but under transformers 5 it fails on one.
        rows = [row for row, text in enumerate(candidates) if text.strip() and references[row].strip()]
        if not rows:
            return scores
        computed = bert_cos_score_idf(
            self.model,
            [references[row] for row in rows],
            [candidates[row] for row in rows],
            self.tokenizer,
            self.weights,
            batch_size=_CPU_TEXTS if self.device.type == "cpu" else _GPU_TEXTS,
            device=self.device,
        )
        scores[rows] = computed.nan_to_num().numpy()
        return scores

    def truncated(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the texts that exceed the model's token limit."""
        encoded = self.tokenizer([text.strip() for text in texts], truncation=True, max_length=self.limit + 1)
        return np.array([len(ids) > self.limit for ids in encoded["input_ids"]])
