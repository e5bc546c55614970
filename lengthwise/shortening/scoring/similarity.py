"""The `similarity` scorer: the later a sentence would be dropped, the higher its score.

The longer sentence of the most similar pair is dropped, again and again.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lengthwise.core.arrays import Ints, bounds_of
from lengthwise.networks.batching import TokenBudget
from lengthwise.networks.devices import inference_dtype, pick_device
from lengthwise.networks.inference import Inference, is_plain_encoder, to_device
from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import on_disk, opening, quietly
from lengthwise.networks.onnx_switching import fastest_forward
from lengthwise.networks.onnx_tracing import Traceable
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text.sentences import row_sentences
from lengthwise.text.tokens import Scores, Tokens

_GRID = 2**20  # on a grid, products are exact in float64, so a's similarity to b equals b's to a
_STEPS = 10_000  # similarities closer than one step are ties, whatever batch embedded them
_WINDOW_SENTENCES = 512


def drop_order(embeddings: NDArray[np.floating], lengths: Ints) -> list[int]:
    """Return the sentences' indices in the order they are dropped. The embeddings have unit length.

    Two sentences that are each other's nearest stay so until one goes, whatever else is dropped. So a
    chain of nearest neighbours finds all pairs in quadratic time and linear memory; sorting orders them.
    """
    points = np.round(embeddings.astype(np.float64) * _GRID)
    alive = np.ones(len(points), bool)
    drops: list[tuple[float, int, int, int]] = []
    chain: list[int] = []
    while len(drops) < len(points) - 1:
        chain = chain or [int(alive.argmax())]
        similarities = np.where(alive, np.round(points @ points[chain[-1]] * (_STEPS / _GRID**2)), -np.inf)
        similarities[chain[-1]] = -np.inf
        nearest = int(similarities.argmax())
        if len(chain) > 1 and nearest == chain[-2]:
            earlier, later = sorted((chain.pop(), chain.pop()))
            dropped = earlier if lengths[earlier] > lengths[later] else later
            alive[dropped] = False
            drops.append((-similarities[nearest], earlier, later, dropped))
        else:
            chain.append(nearest)
    return [drop[-1] for drop in sorted(drops)] + np.flatnonzero(alive).tolist()


def windowed_drop_order(embeddings: NDArray[np.floating], lengths: Ints) -> list[int]:
    """Return `drop_order` within windows of equal size, so that a book takes linear time.

    The windows' orders are interleaved, so that all shrink at the same rate.
    """
    windows = np.array_split(np.arange(len(lengths)), -(-len(lengths) // _WINDOW_SENTENCES))
    ranks = [
        (rank / len(window), int(window[number]))
        for window in windows
        for rank, number in enumerate(drop_order(embeddings[window], lengths[window]), start=1)
    ]
    return [number for _, number in sorted(ranks)]


class SimilarityScorer:
    def __init__(self, settings: ShortenSettings, tokenizer: Tokenizer, device_name: str | None) -> None:
        from sentence_transformers import SentenceTransformer

        device = pick_device(device_name)
        with quietly(), opening(settings.model):
            self.encoder = SentenceTransformer(
                on_disk(settings.model),
                device=str(device),
                trust_remote_code=False,
                model_kwargs={"dtype": inference_dtype(device, settings.half)},
            )
        self.keep_tags = settings.paper
        self.inference = Inference(self.encoder, TokenBudget.for_device(device))
        self.device, self.tokenizer = device, replace(tokenizer, limit=self.encoder.max_seq_length or 512)
        # The usual kind of encoder is run on token ids, so that it can change to ONNX Runtime.
        self.forward = None
        transformer = getattr(self.encoder[0], "auto_model", None)
        if transformer is not None and is_plain_encoder(transformer) and not self.encoder.default_prompt_name:
            network = Traceable(
                self.encoder.eval(), transformer, _unit_vectors, self._in_torch, self.tokenizer
            )
            self.forward = fastest_forward(network)

    def __call__(self, tokens: Tokens) -> Scores:
        rows = row_sentences(tokens, self.keep_tags)
        # A lone sentence has no pair to be compared with.
        lengths = {sentence.words: len(sentence.tokens) for row in rows if len(row) > 1 for sentence in row}
        embedded = self._embed(lengths)
        scores = np.zeros(len(tokens.ids), np.float32)
        for row in filter(None, rows):
            order = [0]
            if len(row) > 1:
                embeddings = np.stack([embedded[sentence.words] for sentence in row])
                order = windowed_drop_order(embeddings, np.array([len(sentence.tokens) for sentence in row]))
            for rank, number in enumerate(order, start=1):
                scores[row[number].tokens] = rank
        return scores

    def _embed(self, lengths: dict[str, int]) -> dict[str, NDArray[np.float32]]:
        sentences = list(lengths)
        if self.forward and sentences:
            rows = self.encoder.tokenizer(sentences, truncation=True, max_length=self.tokenizer.limit)[
                "input_ids"
            ]
            ids = np.concatenate(rows)
            sequences = Sequences(bounds_of(list(map(len, rows))), ids, np.zeros_like(ids))
            return dict(zip(sentences, self.forward(sequences), strict=True))
        token_counts = np.minimum(np.array(list(lengths.values()), np.int64) + 2, self.tokenizer.limit)

        def embed(encoder: Any, batch: Ints) -> torch.Tensor:
            vectors = encoder.encode(
                [sentences[at] for at in batch],
                batch_size=len(batch),
                convert_to_tensor=True,
                show_progress_bar=False,
            )
            return torch.nn.functional.normalize(vectors.float())

        return {
            sentences[at]: embedding
            for batch, embeddings in self.inference.batches(token_counts, embed)
            for at, embedding in zip(batch, embeddings, strict=True)
        }

    def _in_torch(self, sequences: Sequences) -> NDArray[np.float32]:
        def work(encoder: Any, rows: Ints) -> torch.Tensor:
            ids, _, mask, _ = sequences.padded(rows, self.tokenizer.pad_id)
            arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            return _unit_vectors(encoder, {name: to_device(arrays[name], self.device) for name in arrays})

        return self.inference.rows(sequences.lengths, work, self.encoder.get_embedding_dimension())


def _unit_vectors(encoder: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    vectors = encoder(inputs)["sentence_embedding"][:, : encoder.truncate_dim]
    return torch.nn.functional.normalize(vectors.float())
