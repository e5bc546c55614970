"""The context that every command runs in: progress, plain error messages, and shutting Ray down."""

import json
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import typer

from lengthwise.core.errors import LengthwiseError, first_line
from lengthwise.core.progress import Progress, on_screen
from lengthwise.engines.ray.start import disconnect, is_running
from lengthwise.reports.result import Result
from lengthwise.reports.terminal import TerminalProgress, WarningsOnly, console, print_table, printable

_INTERRUPTED = 130


@contextmanager
def running(quiet: bool, verbose: bool) -> Iterator[Progress]:
    """Yield a progress display, and turn an error or Ctrl-C into a message and an exit status."""
    try:
        with ExitStack() as stack:
            # Libraries print, and stdout must hold only the result.
            stack.enter_context(redirect_stdout(sys.stderr))
            stack.enter_context(_owning_ray())
            if not verbose:
                stack.enter_context(warnings.catch_warnings(action="ignore"))
                os.environ.setdefault("HF_HUB_VERBOSITY", "error")
            progress = WarningsOnly() if quiet else stack.enter_context(TerminalProgress())
            yield stack.enter_context(on_screen(progress))
    except KeyboardInterrupt:
        console(stderr=True).print("Interrupted. The same command continues from the work that is saved.")
        raise typer.Exit(_INTERRUPTED) from None
    except Exception as error:
        if verbose:
            traceback.print_exc()
        console(stderr=True).print(printable(f"Error: {_error_message(error)}"))
        raise typer.Exit(error.exit_status if isinstance(error, LengthwiseError) else 1) from None


def show(result: Result, quiet: bool, as_json: bool) -> None:
    """Print a result and exit with its status. Call it after `running` has ended."""
    if as_json:
        print(json.dumps(result))
    else:
        if result.table and not quiet:
            print_table(result.table[0], result.table[1:])
        for line in (*result.answer, *(() if quiet else result.summary)):
            print(printable(line))
    if result.status:
        raise typer.Exit(result.status)


def _error_message(error: Exception) -> str:
    if isinstance(error, LengthwiseError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"This needs {error.name}, which is not installed. The light install runs only a linear model, "
            "embeddings or an exported model. For the rest, run `pip install .` in a checkout of lengthwise."
        )
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{where}. Fix that and run it again."
    cause = first_line(getattr(error, "cause", error))
    return f"{type(error).__name__}: {cause}\nSee --verbose for the details."


@contextmanager
def _owning_ray() -> Iterator[None]:
    """Shut Ray down on exit, unless it was already running. A second Ctrl-C can't interrupt that."""
    was_running = is_running()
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
