"""Label a corpus, train fast text classifiers, shorten texts and remove length bias, locally or on Ray."""

# The docstring is the first line of `--help`. Each layer imports only from those below it:
# - entry points: cli/, pipelines/, serve/, classifier, regressor, estimator, functions, commands/
# - features: compare/, labelling/, generation/, classification/, length_bias/, shortening/
# - running a job: jobs/, engines/, reports/, actors/
# - shared parts: corpus/, linear/, networks/, text/, core/

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.old_pickles import install_finder

if TYPE_CHECKING:
    from lengthwise import pipelines
    from lengthwise.classification.explanations import Explanation
    from lengthwise.classifier import Classifier
    from lengthwise.engines.ray.start import connect
    from lengthwise.functions import (
        audit,
        augment,
        check_labels,
        compare_augmentation,
        compare_layers,
        compare_models,
        compare_remedies,
        compare_shortening,
        evaluate,
        evaluate_generated,
        export,
        generate,
        inspect,
        label,
        predict,
        rebalance,
        shorten,
        skew,
        train,
        train_generator,
    )
    from lengthwise.regressor import Regressor
    from lengthwise.reports.result import Result
    from lengthwise.shortening.results import Shortened, TokenScores
    from lengthwise.shortening.shortener import Shortener

# ONNX Runtime reports to its maker unless this is set before it is imported. Every process that runs our
# code, a Ray worker too, passes here first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

install_finder()

__all__ = [
    "Classifier",
    "Explanation",
    "LengthwiseError",
    "Regressor",
    "Result",
    "Shortened",
    "Shortener",
    "TokenScores",
    "UsageError",
    "audit",
    "augment",
    "check_labels",
    "compare_augmentation",
    "compare_layers",
    "compare_models",
    "compare_remedies",
    "compare_shortening",
    "connect",
    "evaluate",
    "evaluate_generated",
    "export",
    "generate",
    "inspect",
    "label",
    "pipelines",
    "predict",
    "rebalance",
    "shorten",
    "skew",
    "train",
    "train_generator",
]

# Loaded on first use, so that importing the package and `--help` pay for neither torch nor Ray.
_MODULE_OF = {
    "Classifier": "classifier",
    "Explanation": "classification.explanations",
    "Regressor": "regressor",
    "Result": "reports.result",
    "Shortened": "shortening.results",
    "Shortener": "shortening.shortener",
    "TokenScores": "shortening.results",
    "connect": "engines.ray.start",
}


def __getattr__(name: str) -> Any:
    if name == "pipelines":
        return import_module("lengthwise.pipelines")
    if name in __all__:
        return getattr(import_module(f"lengthwise.{_MODULE_OF.get(name, 'functions')}"), name)
    raise AttributeError(f"module 'lengthwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
