"""The command line. Each command imports its work only when it runs, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from lengthwise.cli import (
    audit,
    compare_layers,
    compare_remedies,
    compare_shortening,
    evaluate,
    evaluate_generated,
    generate,
    inspect,
    predict,
    rebalance,
    serve,
    shorten,
    skew,
    submit,
    train,
    train_generator,
)
from lengthwise.core.stored import package_version

app = typer.Typer(
    help="Shorten texts to the words that matter, train on them, write new ones, and remove length bias.",
    epilog=shorten.EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(epilog=shorten.EXAMPLES)(shorten.shorten)
app.command(epilog=inspect.EXAMPLES)(inspect.inspect)
app.command(epilog=train.EXAMPLES)(train.train)
app.command(epilog=predict.EXAMPLES)(predict.predict)
app.command(epilog=evaluate.EXAMPLES)(evaluate.evaluate)
app.command(epilog=audit.EXAMPLES)(audit.audit)
app.command(epilog=skew.EXAMPLES)(skew.skew)
app.command(epilog=rebalance.EXAMPLES)(rebalance.rebalance)
app.command("train-generator", epilog=train_generator.EXAMPLES)(train_generator.train_generator)
app.command(epilog=generate.EXAMPLES)(generate.generate)
app.command(epilog=evaluate_generated.EXAMPLES)(evaluate_generated.evaluate_generated)
app.command(epilog=serve.EXAMPLES)(serve.serve)
app.command(epilog=submit.EXAMPLES)(submit.submit)

compare = typer.Typer(help="Train variants side by side: one table and one plot.", no_args_is_help=True)
compare.command(epilog=compare_shortening.EXAMPLES)(compare_shortening.shortening)
compare.command(epilog=compare_layers.EXAMPLES)(compare_layers.layers)
compare.command(epilog=compare_remedies.EXAMPLES)(compare_remedies.remedies)
app.add_typer(compare, name="compare", epilog=compare_shortening.EXAMPLES)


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
    app(prog_name="lengthwise")
