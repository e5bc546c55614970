"""Every error's one form."""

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

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(RETRY_SECONDS)}}


def error_body(status: int, message: str) -> bytes:
    return json.dumps({"error": message, "error_type": ERROR_TYPES[status]}).encode()


def error_response(status: int, message: str) -> Response:
    return Response(error_body(status, message), status, _HEADERS.get(status), "application/json")
