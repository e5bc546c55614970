"""Computing several requests together, so that each one's failure stays its own."""

import json
import logging
import traceback
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any, Protocol

from lengthwise.core.errors import UsageError
from lengthwise.serve.errors import Refusal

# Each input's result as JSON, or None for an input that this model passes on.
Answer = list[bytes | None] | Refusal

_log = logging.getLogger("ray.serve")
_as_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Model(Protocol):
    """Two threads may call it at once: one for small requests, and one for the slices of large ones."""

    def group(self, body: Any) -> Hashable:
        """Requests with the same value are computed together."""

    def run(self, bodies: Sequence[Any]) -> Sequence[dict[str, Any] | None]:
        """A result for each input of each request."""


def answers(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    groups = defaultdict(list)
    for number, body in enumerate(bodies):
        groups[model.group(body)].append(number)
    found: dict[int, Answer] = {}
    for numbers in groups.values():
        found.update(zip(numbers, _together(model, [bodies[number] for number in numbers]), strict=True))
    return [found[number] for number in range(len(bodies))]


def _together(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    try:
        results = (None if result is None else _as_json(result).encode() for result in model.run(bodies))
        return [list(islice(results, len(body.inputs))) for body in bodies]
    except Exception as error:
        if len(bodies) > 1:
            return [answer for body in bodies for answer in _together(model, [body])]
        if isinstance(error, UsageError):
            return [Refusal(422, str(error))]
        # The message is left out, since it may quote the user's text.
        _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return [Refusal(500, "The model failed on this request. The server's log says where.")]
