"""Each command as a function over a `ray.data.Dataset`. Call `lengthwise.connect()` before making one."""

from lengthwise.pipelines.auditing import audit
from lengthwise.pipelines.comparing.layers import compare_layers
from lengthwise.pipelines.comparing.remedies import compare_remedies
from lengthwise.pipelines.comparing.shortening import compare_shortening
from lengthwise.pipelines.evaluating import evaluate
from lengthwise.pipelines.generating import generate
from lengthwise.pipelines.generator_training import train_generator
from lengthwise.pipelines.judging import evaluate_generated
from lengthwise.pipelines.predicting import predict
from lengthwise.pipelines.reading import read
from lengthwise.pipelines.rebalancing import rebalance
from lengthwise.pipelines.shortening import shorten
from lengthwise.pipelines.skewing import skew
from lengthwise.pipelines.training import train

__all__ = [
    "audit",
    "compare_layers",
    "compare_remedies",
    "compare_shortening",
    "evaluate",
    "evaluate_generated",
    "generate",
    "predict",
    "read",
    "rebalance",
    "shorten",
    "skew",
    "train",
    "train_generator",
]
