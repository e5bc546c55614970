"""The HTTP server. `lengthwise.serve:build` is the import path for a Serve config file.

- `settings`, `offer`, `listening`: its options and limits, its models, and its address
- `local`: the server in one process
- `launch`, `application`, `ingress`, `replica`: the server on Ray Serve
- `gate`, `routes`, `schemas`, `errors`: HTTP: access, routes, and the bodies of requests and
  responses
- `dispatch`, `work`, `gathering`: slicing large requests, and batching small ones
- `models`, `answering`: what each model computes
- `drift_metrics`: the measures of drift in `/metrics`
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
    from lengthwise.serve.application import application
    from lengthwise.serve.offer import Offer
    from lengthwise.serve.settings import ServeSettings

    return application(Offer.prepare(ServeSettings.of(**args)), {})
