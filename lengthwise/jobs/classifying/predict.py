"""`predict`: classifying rows, and keeping those that are wanted."""

import shlex
from collections import Counter

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.classification.predictions import AddPredictions
from lengthwise.classification.running import classifying_steps
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.commands import Predict
from lengthwise.core.training_settings import STAGES
from lengthwise.jobs.common.delivering import Delivered, RowJob, deliver
from lengthwise.jobs.common.misfit import sampled_texts
from lengthwise.jobs.common.run import Input, Run
from lengthwise.methods.devices import usable_gpus
from lengthwise.methods.model_fit import language_warning
from lengthwise.reports.result import Result

_DECIDING_OPTIONS = {"long_text", "whole_text", "top", "only", "min_score"}
_WORTH_EXPORTING_SECONDS = 30
_SHOWN_LABELS = 20
_EXPORT_HINT = "On a CPU an int8 copy is about twice as fast: lengthwise export {model} -o DIR"


def run(options: Predict, run: Run) -> Result:
    run.progress.step("Loading the model")
    spec = ClassifierSpec.load(options.model, options.whole_text, options.label_map, options.long_text)
    run.cost = spec.cost
    source = run.open()
    columns = source.completed(run.named, run.progress).texts_in(source.schema)
    check_language(run, spec, source, columns)
    shown = {name: getattr(options, name) for name in ("all_scores", "explain", "top", "only", "min_score")}
    adding = AddPredictions(spec, options.column_prefix, **shown)
    names = [field.name for field in adding.fields]
    refuse_clashes(source.schema.names, names)
    chosen = options.model_dump(mode="json", include=_DECIDING_OPTIONS, exclude_defaults=True)
    settings = spec.identity() | {"half": bool(options.half)} | chosen
    job = RowJob(
        command="predict",
        doing="Classifying",
        identity={"settings": _without_none(settings), "text_columns": columns.sides, "added_columns": names},
        steps=[*classifying_steps(spec, columns, options.half, options.explain), Step.ready(adding)],
        schema=pa.schema([*source.schema, *adding.fields]),
        totals=adding.totals,
        drops_rows=bool(options.only) or options.min_score is not None,
    )
    delivered = deliver(run, source, job)
    warn_of_cut_rows(run, spec, delivered.totals["rows_cut"], delivered.totals["rows"])
    return _result(options, spec, delivered, source.count)


def _without_none(settings: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None or name == "shortener"}


def check_language(run: Run, spec: ClassifierSpec, source: Input, columns: Columns) -> None:
    if warning := language_warning(spec.folder.record.get("language"), sampled_texts(source, columns)):
        run.progress.warn(warning)


def warn_of_cut_rows(run: Run, spec: ClassifierSpec, cut: int, rows: int) -> None:
    if cut:
        notes = [stage.cut_note() for stage in spec.stages if stage.has_network]
        note = notes[0] if len(notes) == 1 else "too long to be read in full by the stage that answered them."
        run.progress.warn(f"{cut:,} of {rows:,} rows are {note}")


def _result(options: Predict, spec: ClassifierSpec, delivered: Delivered, rows_in: int | None) -> Result:
    totals, seconds = delivered.totals, delivered.seconds
    counts = {label: totals[f"prediction {label}"] for label in spec.task.labels.names}
    figures = {
        "output": options.output,
        "rows": totals["rows"],
        "predictions": counts,
        "shortened": spec.shortener is not None,
        "answered_by": {name: totals[f"stage {name}"] for name in STAGES},
        "rows_cut": totals["rows_cut"],
        "seconds": seconds,
    }
    how = ", classified by their shortened text" if spec.shortener else ""
    if later := [
        f"the {stage.title} answered {totals[f'stage {stage.name}']:,}" for stage in spec.stages[1:]
    ]:
        how = f", of which {' and '.join(later)}"
    summary = [f"Wrote {totals['rows']:,} rows to {options.output}{how} ({seconds:.1f} s)"]
    if options.only or options.min_score is not None:
        figures["rows_dropped"] = dropped = (rows_in or 0) - totals["rows"]
        summary.append(f"Dropped {dropped:,} of {rows_in or 0:,} rows, which did not pass")
    elif spec.decision.min_score is not None:
        figures["abstained"] = totals["abstained"]
        summary.append(
            f"Abstained on {totals['abstained']:,} rows, whose score is under {spec.decision.min_score:.3f}"
        )
    if spec.uses_gpus and seconds > _WORTH_EXPORTING_SECONDS and not usable_gpus():
        summary.append(_EXPORT_HINT.format(model=shlex.quote(options.model)))
    return Result(figures, table=_prediction_table(counts), summary=summary, rows=delivered.rows)


def _prediction_table(counts: dict[str, int]) -> list[list[str]]:
    given, heading = +Counter(counts), "prediction"
    shown = list(given.items())
    if len(given) > _SHOWN_LABELS:
        shown = given.most_common(_SHOWN_LABELS)
        heading = f"commonest {_SHOWN_LABELS} of {len(given):,} predictions"
    return [[heading, "rows"], *([label, f"{rows:,}"] for label, rows in shown)]
