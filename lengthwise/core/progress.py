"""How a job tells of its progress, without knowing who listens."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_TIMED_SECONDS = 15  # of a step's work, from which the rest is estimated
_LONG_SECONDS = 60


class Progress:
    """Passes on warnings alone. The command line's subclass draws a bar."""

    def step(self, name: str, total: int | None = None, unit: str = "rows", done: int = 0) -> None:
        """A new step begins, and the last one is over."""

    def advance(self, amount: int, detail: str = "") -> None:
        """More of the step is done."""

    def end(self) -> None:
        """The last step is over, and something else will write to the terminal."""

    def notice(self, message: str) -> None:
        """Something that the user should know, though the job goes on."""

    def warn(self, message: str) -> None:
        """A reason to distrust the result, which even a quiet run shows."""
        warnings.warn(message, stacklevel=2)


class NoticesAsWarnings(Progress):
    def notice(self, message: str) -> None:
        self.warn(message)


class TimeLeftNotice(Progress):
    """Passes everything on. The first time that a step has over a minute to go, it says so, with advice."""

    def __init__(self, progress: Progress, advice: str) -> None:
        self._progress = progress
        self._advice = advice
        self._has_spoken = False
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
        if self._has_spoken or seconds < _TIMED_SECONDS or done <= 0:
            return
        if (left := seconds / done * self._left) > _LONG_SECONDS:
            self._has_spoken = True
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
    """While this lasts, `announce` tells that progress."""
    _on_screen.append(progress)
    try:
        yield progress
    finally:
        _on_screen.remove(progress)


def announce(message: str) -> None:
    """A notice from code that is handed no `Progress`. A quiet run and a Ray worker show none."""
    if _on_screen:
        _on_screen[-1].notice(message)
