import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from lengthwise.cli import options as o
from lengthwise.cli.reading_options import ReadFlags, reads_files

EXAMPLES = o.examples(
    "audit train.csv",
    "audit train.csv --model FacebookAI/roberta-base --report audit.html",
    "audit train.csv --fail-on-bias --quiet",
)

_BIAS_FOUND = 3


@reads_files
def audit(
    reading: ReadFlags,
    source: o.Input,
    model: o.TokenizerModel = None,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a page with the length plots.")
    ] = None,
    fail_on_bias: Annotated[
        bool, Option("--fail-on-bias", help="Exit with status 3 if the verdict is biased.")
    ] = False,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    limit: o.Limit = None,
    seed: o.Seed = None,
    address: o.Address = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    verbose: o.Verbose = False,
    as_json: o.Json = False,
) -> None:
    """Does length give the label away? One pass over the rows, with only a tokenizer."""
    from lengthwise.cli.running import running

    with running(address, quiet, verbose, as_json) as run:
        from lengthwise.cli.inputs import LabelledFiles
        from lengthwise.core.locations import write_whole
        from lengthwise.core.remedy_settings import AuditSettings
        from lengthwise.corpus.naming import Named
        from lengthwise.corpus.workspace import check_target, target_path
        from lengthwise.methods.tokenizer import Tokenizer
        from lengthwise.pipelines.auditing import audit_source
        from lengthwise.reports.lengths import audit_page

        settings = AuditSettings.of(model=model, seed=seed)
        files = LabelledFiles(run, reading, [source], limit, Named(text_column, pair_column, label_column))
        if report is not None:
            check_target(target_path(report), files.paths, overwrite, lambda folder: False)
        run.progress.step("Loading the tokenizer")
        tokenizer = Tokenizer.load(settings.model)
        run.connect()
        found, histogram = audit_source(
            files.first_source(), tokenizer, settings.seed, run.progress, files.first.rows
        )

        given = {
            "model": model,
            "text-column": text_column,
            "pair-column": pair_column,
            "label-column": label_column,
            "limit": limit,
        } | {name.replace("_", "-"): value for name, value in reading.given.items()}
        run.result = found | {"next_command": _next_command(found["verdict"], source, given)}
        page = audit_page(run.result, histogram, settings.model)
        run.table, run.answer = page.table, page.verdict
        if report is not None:
            write_whole(target_path(report), page.html())
            run.summary = [f"Wrote the report to {report}"]
        if fail_on_bias and found["verdict"] == "biased":
            run.status = _BIAS_FOUND


def _next_command(verdict: str, source: str, given: Mapping[str, object]) -> str | None:
    from lengthwise.corpus.formats import WRITERS

    if verdict == "too-few-rows":
        return None
    path = Path(source).absolute()
    stem = re.sub(r"[^\w .-]", "", path.name.partition(".")[0]) or "rows"
    balanced = f"{stem}-rebalanced{path.suffix if path.suffix.lower() in WRITERS else '.parquet'}"
    command, output = ("train", "model") if verdict == "ok" else ("rebalance", balanced)
    options = [word for name, value in given.items() if value is not None for word in _flag(name, value)]
    names = ["./" * name.startswith("-") + name for name in (source, output)]
    return shlex.join(["lengthwise", command, names[0], "-o", names[1], *options])


def _flag(name: str, value: object) -> list[str]:
    return [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]
