"""The HTTP server. `lengthwise.serve:build` is the import path for a Serve config file.

- `settings`, `launch`, `application`: its options and limits, its start and end, and its deployments
- `ingress`, `gate`, `routes`, `schemas`, `errors`: HTTP: access, routes, and the bodies of requests and
  responses
- `dispatch`, `work`, `gathering`: slicing large requests, and batching small ones
- `replica`, `models`, `answering`: a model's replica, and what it computes
"""

from typing import Any

__all__ = ["build"]


def build(args: dict[str, Any]) -> Any:
    """Build the Ray Serve application.

    Parameters:
        args: classifier, generator, shortener, model, sentence_model, methods, long_text, half and
            no_auth, as `lengthwise serve` takes them.

    Example:
        >>> ray.serve.run(build({"classifier": "model"}))
    """
    from lengthwise.serve.application import Offer, application
    from lengthwise.serve.settings import ServeSettings

    return application(Offer.prepare(ServeSettings.of(**args)), {})
