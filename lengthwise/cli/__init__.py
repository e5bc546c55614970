"""The command line. A job is imported only when it runs, so that `--help` is quick.

- `flags`, `help`: a command's flags, made from its settings, and the layout of `--help`
- `running`: progress, error messages and the exit status
- `serve`, `submit`: the two commands that aren't batch jobs
"""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import lengthwise
from lengthwise.classification.commands import Evaluate
from lengthwise.cli import serve, submit
from lengthwise.cli.flags import Json, examples, with_flags
from lengthwise.cli.help import JOB_OF, CommandsByJob, HelpCommand, HelpGroup
from lengthwise.commands import COMMANDS
from lengthwise.core.command_base import Command
from lengthwise.core.errors import UsageError
from lengthwise.core.stored import package_version

app = typer.Typer(
    cls=CommandsByJob,
    help=lengthwise.__doc__,
    epilog=(
        "Examples:\n\n"
        "lengthwise train train.csv -o model --linear\n\n"
        'lengthwise predict model --text "The acting was superb."\n\n'
        "lengthwise shorten reviews.csv -o short.csv --keep 0.3\n\n"
        "lengthwise audit train.csv\n\n"
        "Each command's --help has its options and more examples."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
compare = typer.Typer(
    cls=HelpGroup,
    help="Compare two models, or ways of shortening, rebalancing or augmenting your data.",
    epilog=examples("compare shortening", COMMANDS["compare_shortening"].examples),
    no_args_is_help=True,
)


def _run(command: type[Command], given: dict[str, Any], as_json: bool) -> None:
    from lengthwise.cli.running import running, show

    with running(given["quiet"], given["verbose"]) as progress:
        from lengthwise.commands import run_job

        if len(models := given.pop("models", [])) > 1:
            raise UsageError("Give one MODEL and one file, as in: lengthwise evaluate model test.csv")
        if given["data"] is not None and given.get("output", "") is None and not given.get("dry_run"):
            raise UsageError("Say where to write the rows: IN -o OUT.")
        result = run_job(command.of(**given | dict(zip(["model"], models, strict=False))), progress)
    show(result, given["quiet"], as_json)


def _batch_command(command: type[Command]) -> Callable[..., None]:
    """Build the function that typer calls for a batch command."""

    def call(as_json: Json = False, **given: Any) -> None:
        _run(command, given, as_json)

    def evaluate(
        data: Annotated[
            list[str],
            typer.Argument(metavar="[MODEL] IN", help="A classifier, as --model takes, and labelled rows."),
        ],
        as_json: Json = False,
        **given: Any,
    ) -> None:
        models = data[:-1]
        if given["model"] is not None:
            models.append(given["model"])
        _run(command, given | {"data": data[-1], "models": models}, as_json)

    # The first argument of `evaluate` is optional.
    function: Callable[..., None] = evaluate if command is Evaluate else call
    with_flags(function, command, command.arguments)
    return function


def _add_commands() -> None:
    for command in COMMANDS.values():
        words = command.command_name()
        group = compare if " " in words else app
        register = group.command(
            words.split()[-1],
            cls=HelpCommand,
            help=command.__doc__,
            epilog=examples(words, command.examples),
            rich_help_panel=JOB_OF.get(words),
        )
        register(_batch_command(command))
    app.command(cls=HelpCommand, epilog=serve.EXAMPLES, rich_help_panel=JOB_OF["serve"])(serve.serve)
    app.command(cls=HelpCommand, epilog=submit.EXAMPLES, rich_help_panel=JOB_OF["submit"])(submit.submit)
    app.add_typer(compare, name="compare", rich_help_panel=JOB_OF["compare"])


_add_commands()


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lengthwise {package_version()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a character of the text
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports create about a million long-lived objects. Scanning them in each garbage collection,.
    # And once more at exit, would take half a second.
    gc.set_threshold(100_000)
    try:
        app(prog_name="lengthwise")
    finally:
        gc.freeze()
