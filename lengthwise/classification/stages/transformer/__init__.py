"""The transformer stage: a fine-tuned network, on whole texts or on a cascade's hard rows.

- `stage`: how it answers, and how it is stored
- `training`: fine-tuning it
- `views`, `planning`: what it reads of a hard row, and how that is chosen
"""

from typing import TYPE_CHECKING

from lengthwise.classification.stages.base import StageFit
from lengthwise.classification.stages.transformer.stage import TransformerStage

if TYPE_CHECKING:
    from lengthwise.classification.context import TrainingContext

STAGE = TransformerStage


def fit(context: "TrainingContext") -> StageFit:
    from lengthwise.classification.stages.transformer import training  # predicting needs none of it

    return training.fit(context)
