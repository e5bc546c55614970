"""The HTTP server. `lengthwise.serve:build` is the import path for a Serve config file."""

from typing import Any

__all__ = ["build"]


def build(args: dict[str, Any]) -> Any:
    """The Serve application. `args` are the options of `lengthwise serve` that name models."""
    from lengthwise.core.serve_settings import ServeSettings
    from lengthwise.serve.application import Offer, application

    return application(Offer.prepare(ServeSettings.of(**args)), {})
