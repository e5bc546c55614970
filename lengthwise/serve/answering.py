"""Running several requests as one batch, without letting one request's failure fail the others."""

import json
import logging
import traceback
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any, Protocol

from lengthwise.core.errors import UsageError
from lengthwise.serve.errors import Refusal

# Each input's result as JSON, or None for an input that is left to a later stage.
Answer = list[bytes | None] | Refusal

_log = logging.getLogger("ray.serve")
_as_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Model(Protocol):
    """A served model. Two threads may call it at once: one for small requests, one for large ones."""

    def group(self, body: Any) -> Hashable:
        """Return a batching key. Requests with the same key are computed together."""

    def run(self, bodies: Sequence[Any]) -> Sequence[dict[str, Any] | None]:
        """Return a result for each input of each request, in order."""


def answers(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    """Return an answer for each request, batching those that have the same key."""
    groups = defaultdict(list)
    for index, body in enumerate(bodies):
        groups[model.group(body)].append(index)
    by_index: dict[int, Answer] = {}
    for indices in groups.values():
        by_index.update(zip(indices, _run_batch(model, [bodies[index] for index in indices]), strict=True))
    return [by_index[index] for index in range(len(bodies))]


def _run_batch(model: Model, bodies: Sequence[Any]) -> list[Answer]:
    """Run the requests as one batch. If it fails, retry each alone, so that only the faulty one fails."""
    try:
        results = (None if result is None else _as_json(result).encode() for result in model.run(bodies))
        return [list(islice(results, len(body.inputs))) for body in bodies]
    except Exception as error:
        if len(bodies) > 1:
            return [answer for body in bodies for answer in _run_batch(model, [body])]
        if isinstance(error, UsageError):
            return [Refusal(422, str(error))]
        # The message is left out, since it may quote the user's text.
        _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return [Refusal(500, "The model failed on this request. The server's log says where.")]
