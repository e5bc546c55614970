"""Errors whose message is meant for the user: it names the cause and the cure."""


class LengthwiseError(Exception):
    """A job failed for a known reason."""

    exit_status = 1


class UsageError(LengthwiseError, ValueError):
    """The call was wrong, or its input can't be read."""

    exit_status = 2


def first_line(error: BaseException) -> str:
    """The part of a library's long message that states the cause."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
