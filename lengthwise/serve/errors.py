"""The JSON format that all of the server's errors share."""

import json

from starlette.responses import Response

ERROR_TYPES = {
    401: "unauthorized",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
    422: "invalid_request",
    429: "overloaded",
    500: "internal_error",
    503: "unavailable",
}
RETRY_SECONDS = 1
OVERLOADED = "Too many requests are waiting. Try again shortly."

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(RETRY_SECONDS)}}


class Refusal(Exception):
    """Why a request gets no results. A replica returns it, and the ingress raises it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message


def error_response(status: int, message: str) -> Response:
    content = json.dumps({"error": message, "error_type": ERROR_TYPES[status]})
    return Response(content, status, _HEADERS.get(status), "application/json")
