"""The embeddings stage: a frozen sentence encoder under a linear head."""

from lengthwise.classification.stages.embeddings.stage import EmbeddingsStage

STAGE = EmbeddingsStage
