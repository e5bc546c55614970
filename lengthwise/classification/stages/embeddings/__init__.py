"""The embeddings stage: a frozen sentence encoder under a linear head.

- `stage`: how it answers, and how it is stored
- `references`: what tells how familiar a row is
- `training`, `head`, `lbfgs`: choosing and embedding the rows, and the logistic regression over them
- `encoder_files`, `encoder`: the sentence encoder in int8 and in torch
- `inputs`: what it is given of a row
"""

from typing import TYPE_CHECKING

from lengthwise.classification.stages.base import StageFit
from lengthwise.classification.stages.embeddings.stage import EmbeddingsStage

if TYPE_CHECKING:
    from lengthwise.classification.context import TrainingContext

STAGE = EmbeddingsStage


def fit(context: "TrainingContext") -> StageFit:
    from lengthwise.classification.stages.embeddings import training  # predicting needs none of it

    return training.fit(context)
