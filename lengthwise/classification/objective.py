"""What a classifier is trained for: the class weights, and the metric used for model selection."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lengthwise.classification.settings import Metric

# A smaller class is weighted as if it had this many rows. Or else one row would outweigh all the others.
_MIN_ROWS = 10


@dataclass(frozen=True)
class TrainingObjective:
    class_rows: tuple[float, ...]  # the training rows of each class, by their weights
    real_rows: tuple[float, ...]  # without generated and copied rows, so a class is as rare as it is in use
    weighted: bool = False
    metric: Metric = "accuracy"

    @property
    def class_weights(self) -> NDArray[np.float64] | None:
        """Return each class's weight in the loss, or None if all count alike. The mean over the rows is 1."""
        if not self.weighted:
            return None
        weights = 1 / np.maximum(self.class_rows, _MIN_ROWS)
        return weights / np.average(weights, weights=self.class_rows)

    @property
    def prior_offsets(self) -> NDArray[np.float64]:
        """The offsets to the logits that make the class priors uniform."""
        logs = np.log(np.maximum(self.real_rows, _MIN_ROWS))
        return logs.mean() - logs
