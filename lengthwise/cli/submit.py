"""`lengthwise submit`: run a command or a script as a job on a Ray cluster."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lengthwise.cli.flags import Json, examples, with_flags
from lengthwise.commands import COMMANDS
from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.core.options import VerbosityOptions

EXAMPLES = examples(
    "submit --dashboard http://127.0.0.1:8265",
    [
        "-- shorten s3://bucket/reviews -o s3://bucket/short",
        "--no-wait -- train /data/train.csv -o /data/model",
        "-- pipelines/fever.py /data/fever /data/results",
    ],
)

_INTERRUPTED = 130


def submit(
    words: Annotated[
        list[str],
        Argument(metavar="-- COMMAND...", help="A batch command, or a Python script and its arguments."),
    ],
    dashboard: Annotated[
        str, Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The cluster's dashboard.")
    ],
    wait: Annotated[bool, Option(help="Stream the logs, and exit with the job's status.")] = True,
    install: Annotated[
        bool, Option("--install", help="Install the packages that the cluster lacks, for this job.")
    ] = False,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Run a command as a Ray job, with this package shipped along. Its paths are the cluster's."""
    logs = sys.stderr if as_json else sys.stdout
    from lengthwise.cli.running import running, show
    from lengthwise.reports.result import Result

    with running(given["quiet"], given["verbose"]) as progress:
        words = _checked_command(words[1:] if words[0] == "lengthwise" else words)
        if local := [word for word in words[1:] if not Path(word).is_absolute() and _is_local_path(word)]:
            progress.warn(
                f"{local[0]} is on this machine and is not sent. The job needs a URI or a shared disk."
            )

        from lengthwise.engines.ray.submit import Jobs, package_requirements

        jobs = Jobs(dashboard)
        progress.step("Checking the cluster's packages")
        lacking = jobs.lacking(package_requirements())
        if lacking and not install:
            missing = ", ".join(f"{name} (it has {version or 'none'})" for name, version in lacking.items())
            raise LengthwiseError(f"The cluster lacks {missing}. Add them to its image, or add --install.")
        name = jobs.submit(words, list(lacking))
        result = Result({"job_id": name, "dashboard": jobs.url})
        follow_hint = f"Follow it with: ray job logs --follow --address {jobs.url} {name}"
        if wait:
            progress.end()
            progress.notice(f"Submitted {name}.")
            if lacking:
                progress.notice("The packages that the cluster lacks are installed first.")
            try:
                result.status = jobs.follow(name, lambda lines: print(lines, end="", file=logs, flush=True))
            except KeyboardInterrupt:
                progress.warn(f"The job goes on, until `ray job stop`. {follow_hint}")
                result.status = _INTERRUPTED
            result["exit_status"] = result.status
        else:
            result.answer, result.summary = [name], [follow_hint]
    show(result, given["quiet"], as_json)


with_flags(submit, VerbosityOptions)


def _checked_command(words: list[str]) -> list[str]:
    commands = dict.fromkeys("compare" if "compare_" in name else name.replace("_", "-") for name in COMMANDS)
    if words and words[0].endswith(".py"):
        if not Path(words[0]).is_file():
            raise UsageError(f"The script {words[0]} does not exist on this machine. Check the path.")
    elif not words or words[0] not in commands:
        raise UsageError(f"After --, give a .py script or one of: {', '.join(commands)}.")
    return words


def _is_local_path(word: str) -> bool:
    return len(word) < 256 and ("." in word or "/" in word) and Path(word).exists()
