"""Shorten texts to the words that matter, train classifiers on them and remove length bias, on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lengthwise.core.errors import LengthwiseError, UsageError

if TYPE_CHECKING:
    from lengthwise import pipelines
    from lengthwise.methods.results import Shortened, TokenScores
    from lengthwise.methods.shortener import Shortener
    from lengthwise.runtime.start import connect

__all__ = ["LengthwiseError", "Shortened", "Shortener", "TokenScores", "UsageError", "connect", "pipelines"]

# Loaded on first use, so that importing the package and `--help` pay for neither torch nor Ray.
_HOMES = {
    "Shortened": "lengthwise.methods.results",
    "Shortener": "lengthwise.methods.shortener",
    "TokenScores": "lengthwise.methods.results",
    "connect": "lengthwise.runtime.start",
}


def __getattr__(name: str) -> Any:
    if name == "pipelines":
        return import_module("lengthwise.pipelines")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'lengthwise' has no attribute {name!r}")
