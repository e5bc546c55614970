"""The interface through which a job reports progress, notices and warnings."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_TIMED_SECONDS = 15  # of a step's work, from which the rest is estimated
_LONG_SECONDS = 60


class Progress:
    """A progress reporter that ignores everything but warnings. The command line's subclass draws a bar."""

    def step(self, name: str, total: int | None = None, unit: str = "rows", done: int = 0) -> None:
        """Begin a new step, and end the previous one."""

    def advance(self, amount: int, detail: str = "") -> None:
        """Report that `amount` more units of the current step are done."""

    def end(self) -> None:
        """End the current step, so that something else can write to the terminal."""

    def notice(self, message: str) -> None:
        """Tell the user something that doesn't stop the job."""

    def warn(self, message: str) -> None:
        """Report a reason to distrust the result. Even a quiet run shows it."""
        warnings.warn(message, stacklevel=2)


class NoticesAsWarnings(Progress):
    def notice(self, message: str) -> None:
        self.warn(message)


class TimeLeftNotice(Progress):
    """Wraps a `Progress`.

    The first time that a step has over a minute left, it adds an estimate and `advice`.
    """

    def __init__(self, progress: Progress, advice: str) -> None:
        self._progress = progress
        self._advice = advice
        self._has_notified = False
        self._name = ""
        self._left = 0
        self._timed_from: tuple[float, int] | None = None  # a time, and how much was left then

    def step(self, name: str, total: int | None = None, unit: str = "rows", done: int = 0) -> None:
        self._progress.step(name, total, unit, done)
        self._name, self._left, self._timed_from = name, (total or 0) - done, None

    def advance(self, amount: int, detail: str = "") -> None:
        self._progress.advance(amount, detail)
        self._left -= amount
        if self._timed_from is None:  # the first part isn't timed, since it includes loading the model
            self._timed_from = time.monotonic(), self._left
        seconds, done = time.monotonic() - self._timed_from[0], self._timed_from[1] - self._left
        if self._has_notified or seconds < _TIMED_SECONDS or done <= 0:
            return
        if (left := seconds / done * self._left) > _LONG_SECONDS:
            self._has_notified = True
            duration = f"{left / 3600:.1f} hours" if left > 5400 else f"{math.ceil(left / 60)} minutes"
            self.notice(f"{self._name} will take about {duration} more. {self._advice}")

    def end(self) -> None:
        self._progress.end()

    def notice(self, message: str) -> None:
        self._progress.notice(message)

    def warn(self, message: str) -> None:
        self._progress.warn(message)


SILENT = Progress()
_on_screen: list[Progress] = []


@contextmanager
def on_screen(progress: Progress) -> Iterator[Progress]:
    """Send the messages of `announce` to this `Progress` within the block."""
    _on_screen.append(progress)
    try:
        yield progress
    finally:
        _on_screen.remove(progress)


def announce(message: str) -> None:
    """Show a notice from code that has no `Progress` at hand. Quiet runs and Ray workers show nothing."""
    if _on_screen:
        _on_screen[-1].notice(message)
