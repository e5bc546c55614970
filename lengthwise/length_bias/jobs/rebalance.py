"""`rebalance`: applying a remedy for length bias, and measuring the result."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from lengthwise.actors import Step
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.progress import Progress
from lengthwise.core.stored import read_record
from lengthwise.corpus.workspace import MANIFEST, beside, target_path
from lengthwise.engines.base import Rows
from lengthwise.jobs.language_checks import check_counter, check_filler
from lengthwise.jobs.row_output import RowJob, RowJobResult, run_row_job
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.length_bias import commands
from lengthwise.length_bias.advice import Advice
from lengthwise.length_bias.jobs.audit import measure, measure_labelled
from lengthwise.length_bias.length_split import split_before_remedy
from lengthwise.length_bias.lengths.audit import FLAGGED, bias_of
from lengthwise.length_bias.lengths.classifier import LengthClassifier
from lengthwise.length_bias.lengths.histogram import Histogram
from lengthwise.length_bias.lengths.matching import ENOUGH_ROWS, as_weighted, rows_that_stay
from lengthwise.length_bias.lengths.measuring import SavedSplit
from lengthwise.length_bias.remedies.plan import RemedyPlan, filling_tokenizer
from lengthwise.length_bias.reports import before_and_after
from lengthwise.length_bias.settings import NO_REMEDY, RebalanceSettings
from lengthwise.length_bias.steps.rebalancing import ApplyRemedy, planned_schema
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.reports.result import Result
from lengthwise.shortening.fitting import fit_fold_models

_HINTS = {
    "mlm": "Try more --rounds with --replace, or --method ends.",
    "reweight": "Weights need lengths that the classes share. Try --method ends.",
}
# Every remedy that `auto` has chosen in any release, and so that an interrupted run may have used.
_AUTO_CHOICES = (NO_REMEDY, "ends", "reweight", "overlap", "windows")


def run(options: commands.Rebalance, run: Run) -> Result:
    settings, prefix = RebalanceSettings.of(**options.given(RebalanceSettings)), options.column_prefix
    source, progress = run.one_labelled(), run.progress
    names = source.input.schema.names
    refuse_clashes(names, [prefix + "source_row", prefix + "edit"])
    progress.step("Loading the model")
    tokenizer, fill_tokenizer = Tokenizer.load(settings.measuring_model), filling_tokenizer(settings)
    run.uses_gpus = fill_tokenizer is not None
    if fill_tokenizer is None or not check_filler(run, source, settings.filling_model, fill_tokenizer):
        check_counter(run, source, settings.measuring_model, tokenizer)
    if source.input.corpus is None:  # materialized, since a dataset may give other rows on each pass
        source = replace(source, input=replace(source.input, content=source.input.rows().numbered()))

    histogram, interrupted = measure_labelled(source, tokenizer, progress), _interrupted_job(options, source)
    if settings.method != "auto":
        advice = Advice(settings.method)
    elif interrupted and interrupted["settings"]["remedy"] in _AUTO_CHOICES:
        advice = Advice(
            interrupted["settings"]["remedy"],
            "the interrupted run chose it",
            (),
            "linear_weights" in interrupted,
        )
    else:
        advice = Advice.measured(source.input.rows(), source.columns, histogram, tokenizer, progress)
    plan = RemedyPlan.of(settings, advice.method, histogram, tokenizer, fill_tokenizer)
    if not advice.with_linear_weights:
        plan = replace(plan, adds_linear_weights=False)
    if interrupted and "hashes" not in interrupted:  # the parts of one output must have the same columns
        plan = replace(plan, adds_hashes=False)
    if plan.remedy == "overlap" and (kept := rows_that_stay(histogram)) < ENOUGH_ROWS:
        progress.warn(
            f"Only about {kept:,} rows have shared lengths, and fine-tuning needs some {ENOUGH_ROWS:,}. "
            "Consider --method ends."
        )
    job_result = run_row_job(run, source.input, _job(plan, source, prefix, progress))

    before, after = _figures(histogram), _figures_after(plan, source, job_result, run)
    rows = job_result.totals["rows"]
    figures = {"output": options.output, **advice.figures(), "rows": rows, "overlap": after["overlap"]}
    figures |= {"before": before, "after": after}
    chosen = "Left the rows as they are" if plan.remedy == NO_REMEDY else f"Chose --method {plan.remedy}"
    summary = [f"{chosen}: {advice.reason}."] if advice.reason else []
    if summary and options.output is None and job_result.reopen:  # this caller gets rows, and no summary
        progress.notice(summary[0])
    summary.append(f"Wrote {rows:,} rows to {options.output}")
    if plan.kind.adds_weights:
        summary.append("Each has a weight, which `lengthwise train` uses. Give it to any other trainer.")
    return Result(figures, table=before_and_after(figures), summary=summary, rows=job_result.rows)


def _interrupted_job(options: commands.Rebalance, source: LabelledInput) -> dict[str, Any] | None:
    """Return the stored job of an unfinished run from this input to this output, if there is one."""
    if options.output is None or options.overwrite or source.input.corpus is None:
        return None
    if not (manifest := beside(target_path(options.output), "unfinished") / MANIFEST).is_file():
        return None
    job = read_record(manifest, "output")["job"]
    if job.get("command") != "rebalance" or job["input"]["fingerprint"] != source.input.corpus.fingerprint:
        return None
    return job


def _job(plan: RemedyPlan, source: LabelledInput, prefix: str, progress: Progress) -> RowJob:
    given, columns = source.input.schema, source.columns
    schema = planned_schema(plan, given, columns, prefix)
    refuse_clashes(given.names, schema.names[len(given) :])
    split = split_before_remedy(source) or SavedSplit.of(
        LengthClassifier.fit(plan.histogram), plan.settings.measuring_model, plan.tokenizer
    )
    identity: dict[str, Any] = {
        "settings": plan.identity(),
        "columns": asdict(columns) | {"prefix": prefix},
        "length_classifier": split.stored(),
    }
    if plan.adds_hashes:
        identity["hashes"] = True
    if plan.adds_linear_weights:
        identity["linear_weights"] = True
    step = remedy_step(with_what_it_learns(plan, source.input.rows, columns, progress), columns, prefix)
    return RowJob("rebalance", "Rebalancing", identity, [step], schema, numbered=True)


def with_what_it_learns(
    plan: RemedyPlan, rows: Callable[[], Rows], columns: Columns, progress: Progress
) -> RemedyPlan:
    """Return the plan with linear models fitted on folds of the rows, if its remedy needs them."""
    if not plan.kind.learns:
        return plan
    return replace(plan, fold_models=fit_fold_models(rows(), columns, progress, plan.histogram.labels))


def remedy_step(plan: RemedyPlan, columns: Columns, prefix: str) -> Step:
    return Step(partial(ApplyRemedy, plan, columns, prefix), plan.kind.has_model)


def _figures_after(
    plan: RemedyPlan, source: LabelledInput, job_result: RowJobResult, run: Run
) -> dict[str, Any]:
    """Measure the rebalanced rows, and warn if any bias remains.

    A lazy dataset isn't computed just to measure it. The input's figures are returned instead.
    """
    if plan.remedy == "reweight":
        after = _figures(as_weighted(plan.histogram))
    elif plan.remedy != NO_REMEDY and job_result.reopen:
        written = replace(source, input=run.input_of(None, job_result.reopen()))
        after = _figures(measure(written, plan.tokenizer, run.progress, "Measuring the result")[0])
    else:
        return _figures(plan.histogram)
    if after["verdict"] in FLAGGED:
        hint = _HINTS.get(plan.remedy, "See `lengthwise audit`.")
        run.progress.warn(
            f"Length still tells the classes apart: their overlap is {after['overall_overlap']:.0%}. {hint}"
        )
    return after


def _figures(histogram: Histogram) -> dict[str, Any]:
    return bias_of(histogram) | {"classes": dict(zip(histogram.labels, histogram.rows.tolist(), strict=True))}
