"""`skew`: dropping rows until length gives the label away."""

from dataclasses import asdict
from functools import partial
from typing import Any

from lengthwise.actors import Step
from lengthwise.jobs.language_checks import check_counter
from lengthwise.jobs.row_output import RowJob, run_row_job
from lengthwise.jobs.run import Run
from lengthwise.length_bias import commands
from lengthwise.length_bias.jobs.audit import measure_labelled
from lengthwise.length_bias.lengths.skew import SkewThresholds
from lengthwise.length_bias.reports import before_and_after
from lengthwise.length_bias.steps.counting import skewed
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.reports.result import Result

_OFF_TARGET = 0.03  # warn if the overlap misses --overlap by more than this


def run(options: commands.Skew, run: Run) -> Result:
    source, target = run.one_labelled(), options.overlap
    run.uses_gpus = False
    run.progress.step("Loading the tokenizer")
    tokenizer = Tokenizer.load(options.model)
    check_counter(run, source, options.model, tokenizer)
    histogram = measure_labelled(source, tokenizer, run.progress)
    thresholds = (
        SkewThresholds.between(histogram, options.lower, options.upper)
        if target is None
        else SkewThresholds.towards(histogram, target)
    )
    job = RowJob(
        command="skew",
        progress_label="Dropping rows",
        identity={
            "settings": asdict(thresholds) | {"model": options.model},
            "columns": asdict(source.columns),
        },
        steps=[Step.ready(partial(skewed, thresholds, source.columns, tokenizer))],
        schema=source.input.schema,
    )
    job_result = run_row_job(run, source.input, job)

    def figures_of(skew: SkewThresholds) -> dict[str, Any]:
        rows = skew.applied(histogram).rows.tolist()
        return {"overlap": skew.overlap(histogram), "classes": dict(zip(histogram.labels, rows, strict=True))}

    before, after = figures_of(SkewThresholds.between(histogram, None, None)), figures_of(thresholds)
    rows = job_result.totals["rows"]
    if target is not None and abs(after["overlap"] - target) > _OFF_TARGET:
        run.progress.warn(
            f"These lengths allow no overlap nearer to {target:.0%} than {after['overlap']:.0%}."
        )
    figures = {"output": options.output, **asdict(thresholds), "rows": rows, "overlap": after["overlap"]}
    figures |= {"before": before, "after": after}
    summary = [
        f"{thresholds.short_class!r} keeps rows of up to {thresholds.upper:,} tokens, and "
        f"{thresholds.long_class!r} those of {thresholds.lower:,} or more",
        f"Wrote {rows:,} rows to {options.output}",
    ]
    return Result(figures, table=before_and_after(figures), summary=summary, rows=job_result.rows)
