"""What surrounds every command: progress, errors in plain words, and Ray's end."""

import json
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from lengthwise.core.errors import LengthwiseError, first_line
from lengthwise.core.progress import Progress
from lengthwise.reports.terminal import TerminalProgress, WarningsOnly, console, print_table, printable
from lengthwise.runtime.start import connect, disconnect

if TYPE_CHECKING:
    from lengthwise.reports.page import Page

_INTERRUPTED = 130


@dataclass
class Run:
    """A command fills in its result. It is shown once the bar is gone and Ray has ended."""

    progress: Progress
    address: str | None
    verbose: bool
    result: dict[str, Any] = field(default_factory=dict)
    table: list[list[str]] = field(default_factory=list)  # its first row is the header
    summary: list[str] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)  # shown even under --quiet
    status: int = 0
    bad_rows: list[Any] = field(default_factory=list)
    bad_rows_file: Path | None = None

    def connect(self) -> None:
        self.progress.step("Starting Ray")
        connect(self.address, verbose=self.verbose)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray puts its own there, which aborts

    def show_comparison(self, page: "Page", output: str) -> None:
        self.table, self.answer = page.table, page.verdict
        self.summary = [f"Wrote results.json, plot.png and report.html to {output}"]


@contextmanager
def running(address: str | None, quiet: bool, verbose: bool, as_json: bool) -> Iterator[Run]:
    try:
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # libraries print, and --json must stand alone
            stack.enter_context(_owning_ray())
            if not verbose:
                stack.enter_context(warnings.catch_warnings(action="ignore"))
                os.environ.setdefault("HF_HUB_VERBOSITY", "error")
            run = Run(WarningsOnly() if quiet else stack.enter_context(TerminalProgress()), address, verbose)
            yield run
    except KeyboardInterrupt:
        console(stderr=True).print("Interrupted. The same command continues from the work that is saved.")
        raise typer.Exit(_INTERRUPTED) from None
    except Exception as error:
        if verbose:
            traceback.print_exc()
        console(stderr=True).print(printable(f"Error: {_explained(error)}"))
        raise typer.Exit(error.exit_status if isinstance(error, LengthwiseError) else 1) from None
    _show(run, quiet, as_json)
    if run.status:
        raise typer.Exit(run.status)


def _show(run: Run, quiet: bool, as_json: bool) -> None:
    if as_json:
        skipped = {"skipped_rows": len(run.bad_rows), "bad_rows_file": str(run.bad_rows_file)}
        print(json.dumps(run.result | (skipped if run.bad_rows else {})))
        return
    if run.table and not quiet:
        print_table(run.table[0], run.table[1:])
    for line in run.answer + ([] if quiet else run.summary):
        print(printable(line))


def _explained(error: Exception) -> str:
    if isinstance(error, LengthwiseError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{error.strerror}{f': {error.filename}' if error.filename else ''}. Mend that and run it again."
        )
    cause = first_line(getattr(error, "cause", error))
    return f"{type(error).__name__}: {cause}\nSee --verbose for the details."


@contextmanager
def _owning_ray() -> Iterator[None]:
    """End Ray on the way out, unless it was running before. A second Ctrl-C can't cut that short."""
    was_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        for number in handlers:
            signal.signal(number, signal.SIG_IGN)
        if not was_running:
            disconnect()
        for number, handler in handlers.items():
            signal.signal(number, handler)
