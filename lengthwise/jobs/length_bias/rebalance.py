"""`rebalance`: applying a remedy for length bias, and measuring the result."""

import shlex
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from lengthwise.actors import Step
from lengthwise.actors.rebalancing import Rebalance, rebalanced_schema
from lengthwise.classification.guides import fit_fold_models
from lengthwise.core import commands
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.progress import Progress
from lengthwise.core.remedy_settings import REMEDIES, RebalanceSettings
from lengthwise.engines.base import Rows
from lengthwise.jobs.common.delivering import RowJob, deliver
from lengthwise.jobs.common.length_split import split_before_remedy
from lengthwise.jobs.common.misfit import check_counter, check_filler
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.length_bias.audit import measure, measure_labelled
from lengthwise.methods.lengths.audit import FLAGGED, bias_of
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.remedies.matching import ENOUGH_ROWS
from lengthwise.methods.remedies.plan import Plan, filling_tokenizer
from lengthwise.methods.remedies.weighting import as_weighted
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.lengths import before_and_after
from lengthwise.reports.result import Result

_CURES = {
    "mlm": "Try more --rounds with --replace, or --method windows.",
    "reweight": "Weights need lengths that the classes share. Try --method windows.",
}


def run(options: commands.Rebalance, run: Run) -> Result:
    settings, prefix = RebalanceSettings.of(**options.given(RebalanceSettings)), options.column_prefix
    source, progress = run.one_labelled(), run.progress
    weighs = settings.method in REMEDIES and REMEDIES[settings.method].adds_weights
    schema = rebalanced_schema(source.input.schema, source.columns, prefix, weighs)
    refuse_clashes(source.input.schema.names, schema.names[len(source.input.schema) :])
    progress.step("Loading the model")
    tokenizer, filling = Tokenizer.load(settings.measuring_model), filling_tokenizer(settings)
    run.uses_gpus = filling is not None
    if filling is None or not check_filler(run, source, settings.filling_model, filling):
        check_counter(run, source, settings.measuring_model, tokenizer)
    if source.input.corpus is None:  # held, since a dataset may give other rows at each pass
        source = replace(source, input=replace(source.input, content=source.input.rows().numbered()))
    plan = Plan.of(settings, measure_labelled(source, tokenizer, progress), tokenizer, filling)
    if plan.remedy == "overlap" and plan.matching.expected_rows < ENOUGH_ROWS:
        progress.warn(
            f"Only about {plan.matching.expected_rows:,} rows have shared lengths, and fine-tuning needs "
            f"some {ENOUGH_ROWS:,}. Consider --method windows."
        )
    plan = with_what_it_learns(plan, source.input.rows, source.columns, progress)
    split = split_before_remedy(source) or SavedSplit.of(
        LengthClassifier.fit(plan.histogram), settings.measuring_model, tokenizer
    )
    job = RowJob(
        command="rebalance",
        doing="Rebalancing",
        identity={
            "settings": plan.identity(),
            "columns": asdict(source.columns) | {"prefix": prefix},
            "length_classifier": split.stored(),
        },
        steps=[remedy_step(plan, source.columns, prefix)],
        schema=schema,
        numbered=True,
    )
    delivered = deliver(run, source.input, job)

    before = after = _stage(plan.histogram)
    if weighs:
        after = _stage(as_weighted(plan.histogram))
    elif plan.remedy != "none" and delivered.reopen:
        written = replace(source, input=run.input_of(None, delivered.reopen()))
        after = _stage(measure(written, tokenizer, progress, "Measuring the result")[0])
    if after is not before and after["verdict"] in FLAGGED:
        cure = _CURES.get(plan.remedy, "See `lengthwise audit`.")
        progress.warn(
            f"Length still tells the classes apart: their overlap is {after['overlap']:.0%}. {cure}"
        )
    rows = delivered.totals["rows"]
    figures: dict[str, Any] = {
        "output": options.output,
        "method": plan.remedy,
        "reason": plan.reason,
        "rows": rows,
    }
    figures |= {"overlap": after["overlap"], "before": before, "after": after}
    chosen = "Left the rows as they are" if plan.remedy == "none" else f"Chose {plan.remedy}"
    summary = [f"{chosen}: {plan.reason}."] if plan.reason else []
    if summary and options.output is None and delivered.reopen:  # this caller gets the rows alone
        progress.notice(summary[0])
    summary.append(f"Wrote {rows:,} rows to {options.output}")
    summary += [f"Train on them with --weight-column {shlex.quote(prefix + 'weight')}"] * weighs
    return Result(figures, table=before_and_after(figures), summary=summary, rows=delivered.rows)


def with_what_it_learns(plan: Plan, rows: Callable[[], Rows], columns: Columns, progress: Progress) -> Plan:
    if not plan.learns:
        return plan
    return replace(plan, fold_models=fit_fold_models(rows(), columns, progress, plan.histogram.labels))


def remedy_step(plan: Plan, columns: Columns, prefix: str) -> Step:
    return Step(partial(Rebalance, plan, columns, prefix), plan.has_model)


def _stage(histogram: Histogram) -> dict[str, Any]:
    return bias_of(histogram) | {"classes": dict(zip(histogram.labels, histogram.rows.tolist(), strict=True))}
