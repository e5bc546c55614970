"""How `--help` is laid out: the commands by job, and a plain word for each option's value."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# `--help`, the README and the reference list the commands under these headings, in this order.
JOBS = {
    "Classify texts": ("label", "train", "predict", "evaluate", "check-labels", "export"),
    "Shorten texts": ("shorten",),
    "Find and remove length bias": ("audit", "rebalance", "skew"),
    "Generate texts": ("train-generator", "generate", "augment", "evaluate-generated"),
    "Serve and scale": ("serve", "submit"),
    "Explore your data": ("inspect", "compare"),
}
JOB_OF = {command: job for job, commands in JOBS.items() for command in commands}


def placeholder(parameter: Any) -> str:
    """Return the word for an option's value, such as N in `--limit N`. Switches and arguments have none."""
    if parameter.param_type_name == "argument" or parameter.is_flag:
        return ""
    if parameter.metavar:
        return str(parameter.metavar)
    if (last_word := parameter.name.rpartition("_")[2]) in ("column", "model"):
        return last_word.upper()
    return {"int": "N", "float": "NUMBER"}.get(parameter.bare_type(), "TEXT")


def _hide_python_types(parameters: list[Any]) -> None:
    """Show placeholders where typer would print types such as `<bool>` or `<list[str]>`.

    typer has no setting for this that covers arguments and its own `--help` option.
    """
    for parameter in parameters:
        parameter.display_type_rich = lambda ctx, own=parameter: placeholder(own)


class HelpCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class HelpGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_python_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class CommandsByJob(HelpGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=list(JOB_OF).index)
