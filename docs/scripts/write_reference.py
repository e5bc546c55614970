"""Write docs/reference/commands.md from the settings that the command line is made of.

Run it after you change an option or its help. A test fails until you do.
"""

from collections import Counter
from collections.abc import Iterator
from inspect import cleandoc
from pathlib import Path
from typing import Any, NamedTuple

from typer.main import get_command

from lengthwise.cli import app
from lengthwise.cli.help import JOBS, placeholder

PAGE = Path(__file__).parents[1] / "reference/commands.md"
SHARED_BY = 10  # an option that so many commands have is described once

INTRODUCTION = """\
# Commands and options

<!-- Written by docs/scripts/write_reference.py. Change the settings in the code, and run it again. -->

This page lists the same options as `lengthwise COMMAND --help`. In [Python](python.md), an option is a
keyword: `--text-column` is `text_column`. [Inputs](inputs.md) says what `IN` can be, and
[Outputs](outputs.md) what `OUT` can be."""


class Option(NamedTuple):
    group: str
    flags: str
    default: str
    help: str


def commands_of(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield f"{name} {word}", subcommand


def options_of(command: Any) -> Iterator[Option]:
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            flags = [parameter.metavar]
        else:
            flags = [*parameter.opts, *parameter.secondary_opts]
            flags[-1] = f"{flags[-1]} {placeholder(parameter)}".strip()
        default = parameter.show_default if isinstance(parameter.show_default, str) else ""
        if parameter.envvar:
            default = f"`{parameter.envvar}`"
        elif parameter.required:
            default = "required"
        yield Option(
            parameter.rich_help_panel or "", ", ".join(f"`{flag}`" for flag in flags), default, parameter.help
        )


def table(rows: list[tuple[str, ...]]) -> str:
    lines = [rows[0], ("---",) * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def option_table(options: list[Option]) -> str:
    rows = [("option", "default", "meaning")]
    for group in dict.fromkeys(["", *(option.group for option in options)]):
        rows += [(f"**{group}**", "", "")] if group else []
        rows += [option[1:] for option in options if option.group == group]
    return table(rows)


def section(name: str, command: Any, shared: list[Option]) -> Iterator[str]:
    options = list(options_of(command))
    yield f"## {name}"
    yield cleandoc(command.help)
    yield "\n".join(["```sh", *command.epilog.split("\n\n")[1:], "```"])
    yield option_table([option for option in options if option not in shared])
    if flags := [option.flags.split()[0].strip("`,") for option in shared if option in options]:
        yield f"[Shared options](#shared-options): {', '.join(f'`{flag}`' for flag in flags)}."


def page() -> str:
    top = get_command(app).commands
    by_job = {
        job: dict(each for name in names for each in commands_of(name, top[name]))
        for job, names in JOBS.items()
    }
    commands = {name: command for of_job in by_job.values() for name, command in of_job.items()}
    counts = Counter(option for command in commands.values() for option in options_of(command))
    shared = [option for option, count in counts.items() if count >= SHARED_BY and option.flags != "`IN`"]
    contents = [
        (job, ", ".join(f"[`{name}`](#{name.replace(' ', '-')})" for name in of_job))
        for job, of_job in by_job.items()
    ]
    parts = [INTRODUCTION, table([("job", "commands"), *contents])]
    for name, command in commands.items():
        parts += section(name, command, shared)
    return "\n\n".join([*parts, "## Shared options", option_table(shared)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    print(f"Wrote {PAGE}")
