"""The `audit` job, and the pass that measures lengths, which `skew` and `rebalance` also start with."""

import re
import shlex
from functools import partial
from pathlib import Path

from lengthwise.core.errors import UsageError
from lengthwise.core.locations import write_whole
from lengthwise.core.options import LabelledOptions, VerbosityOptions
from lengthwise.core.progress import Progress
from lengthwise.corpus.file_writing import WRITTEN_ENDINGS
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.language_checks import check_counter
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.length_bias.advice import Advice
from lengthwise.length_bias.commands import Audit
from lengthwise.length_bias.lengths.audit import audit
from lengthwise.length_bias.lengths.histogram import Histogram, Tally
from lengthwise.length_bias.reports import audit_page
from lengthwise.length_bias.settings import NO_REMEDY
from lengthwise.length_bias.steps.counting import count_lengths
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.reports.result import Result

_BIAS_FOUND = 3  # the exit status under --fail-on-bias


def run(options: Audit, run: Run) -> Result:
    source = run.one_labelled()
    run.uses_gpus = False
    run.progress.step("Loading the tokenizer")
    tokenizer = Tokenizer.load(options.model)
    check_counter(run, source, options.model, tokenizer)
    histogram, unlabelled = measure(source, tokenizer, run.progress)
    max_tokens = tokenizer.limit - tokenizer.template(len(source.columns.text_inputs)).size
    report = audit(histogram, max_tokens, options.seed) | {
        "limit": tokenizer.limit,
        "unlabelled_rows": unlabelled,
    }
    advice = Advice.measured(source.input.rows(), source.columns, histogram, tokenizer, run.progress)
    report["advice"] = advice.figures()
    report["next_command"] = None if report["verdict"] == "too-few-rows" else _next_command(advice, options)

    page = audit_page(report, histogram, options.model)
    result = Result(report, page=page)
    if options.report is not None:
        write_whole(target_path(options.report), page.html())
        result.summary = [f"Wrote the report to {options.report}"]
    if options.fail_on_bias and report["verdict"] == "biased":
        result.status = _BIAS_FOUND
    return result


def measure(
    source: LabelledInput, tokenizer: Tokenizer, progress: Progress, progress_label: str = "Measuring lengths"
) -> tuple[Histogram, int]:
    """Return the histogram of lengths, and the number of rows without a label.

    The workers send back only counts, never texts.
    """
    counts = source.input.rows().apply(partial(count_lengths, source.columns, tokenizer))
    progress.step(progress_label, source.input.count)
    tally, unlabelled = Tally(), 0
    for entry in counts.tallies(progress):
        if entry["label"] is None:
            unlabelled += entry["rows"]
        else:
            tally[entry["label"], entry["length"]] += entry["rows"]
    return Histogram.of(tally), unlabelled


def measure_labelled(source: LabelledInput, tokenizer: Tokenizer, progress: Progress) -> Histogram:
    """Return the histogram of lengths. Every row must have a label, and there must be two classes or more."""
    histogram, unlabelled = measure(source, tokenizer, progress)
    if unlabelled:
        raise UsageError(
            f"{unlabelled:,} rows have no label in {source.columns.label!r}. Label or remove them."
        )
    return histogram.require_two_classes()


def _next_command(advice: Advice, options: Audit) -> str | None:
    """Return the command that follows the advice, with the user's reading options carried over."""
    if not isinstance(options.data, str):
        return None
    path = Path(options.data).absolute()
    stem = re.sub(r"[^\w .-]", "", path.name.partition(".")[0]) or "rows"
    balanced = f"{stem}-rebalanced{path.suffix if path.suffix.lower() in WRITTEN_ENDINGS else '.parquet'}"
    command, output = ("train", "model") if advice.method == NO_REMEDY else ("rebalance", balanced)
    forwarded = [
        name
        for name in ("model", *LabelledOptions.offered())
        if name not in ("data", *VerbosityOptions.offered())
    ]
    given = {
        name.replace("_", "-"): getattr(options, name)
        for name in forwarded
        if name in options.model_fields_set
    }
    flags = [word for name, value in given.items() for word in _flag(name, value)]
    names = [f"./{name}" if name.startswith("-") else name for name in (options.data, output)]
    return shlex.join(["lengthwise", command, names[0], "-o", names[1], *flags])


def _flag(name: str, value: object) -> list[str]:
    return [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]
