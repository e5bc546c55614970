"""`predict`: classifying rows, and keeping those that are wanted."""

import shlex
from collections import Counter
from itertools import compress
from typing import Any

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.classification.commands import Predict
from lengthwise.classification.drift import drift_warning
from lengthwise.classification.inference import classifying_steps
from lengthwise.classification.jobs.predict_text import predict_one_text
from lengthwise.classification.predictions import AddPredictions
from lengthwise.classification.settings import STAGES
from lengthwise.classification.short_texts import fitted_to_column
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns, listed, refuse_clashes
from lengthwise.core.errors import CheckFailed, UsageError
from lengthwise.jobs.best_share import BestShare
from lengthwise.jobs.language_checks import sampled_texts
from lengthwise.jobs.row_output import RowJob, RowJobResult, run_row_job
from lengthwise.jobs.run import Input, Run
from lengthwise.networks.devices import usable_gpus
from lengthwise.reports.result import Result
from lengthwise.shortening.steps import is_short_column
from lengthwise.text.language_id import language_warning

_DECIDING_OPTIONS = {"long_text", "whole_text", "top", "only", "min_score", "by"}
_WORTH_EXPORTING_SECONDS = 30
_SHOWN_LABELS = 20
_EXPORT_HINT = "On a CPU an int8 copy is about twice as fast: lengthwise export {model} -o DIR"


def run(options: Predict, run: Run) -> Result:
    if (options.text is None) == (options.data is None):
        raise UsageError('Give a file and where to write it (IN -o OUT), or else one --text "...".')
    if options.text is None and options.pair is not None:
        raise UsageError("--pair goes with --text. For a file, name the --pair-column.")
    run.progress.step("Loading the model")
    spec = ClassifierSpec.load(options.model, options.whole_text, options.label_map, options.long_text)
    if options.text is not None:
        return predict_one_text(options, spec)
    run.cost = spec.cost
    source, columns = run.texts_for(spec.folder.record)
    spec = fitted_to_column(spec, columns, options.whole_text)
    _check_options(options, spec, source.corpus is None or run.lazy)
    text_totals = checked_texts(run, spec, source, columns)
    shown = {
        name: getattr(options, name) for name in ("all_scores", "explain", "top", "only", "min_score", "by")
    }
    add_predictions = AddPredictions(spec, options.column_prefix, ranks=options.keep_top is not None, **shown)
    names = [field.name for field in add_predictions.fields]
    refuse_clashes(source.schema.names, names)
    chosen = options.model_dump(mode="json", include=_DECIDING_OPTIONS, exclude_defaults=True)
    settings = spec.identity() | {"half": bool(options.half)} | chosen
    job = RowJob(
        command="predict",
        progress_label="Classifying",
        identity={
            "settings": _without_none(settings),
            "text_columns": columns.text_inputs,
            "added_columns": names,
        },
        steps=[*classifying_steps(spec, columns, options.half, options.explain), Step.ready(add_predictions)],
        schema=pa.schema([*source.schema, *add_predictions.fields]),
        totals=add_predictions.totals,
        drops_rows=add_predictions.filters or add_predictions.ranks,
        best=BestShare(options.keep_top, names[:1], add_predictions.prediction_totals)
        if options.keep_top
        else None,
    )
    written = run_row_job(run, source, job)
    warn_of_cut_rows(run, spec, written.totals["rows_cut"], written.totals["rows"])
    wanted = list(compress(spec.task.labels.names, add_predictions.wanted_classes()))
    result = _result(options, spec, written, source.count, wanted, job.best)
    result["drift"] = spec.profile and spec.profile.compared(
        {**written.totals, **text_totals}, spec.task.labels.names
    )
    if warning := drift_warning(result["drift"]):
        if options.fail_on_drift and result.rows is not None:  # this caller sees no status
            raise CheckFailed(warning)
        run.progress.warn(warning)
        result.status = CheckFailed.exit_status if options.fail_on_drift else 0
    dropped = result.get("dropped", {}) if options.min_score is not None and not options.keep_top else {}
    if emptied := {
        name: dropped[name] for name in wanted if dropped.get(name) and not result["predictions"][name]
    }:
        run.progress.warn(
            f"--min-score dropped every row whose prediction is {listed(emptied)} ({sum(emptied.values()):,} "
            "in all). A rare class can be the prediction at a low score. Lower --min-score to keep them."
        )
    return result


def _without_none(settings: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None or name == "shortener"}


def _check_options(options: Predict, spec: ClassifierSpec, is_lazy: bool) -> None:
    if options.by is not None and options.keep_top is None:
        raise UsageError("--by says what --keep-top ranks by. Add --keep-top SHARE, or leave it out.")
    if options.rejected is not None and not (
        options.only or options.keep_top or options.min_score is not None
    ):
        raise UsageError(
            "--rejected takes the rows that a filter drops. Add --keep-top, --only or --min-score."
        )
    if options.fail_on_drift and not (spec.profile and spec.profile.histograms):
        raise UsageError(
            f"--fail-on-drift compares the rows with a model's held-out rows, and {options.model} has no "
            "profile of those. Train it again, with at least 30 validation rows that `rebalance` has not "
            "changed."
        )
    if options.fail_on_drift and is_lazy:
        raise UsageError("fail_on_drift needs all rows now, and a Ray dataset is computed later. Give files.")


def checked_texts(run: Run, spec: ClassifierSpec, source: Input, columns: Columns) -> dict[str, float]:
    """Warn if a sample of the texts is in another language. Return what the measures of drift count in it."""
    texts = sampled_texts(source, columns)
    if warning := language_warning(spec.folder.record.get("language"), texts):
        run.progress.warn(warning)
    is_shortened = is_short_column(columns.text) and bool(spec.folder.record.get("shortener"))
    return spec.profile.totals(spec.profile.text_values(texts)) if spec.profile and not is_shortened else {}


def warn_of_cut_rows(run: Run, spec: ClassifierSpec, cut: int, rows: int) -> None:
    if cut:
        notes = [stage.cut_note() for stage in spec.stages if stage.has_network]
        note = notes[0] if len(notes) == 1 else "too long to be read in full by the stage that answered them."
        run.progress.warn(f"{cut:,} of {rows:,} rows are {note}")


def _result(
    options: Predict,
    spec: ClassifierSpec,
    written: RowJobResult,
    rows_in: int | None,
    wanted: list[str],
    best: BestShare | None,
) -> Result:
    totals, seconds = written.totals, written.seconds
    labels = [] if spec.task.is_regression else spec.task.labels.names
    counts = {label: totals[f"prediction {label}"] for label in labels}
    figures: dict[str, Any] = {
        "output": options.output,
        "rows": totals["rows"],
        "predictions": counts,
        "shortened": spec.shortener is not None,
        "answered_by": {name: totals[f"stage {name}"] for name in STAGES},
        "rows_cut": totals["rows_cut"],
        "seconds": seconds,
    }
    how = ", classified by their shortened text" if spec.shortener else ""
    if not (options.keep_top or spec.task.is_regression) and (
        later := [
            f"the {stage.title} answered {totals[f'stage {stage.name}']:,}" for stage in spec.stages[1:]
        ]
    ):
        how = f", of which {' and '.join(later)}"
    summary = [f"Wrote {totals['rows']:,} rows to {options.output}{how} ({seconds:.1f} s)"]
    if spec.task.is_regression:
        figures["mean_prediction"] = mean = _mean(totals, "prediction")
        summary += [] if mean is None else [f"Their mean prediction is {mean:.4g}"]
    if options.only or options.keep_top or options.min_score is not None:
        figures["rows_dropped"] = dropped = (rows_in or 0) - totals["rows"]
        why = f"are not among the best {100 * options.keep_top:g}%" if options.keep_top else "did not pass"
        where = f". They are in {options.rejected}" if options.rejected else ""
        summary.append(f"Dropped {dropped:,} of {rows_in or 0:,} rows, which {why}{where}")
        figures["dropped"] = {label: totals[f"dropped {label}"] for label in counts}
        summary += _dropped_lines(figures["dropped"], wanted)
        if spec.task.is_regression and (mean := _mean(totals, "dropped")) is not None:
            summary.append(f"  with a mean prediction of {mean:.4g}")
        if best:
            figures["lowest_kept"] = lowest = best.lowest_rank
            ranked_by = "prediction" if spec.task.is_regression else f"probability of {options.by!r}"
            summary += [] if lowest is None else [f"The lowest {ranked_by} that was kept is {lowest:.4g}"]
    elif spec.decision.min_score is not None:
        figures["abstained"] = totals["abstained"]
        threshold = f"{spec.decision.min_score:.3f}"
        if spec.decision.label_min_scores:
            threshold += ", or under their label's own threshold"
        summary.append(f"Abstained on {totals['abstained']:,} rows, whose score is under {threshold}")
    if spec.rejection:
        figures["out_of_scope"] = totals["out_of_scope"]
        summary.append(f"Rejected {totals['out_of_scope']:,} rows as out of scope")
    if (
        any(stage.gains_by_export for stage in spec.stages)
        and seconds > _WORTH_EXPORTING_SECONDS
        and not usable_gpus()
    ):
        summary.append(_EXPORT_HINT.format(model=shlex.quote(options.model)))
    return Result(
        figures, table=_prediction_table(counts) if counts else (), summary=summary, rows=written.rows
    )


def _mean(totals: Counter[str], prefix: str) -> float | None:
    return totals[f"{prefix} sum"] / rows if (rows := totals[f"{prefix} rows"]) else None


def _dropped_lines(dropped: dict[str, int], wanted: list[str]) -> list[str]:
    """Return lines that count the dropped rows by label, starting with the labels the user asked for."""
    ranked = sorted(filter(dropped.get, dropped), key=lambda label: (label not in wanted, -dropped[label]))
    lines = [f"  {dropped[label]:,} with the prediction {label!r}" for label in ranked[:_SHOWN_LABELS]]
    if len(ranked) > _SHOWN_LABELS:
        lines.append(f"  and rows of {len(ranked) - _SHOWN_LABELS:,} more labels")
    return lines


def _prediction_table(counts: dict[str, int]) -> list[list[str]]:
    given, heading = +Counter(counts), "prediction"
    shown = list(given.items())
    if len(given) > _SHOWN_LABELS:
        shown = given.most_common(_SHOWN_LABELS)
        heading = f"commonest {_SHOWN_LABELS} of {len(given):,} predictions"
    return [[heading, "rows"], *([label, f"{rows:,}"] for label, rows in shown)]
