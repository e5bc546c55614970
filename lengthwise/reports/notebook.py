"""Progress for Python callers, in a notebook or on standard error. Warnings use `warnings.warn`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from lengthwise.core.progress import SILENT, Progress, on_screen
from lengthwise.reports.terminal import TerminalProgress, printable

_REDRAW_SECONDS = 0.25


class _ScriptProgress(TerminalProgress):
    warn = Progress.warn


class NotebookProgress(Progress):
    """One bar in the cell's output, which needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self.output: Any = display({"text/plain": ""}, raw=True, display_id=True)

    def step(self, name: str, total: int | None = None, unit: str = "rows", done: int = 0) -> None:
        self.name = name
        self.total = total
        self.unit = unit
        self.done = done
        self.drawn = -_REDRAW_SECONDS
        self.advance(0)

    def advance(self, amount: int, detail: str = "") -> None:
        self.done += amount
        if time.monotonic() - self.drawn >= _REDRAW_SECONDS:
            self.drawn = time.monotonic()
            caption = self.name + (
                f": {self.done:,}/{self.total:,} {self.unit} {detail}" if self.total else ""
            )
            bar = f'<progress value="{self.done}" max="{self.total}">' if self.total else "<progress>"
            self.output.update(
                {"text/html": f"{bar}</progress> {escape(caption)}", "text/plain": caption}, raw=True
            )

    def end(self) -> None:
        self.output.update({"text/html": "", "text/plain": ""}, raw=True)

    def notice(self, message: str) -> None:
        print(printable(message))


@contextmanager
def for_python(quiet: bool) -> Iterator[Progress]:
    """Yield the progress display that suits the caller: silent, a notebook's or a terminal's."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if quiet:
        yield SILENT
    elif hasattr(shell, "kernel"):
        with on_screen(NotebookProgress()) as bar:
            try:
                yield bar
            finally:
                bar.end()
    else:
        with _ScriptProgress() as terminal, on_screen(terminal):
            yield terminal
