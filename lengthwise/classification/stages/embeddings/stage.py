"""A sentence encoder and its head as a stage: how it answers, and how it is stored."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from safetensors.numpy import load_file, save

from lengthwise.actors import Forward
from lengthwise.classification.batch import TextBatch, Texts
from lengthwise.classification.explanations import ClauseScores, explain_by_clauses
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.stages.base import Stage, StageOutput, StageRecord
from lengthwise.classification.stages.embeddings.encoder_files import FOLDER, EncoderFiles
from lengthwise.classification.stages.embeddings.inputs import EmbeddingInputs
from lengthwise.classification.stages.embeddings.references import References
from lengthwise.classification.task import Floats
from lengthwise.networks.model_files import weight_files
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.settings import TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.networks.tokenizer_files import read_tokenizer, write_tokenizer

_HEAD_FILE = "head.safetensors"
_CHARACTERS_A_TOKEN = 3
_ADDED_TOKENS = 12  # both are cautious guesses, so that `work` isn't underestimated


@dataclass(frozen=True, kw_only=True)
class EmbeddingsStage(Stage):
    name = "embeddings"
    title = "embedding model"
    has_network = True
    model_option = "embedding_model"
    finds_unfamiliar_rows = True

    encoder: EncoderFiles
    head: Floats  # feature by class, and a last row of biases
    references: References | None = None  # if the model rejects unfamiliar rows

    @classmethod
    def prepare(cls, settings: TrainSettings, choices: ClassifierSettings) -> dict[str, Any]:
        weight_files(choices.embedding_model)  # so that a wrong name is refused before any work
        return {}

    @classmethod
    def load(cls, folder: ModelFolder, entry: StageRecord, earlier: Sequence[Stage]) -> Self:
        inputs = EmbeddingInputs(read_tokenizer(str(folder.path(FOLDER))), entry["prefix"])
        arrays = load_file(folder.path(FOLDER) / _HEAD_FILE)
        references = References(arrays["references"]) if "references" in arrays else None
        return cls(
            encoder=EncoderFiles(entry["model"], inputs, folder), head=arrays["head"], references=references
        )

    def save(self, folder: Path) -> StageRecord:
        entry = self._save_all_but_encoder(folder / FOLDER)
        self.encoder.save(folder / FOLDER)
        return entry

    def export(self, folder: Path) -> StageRecord:
        entry = self._save_all_but_encoder(folder / FOLDER)
        self.encoder.export(folder / FOLDER)
        return entry

    def _save_all_but_encoder(self, folder: Path) -> StageRecord:
        folder.mkdir()
        write_tokenizer(self.tokenizer, folder)
        references = {"references": self.references.vectors} if self.references else {}
        (folder / _HEAD_FILE).write_bytes(save({"head": self.head} | references))
        return {"model": self.encoder.pretrained, "prefix": self.encoder.inputs.prefix}

    def digest(self) -> str:
        """Return a fingerprint of the head, which also changes whenever the encoder does."""
        digest = hashlib.sha256(self.head.tobytes()).hexdigest()[:16]
        return f"{digest} int8" if self.encoder.is_exported else digest

    def network(self, half: bool | None) -> Callable[[str | None], Forward]:
        return partial(self.encoder.forward, half)

    @property
    def uses_gpus(self) -> bool:
        return not self.encoder.is_exported

    @property
    def gains_by_export(self) -> bool:
        return not self.encoder.has_graph

    @property
    def tokenizer(self) -> Tokenizer:
        return self.encoder.inputs.tokenizer

    def logits(self, batch: TextBatch, forward: Forward) -> StageOutput:
        features, tokens, cut = self.encoder.inputs.features(*batch.texts, forward)
        similarity = self.references.similarity(features) if self.references else None
        return StageOutput(self.logits_of_features(features), tokens, cut, similarity)

    def logits_of_features(self, features: Floats) -> Floats:
        return features @ self.head[:-1] + self.head[-1]

    def explain(self, batch: TextBatch, forward: Forward) -> ClauseScores:
        inputs = self.encoder.inputs

        def logits_of(texts: Texts, pairs: Texts | None) -> Floats:
            return self.calibrator.scales[-1] * self.logits_of_features(
                inputs.features(texts, pairs, forward)[0]
            )

        return explain_by_clauses(logits_of, batch, inputs.spans_read(*batch.sources))

    def work(self, characters: int, texts_per_row: int, explain: bool) -> float:
        tokens = min(
            characters / _CHARACTERS_A_TOKEN + texts_per_row * _ADDED_TOKENS,
            texts_per_row * self.tokenizer.limit,
        )
        return 3 * tokens if explain else tokens

    def cut_note(self) -> str:
        return (
            f"past the embedding model's limit of {self.tokenizer.limit:,} tokens. Only their start is read."
        )

    def notes(self) -> list[str]:
        return [f"The embeddings are those of {self.encoder.pretrained}"]
