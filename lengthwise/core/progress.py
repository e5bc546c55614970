"""How a job tells of its progress, without knowing who listens."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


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
