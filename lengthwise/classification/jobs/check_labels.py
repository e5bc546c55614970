"""`check-labels`: finding the rows whose label is likely to be wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import Forward, Step, arrow
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.commands import CheckLabels
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.cross_fitting import CrossFitted
from lengthwise.classification.inference import gpu_networks
from lengthwise.classification.reports.label_issues import label_issue_lines
from lengthwise.classification.reports.training import one_text_warning
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.core.columns import Columns, listed, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import label_name, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.corpus.label_columns import LabelColumn
from lengthwise.corpus.reader import Corpus
from lengthwise.engines.base import MODEL_BATCH_ROWS
from lengthwise.jobs.row_output import RowJob, RowJobResult, run_row_job
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.jobs.split import Holdout
from lengthwise.networks.settings import TrainSettings
from lengthwise.reports.result import Result

_SHOWN_ROWS = 10
_COUNTS = ("disputed_rows", "unlabelled_rows", "rows_without_text", "unscored_rows")
_IS_DISPUTED = arrow.INTERNAL + "is_disputed"
_IS_UNSCORED = arrow.INTERNAL + "is_unscored"


def run(options: CheckLabels, run: Run) -> Result:
    choices = ClassifierSettings.of(
        stages=options.stages, embedding_model=options.embedding_model, class_weight="none"
    )
    plan = TrainingPlan(TrainSettings(), choices)
    if unsupported := [stage.name for stage in plan.stages if not stage.cross_validates]:
        raise UsageError(f"check-labels has no {listed(unsupported)} stage. Give --stages linear,embeddings.")
    if "embedding_model" in options.model_fields_set and "embedding_model" not in plan.model_options:
        raise UsageError(
            "--embedding-model is for the embeddings stage. Leave it out, or add that to --stages."
        )
    source = run.one_labelled("train", multi_label=True, numbers=options.labels_are_numbers)
    score, suggestion = (options.column_prefix + name for name in ("label_score", "suggested_label"))
    refuse_clashes(source.input.schema.names, [score, suggestion])
    run.uses_gpus = any(stage.has_network for stage in plan.stages)
    run.progress.step("Loading the model")
    identity = {
        "choices": plan.prepare()["choices"],
        "text_columns": source.columns.text_inputs,
        "label_column": source.columns.label,
        "label_separator": options.label_separator,
        "group_column": source.group,
        "added_columns": [score, suggestion],
    } | ({"task": "regression"} if source.has_numbers else {})

    rows = LabelledRows.gather([_labelled_part(source)], Holdout(), run.engine, run.progress)
    rows = replace(rows, are_classes=options.task == "classification")
    unscored = _labels_without_score(rows, run.progress)
    model = CrossFitted.train(plan, rows, run.engine, run.progress)
    fields = [pa.field(score, pa.float64()), pa.field(suggestion, model.task.prediction_type)]
    add_scores = partial(_AddScores, run.engine.shared(model), source.columns, fields, unscored)
    networks = gpu_networks(tuple(stages[0] for stages in model.fold_stages), None)
    job = RowJob(
        command="check-labels",
        progress_label="Scoring the labels",
        identity=identity,
        steps=[Step(add_scores, networks=networks)],
        schema=pa.schema([*source.input.schema, *fields]),
        totals=partial(_totals, score, suggestion),
        batch_rows=4 * MODEL_BATCH_ROWS,  # each fold's models take their share of a batch
    )
    written = run_row_job(run, source.input, job)
    if options.output is None or written.reopen is None:  # this caller gets the rows alone
        return Result({}, rows=written.rows)
    lowest_scoring = _lowest_scoring_rows(
        written.reopen(), source.columns, score, suggestion, rows.is_multi_label
    )
    return _result(options, written, choices.stage_names, lowest_scoring, model.task.name)


def _labels_without_score(rows: LabelledRows, progress: Progress) -> list[str]:
    """Return the labels that can't be scored, because all their rows lie in one fold.

    The model that leaves out that fold has never seen the label, so it would flag every such row. A label on
    a single row is still scored, since that is how a misspelling shows.
    """
    rows.check_trainable()
    if len({fold for _, _, fold in rows.label_stats.folds}) < 2:
        raise UsageError(
            "A label is checked by models that learnt from other groups of rows, and these rows are all one "
            "group, or nearly so. Leave out --group-column, or give rows that differ in more than numbers."
        )
    labels = sorted_labels(name for name, count in rows.labels_in_one_fold.items() if count > 1)
    if labels:
        progress.warn(f"{one_text_warning(labels)} Those rows get no label_score.")
    return labels


def _labelled_part(source: LabelledInput) -> LabelledInput:
    rows = source.input.rows().map_batches(partial(_with_label, str(source.columns.label)))
    if next(rows.tables(), None) is None:
        raise UsageError(f"No row has a label in {source.columns.label!r}. Name another --label-column.")
    return replace(source, input=replace(source.input, content=rows))


def _with_label(column: str, table: pa.Table) -> pa.Table:
    return table.filter(arrow.label_names(table[column]).is_valid())


@dataclass(frozen=True)
class _AddScores:
    model: Callable[[], CrossFitted]
    columns: Columns
    fields: list[pa.Field]
    unscored_labels: list[str]
    networks: Mapping[str, Forward] = field(default_factory=dict)

    def __call__(self, table: pa.Table) -> pa.Table:
        model = self.model()
        task, given = model.task, table[self.columns.label]
        names = given.combine_chunks() if task.is_regression else arrow.label_names(given)
        probabilities = model.probabilities(TextBatch.of(table, self.columns), self.networks)
        has_text = ~np.isnan(probabilities[:, 0])
        is_labelled = has_text & names.is_valid().to_numpy(zero_copy_only=False)
        y_true = task.targets(pa.chunked_array([names.filter(is_labelled)]))
        can_score = ~task.flags(y_true)[:, np.isin(task.labels.names, self.unscored_labels)].any(axis=1)
        is_scored, y_true = is_labelled.copy(), y_true[can_score]
        is_scored[is_labelled] = can_score
        is_unscored = is_labelled & ~is_scored
        predictions = model.decision.predictions(probabilities)
        scores, is_disputed = np.zeros(len(table)), np.zeros(len(table), bool)
        scores[is_scored] = model.label_scores(probabilities[is_scored], y_true)
        is_disputed[is_scored] = model.is_disputed(probabilities[is_scored], y_true)
        table = table.append_column(self.fields[0], pa.array(_six_digits(scores), mask=~is_scored))
        table = table.append_column(self.fields[1], task.label_column(predictions, ~has_text | is_unscored))
        return arrow.with_columns(table, {_IS_DISPUTED: is_disputed, _IS_UNSCORED: is_unscored})


def _six_digits(scores: np.ndarray) -> np.ndarray:
    """Round to six significant digits. Six decimal places would tie the lowest scores at 0."""
    return np.array([float(f"{score:.6g}") for score in scores.tolist()])


def _totals(score: str, suggestion: str, table: pa.Table) -> dict[str, float]:
    unscored = pc.sum(table[_IS_UNSCORED]).as_py() or 0
    return {
        "unscored_rows": unscored,
        "disputed_rows": pc.sum(table[_IS_DISPUTED]).as_py() or 0,
        "unlabelled_rows": table[score].null_count - table[suggestion].null_count,
        "rows_without_text": table[suggestion].null_count - unscored,
    }


def _lowest_scoring_rows(
    output: Corpus, columns: Columns, score: str, suggestion: str, multi_label: bool
) -> list[dict[str, Any]]:
    """Return the rows with the lowest scores. They are read from the output, as the run may be resumed."""
    worst: list[dict[str, Any]] = []
    first_row = 1
    for table in (table for reader in output.readings for table in reader.tables()):
        scores = np.array(
            [np.inf if cell in (None, "") else cell for cell in table[score].to_pylist()], float
        )
        lowest = np.argsort(scores, kind="stable")[:_SHOWN_ROWS]
        lowest = lowest[np.isfinite(scores[lowest])]
        for index, row in zip(lowest.tolist(), table.take(lowest).to_pylist(), strict=True):
            worst.append(
                {
                    "row": first_row + index,
                    "text": " ".join(str(row[column_name] or "") for column_name in columns.text_inputs),
                    "label": _names(row[columns.label], multi_label),
                    "label_score": float(scores[index]),
                    "suggested_label": _names(row[suggestion], multi_label),
                }
            )
        worst = sorted(worst, key=lambda entry: entry["label_score"])[:_SHOWN_ROWS]
        first_row += len(table)
    return worst


def _names(cell: Any, multi_label: bool) -> Any:
    """Return a cell's label or labels. A CSV file or a spreadsheet stores a list of labels as text."""
    labels = LabelColumn("label", pa.string()).parsed(cell) if multi_label else cell
    return list(map(label_name, labels)) if isinstance(labels, tuple) else label_name(labels)


def _result(
    options: CheckLabels,
    written: RowJobResult,
    stages: list[str],
    lowest_scoring: list[dict[str, Any]],
    task: str,
) -> Result:
    figures: dict[str, Any] = {
        "output": options.output,
        "task": task,
        "stages": stages,
        "most_doubted": lowest_scoring,
    }
    figures |= {name: written.totals[name] for name in ("rows", *_COUNTS)}
    return Result(figures, summary=label_issue_lines(figures))
