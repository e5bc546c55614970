"""`predict`, and the steps of classifying that other jobs and `Classifier` run."""

import shlex
from functools import partial

import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.actors.classifying import Classify, NamePredictions, prediction_counts
from lengthwise.actors.linear import Route
from lengthwise.core.columns import Columns, refuse_clashes
from lengthwise.core.commands import Predict
from lengthwise.core.errors import UsageError
from lengthwise.jobs.common.delivering import RowJob, deliver
from lengthwise.jobs.common.labelled import encoding_steps
from lengthwise.jobs.common.run import Run
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.devices import usable_gpus
from lengthwise.reports.evaluation import cut_warning
from lengthwise.reports.result import Result

_WORTH_EXPORTING_SECONDS = 30
_EXPORT_HINT = "On a CPU an int8 copy is about 2 to 4 times as fast: lengthwise export {model} -o DIR"


def run(options: Predict, run: Run) -> Result:
    source, prefix = run.open(), options.column_prefix
    columns = source.completed(run.named, run.progress).texts_in(source.schema)
    run.progress.step("Loading the model")
    model = Description.load(options.model, options.whole_text, options.label_map, options.long_text)
    naming = NamePredictions.of(model, columns, prefix, options.all_scores, options.explain)
    added = list(naming.fields.values())
    names = [field.name for field in added]
    refuse_clashes(source.schema.names, names)
    settings = model.identity() | {"half": options.half}
    job = RowJob(
        command="predict",
        doing="Classifying",
        identity={"settings": settings, "text_columns": columns.sides, "added_columns": names},
        steps=[*classifying_steps(model, columns, options.half, options.explain), Step.ready(naming)],
        schema=pa.schema([*source.schema, *added]),
        totals=partial(prediction_counts, names[0]),
    )
    delivered = deliver(run, source, job)

    counts = {label: delivered.totals[f"prediction {label}"] for label in model.labels}
    rows, shortened, seconds = delivered.totals["rows"], model.recipe is not None, delivered.seconds
    how = ", classified by their shortened text" * shortened
    cut, routed = (
        delivered.totals["rows_cut"],
        delivered.totals["routed"] if model.linear else sum(counts.values()),
    )
    if cut and model.encoder:
        run.progress.warn(cut_warning(cut, rows, model.encoder.max_length, model.long_text))
    if model.cascade:
        how = f", of which the transformer answered {routed:,}"
    is_slow = model.uses_gpus and seconds > _WORTH_EXPORTING_SECONDS and not usable_gpus()
    faster = [_EXPORT_HINT.format(model=shlex.quote(options.model))] * is_slow
    return Result(
        {
            "output": options.output,
            "rows": rows,
            "predictions": counts,
            "shortened": shortened,
            "answered_by": {"linear": sum(counts.values()) - routed, "transformer": routed},
            "rows_cut": cut,
            "seconds": seconds,
        },
        table=[["prediction", "rows"], *([label, f"{count:,}"] for label, count in counts.items() if count)],
        summary=[f"Wrote {rows:,} rows to {options.output}{how} ({seconds:.1f} s)", *faster],
        rows=delivered.rows,
    )


def classifying_steps(
    description: Description, columns: Columns, half: bool, explain: bool = False
) -> list[Step]:
    if description.sides not in (None, len(columns.sides)):
        raise UsageError(
            "This model was trained on pairs of texts. Name the second one with --pair-column."
            if description.sides == 2
            else "This model was trained on single texts, not pairs. Give --text-column and no --pair-column."
        )
    classify = Step(partial(Classify, description, half), has_model=description.uses_gpus)
    if description.linear or description.encoder is None:
        return [Step.ready(Route(description, columns, explain)), classify]
    for_long = description.long_text_scorer()
    return [*encoding_steps(description.encoder, columns, description.recipe, for_long, explain), classify]
