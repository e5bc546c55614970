"""One module a job: check, read, run steps on an engine, write, and return a result."""

from importlib import import_module
from typing import TYPE_CHECKING

from lengthwise.commands import Command
from lengthwise.core.progress import Progress

if TYPE_CHECKING:
    from lengthwise.reports.result import Result


def run_job(options: Command, progress: Progress, lazy: bool = False) -> "Result":
    """The way into every job. With `lazy`, rows that aren't written come back as a Ray dataset."""
    from lengthwise.commands.multilingual import with_fitting_models
    from lengthwise.core.scratch import explaining_full_disk
    from lengthwise.jobs.run import Run

    with explaining_full_disk():
        run = Run(options, progress, lazy)
        run.options = options = with_fitting_models(run)
        result: Result = import_module(f"lengthwise.{options.job}").run(options, run)
    result.update(run.facts())
    return result
