"""`compare models`: whether a new classifier is worse than the old one, on the same rows."""

import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow, chained
from lengthwise.actors.labelled_rows import SPLIT_GROUP, TEST
from lengthwise.classification.evaluation.evaluator import answer_tables, out_of_scope_name
from lengthwise.classification.evaluation.metrics import design_effect_of
from lengthwise.classification.inference import ModelOutputs, classifying_steps
from lengthwise.classification.predictions import Predictions
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.short_texts import fitted_to_column
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.compare.commands import CompareModels
from lengthwise.compare.paired import Answers, compared
from lengthwise.compare.reports.models import comparison_page
from lengthwise.core.columns import listed
from lengthwise.core.errors import CheckFailed, UsageError
from lengthwise.core.labels import match_spelling, sorted_labels
from lengthwise.core.locations import write_whole
from lengthwise.corpus.label_columns import KnownLabels
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.reports.result import Result

_TIMED_ROWS, _TIMED_SECONDS = 4096, 2
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class _Tested:
    """One model's answers, by the number of the row in the input."""

    rows: LabelledRows
    labels: dict[int, frozenset[str]]
    answers: dict[int, frozenset[str] | None]  # None if it gave none
    groups: dict[int, int]
    known: list[str]
    rows_a_second: float


def run(options: CompareModels, run: Run) -> Result:
    run.progress.step("Loading the models")
    specs = [ClassifierSpec.load(name) for name in (options.old, options.new)]
    for spec in specs:
        spec.require_classes("compare models")
    if specs[0].task.is_multi_label != specs[1].task.is_multi_label:
        raise UsageError(
            "One model gives a row several labels, and the other one. Run `lengthwise evaluate` on each."
        )
    run.cost, run.uses_gpus = max(spec.cost for spec in specs), any(spec.uses_gpus for spec in specs)
    named = options.out_of_scope_label or next(
        (spec.rejection.label for spec in specs if spec.rejection and spec.rejection.label), None
    )
    old, new = (_tested(run, spec, named) for spec in specs)
    numbers = [number for number in new.labels if number in old.labels]
    answers = Answers(
        [new.labels[number] for number in numbers],
        [old.answers[number] for number in numbers],
        [new.answers[number] for number in numbers],
        design_effect_of(np.array([new.groups[number] for number in numbers])),
    )
    figures: dict[str, Any] = compared(answers) | {
        "only_in_old": sorted_labels(set(old.known) - set(new.known)),
        "only_in_new": sorted_labels(set(new.known) - set(old.known)),
    }
    for name, tested in (("old", old), ("new", new)):
        figures[name] |= {"model": getattr(options, name), "rows_a_second": tested.rows_a_second}
    texts = _texts_of(new.rows, [numbers[example["row"]] for example in figures["broken_examples"]])
    for example in figures["broken_examples"]:
        example |= {"text": texts[numbers[example["row"]]], "row": numbers[example["row"]] + 1}
    result = Result(figures, page=comparison_page(figures, options.data))
    if options.report is not None and result.page:
        write_whole(target_path(options.report), result.page.html())
        result.summary = [f"Wrote the report to {options.report}"]
    result.status = CheckFailed.exit_status if options.fail_if_worse and figures["worse"] else 0
    return result


def _tested(run: Run, spec: ClassifierSpec, out_of_scope: str | None) -> _Tested:
    """Each model reads the columns that it was trained on."""
    known = KnownLabels(set(spec.task.labels.names), spec.task.is_multi_label)
    source = run.one_labelled("test", multi_label=True, record=spec.folder.record, known=known)
    spec = fitted_to_column(spec, source.columns, whole_text=False)
    source = replace(source, input=replace(source.input, content=source.input.rows().numbered()))
    rows = LabelledRows.gather(
        [None, None, source], Holdout(), run.engine, run.progress, spec.task.is_multi_label
    )
    rows = replace(rows, held=rows.held.map_batches(_with_visible_numbers))
    in_data = set(rows.counts[TEST])
    rejection = out_of_scope_name(spec, out_of_scope, in_data)
    names = match_spelling(spec.task.labels.names, in_data)
    if in_data.isdisjoint([*names, rejection]):
        raise UsageError(
            f"{spec.name} has none of the rows' labels, {listed(sorted_labels(in_data), 10)}. It has "
            f"{listed(names, 10)}."
        )
    tested = _Tested(rows, {}, {}, {}, names, _speed(spec, rows, run))
    for table in answer_tables(spec, rows, TEST, run.progress):
        predicted, numbers = (
            Predictions.of(spec, outputs := ModelOutputs.of(table)),
            table["number"].to_pylist(),
        )
        answers: list[Any] = [
            frozenset(compress(names, flags)) for flags in spec.task.flags(predicted.given).tolist()
        ]
        for row in np.flatnonzero(predicted.missing):
            is_rejected = outputs.out_of_scope is not None and outputs.out_of_scope[row]
            answers[row] = frozenset([rejection]) if is_rejected and rejection else None
        labels = (
            frozenset(label if isinstance(label, list) else [label]) for label in table["label"].to_pylist()
        )
        tested.labels.update(zip(numbers, labels, strict=True))
        tested.answers.update(zip(numbers, answers, strict=True))
        tested.groups.update(zip(numbers, table[SPLIT_GROUP].to_pylist(), strict=True))
    return tested


def _with_visible_numbers(table: pa.Table) -> pa.Table:
    return table.rename_columns({arrow.ROW_NUMBER: "number"})


def _speed(spec: ClassifierSpec, rows: LabelledRows, run: Run) -> float:
    """Return the rows a second in this process, once the model is loaded, on ever larger batches."""
    run.progress.step("Timing the model")
    tables, count = [], 0
    for table in rows.held.tables():
        tables.append(table.select(rows.columns.text_inputs))
        if (count := count + len(table)) >= _TIMED_ROWS:
            break
    table = pa.concat_tables(tables)
    classify = chained(
        classifying_steps(spec, rows.columns), "cpu" if run.resources.gpus_per_worker == 0 else None
    )
    size, seconds = 8, 0.0
    classify(table[:64])
    while not seconds or (seconds < _TIMED_SECONDS / 2 and size < 2 * min(len(table), _TIMED_ROWS)):
        started = time.perf_counter()
        done = len(classify(table[:size]))
        size, seconds = 2 * size, time.perf_counter() - started
    return done / seconds


def _texts_of(rows: LabelledRows, numbers: list[int]) -> dict[int, str]:
    tables = rows.held.map_batches(partial(_numbered_texts, numbers)).tables()
    return {
        row["number"]: " ".join((row["text"] or "").split())[:_SHOWN_CHARACTERS]
        for table in tables
        for row in table.to_pylist()
    }


def _numbered_texts(numbers: list[int], table: pa.Table) -> pa.Table:
    return table.select(["number", "text"]).filter(np.isin(table["number"].to_numpy(), numbers))
