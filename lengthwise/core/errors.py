"""Errors whose message is meant for the user: it names the cause and the cure."""


class LengthwiseError(Exception):
    """A job failed for a known reason. Its message names the cause and the cure.

    Attributes:
        exit_status: What the command line exits with.

    Example:
        >>> try: lengthwise.train(frame, "model")
        ... except LengthwiseError as error: print(error)
    """

    __module__ = "lengthwise"  # the name that pickles store

    exit_status = 1


class UsageError(LengthwiseError, ValueError):
    """The call was wrong, or its input can't be read. It is a `ValueError` too.

    Example:
        >>> Shortener(keep=30)
        UsageError: keep should be less than or equal to 1, not 30. It is a share: write 0.1 for 10%.
    """

    __module__ = "lengthwise"  # the name that pickles store

    exit_status = 2


class CheckFailed(LengthwiseError):
    """The job was done, and found what an option such as `--fail-on-drift` asked it to fail on."""

    exit_status = 3


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, which usually states the cause."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
