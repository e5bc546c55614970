"""The transformer stage: a fine-tuned network, on whole texts or on a cascade's hard rows."""

from lengthwise.classification.stages.transformer.stage import TransformerStage

STAGE = TransformerStage
