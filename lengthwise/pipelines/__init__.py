"""Each command as a function over a `ray.data.Dataset`. Call `lengthwise.connect()` before making one."""

from lengthwise.pipelines.comparing.layers import compare_layers
from lengthwise.pipelines.comparing.shortening import compare_shortening
from lengthwise.pipelines.predicting import evaluate, predict
from lengthwise.pipelines.shortening import shorten
from lengthwise.pipelines.training import train

__all__ = ["compare_layers", "compare_shortening", "evaluate", "predict", "shorten", "train"]
