"""Progress and messages on standard error, so that standard output holds the result alone."""

import re
import time
from collections.abc import Iterable, Sequence
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lengthwise.core.progress import Progress

_LOG_SECONDS, _SHOWN_COLUMNS = 15, 30
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape control characters, so that users' text can't send commands to the terminal."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for number, name in enumerate(header[:_SHOWN_COLUMNS]):
        table.add_column(Text(printable(name)), justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row[:_SHOWN_COLUMNS]))
    out = console()
    if not out.is_terminal:
        out.width = 200
    out.print(table)
    if len(header) > _SHOWN_COLUMNS:
        out.print(f"and {len(header) - _SHOWN_COLUMNS:,} more columns")


class WarningsOnly(Progress):
    def warn(self, message: str) -> None:
        console(stderr=True).print(printable(f"Warning: {message}"))


class TerminalProgress(Progress):
    """Shows a progress bar on a terminal. In a log, prints a line for each step and periodic updates."""

    def __init__(self) -> None:
        self.console = console(stderr=True)
        self.bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.fields[count]}", markup=False),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=3600,  # a large model on a CPU takes minutes a step
            disable=not self.console.is_terminal,
        )
        self.unit = ""
        self.logged_at = 0.0
        self.logged_steps: list[str] = []
        # Starts each update in a log: an indent, or the step's name if other steps came between.
        self.prefix = ""

    def __enter__(self) -> Self:
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.end()

    def end(self) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def step(self, name: str, total: int | None = None, unit: str = "rows", done: int = 0) -> None:
        name = printable(name)
        for task in self.bar.task_ids:
            self.bar.remove_task(task)
        self.bar.add_task(name, total=total, completed=done, count="")
        self.unit = unit
        self.logged_at = time.monotonic()
        line = name if total is None else f"{name}: {total:,} {unit}"
        if self.bar.disable and line not in self.logged_steps:
            self.logged_steps.append(line)
            self.console.print(line)
        self.prefix = "  " if self.logged_steps[-1:] == [line] else f"{name}: "

    def advance(self, amount: int, detail: str = "") -> None:
        (task,) = self.bar.tasks
        of_total = "" if task.total is None else f"/{task.total:,.0f}"
        count = printable(f"{task.completed + amount:,.0f}{of_total} {self.unit} {detail}".rstrip())
        self.bar.update(task.id, advance=amount, count=count)
        if self.bar.disable and time.monotonic() - self.logged_at >= _LOG_SECONDS:
            self.logged_at = time.monotonic()
            left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            self.console.print(f"{self.prefix}{count}{left}")

    def notice(self, message: str) -> None:
        self.console.print(printable(message))

    def warn(self, message: str) -> None:
        self.notice(f"Warning: {message}")
