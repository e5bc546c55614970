"""The `evaluate` pipeline, for a classifier or for a column of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import ray.data

from lengthwise.actors.classifying import count_answers
from lengthwise.actors.labelled_rows import TEST
from lengthwise.actors.lengths import count_lengths
from lengthwise.core.columns import listed, require
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MOST_CLASSES, label_map_hint, renaming, respelled, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import BERT_BASE, Resources, anchor_folder
from lengthwise.corpus.naming import Named
from lengthwise.methods.classifying.description import Description, model_record
from lengthwise.methods.classifying.metrics import summarise
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.lengths.partitions import Answers, accuracy_by_length
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.labelled import LabelledRows, Source
from lengthwise.pipelines.length_split import SplitChoice
from lengthwise.pipelines.predicting import classifying_steps
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps, map_tasks, tables
from lengthwise.runtime.start import connect


@dataclass(frozen=True)
class Evaluation:
    """What is judged, and how its rows are measured."""

    judged: Description | str  # a classifier, or the column that holds one's predictions
    renamed: dict[str, str]
    choice: SplitChoice
    tokenizer: Tokenizer

    @classmethod
    def prepare(
        cls,
        model: str | PathLike[str] | None,
        prediction_column: str | None,
        whole_text: bool,
        label_map: Mapping[str, object] | None,
        length_split: int | Sequence[int] | None,
        short_class: object,
    ) -> Self:
        if model is None and prediction_column is None:
            raise UsageError("Give a MODEL to judge, or name the --prediction-column that holds its answers.")
        name = BERT_BASE if model is None else anchor_folder(str(model))
        saved = SavedSplit.restore(model_record(name).get("length_classifier"))
        choice = SplitChoice.of(length_split, short_class, saved)
        judged = (
            Description.load(name, whole_text, label_map) if prediction_column is None else prediction_column
        )
        own = Tokenizer.load(name) if isinstance(judged, str) else judged.encoder.tokenizer
        return cls(judged, renaming(label_map), choice, choice.tokenizer(own))

    def check_columns(self, names: Sequence[str]) -> None:
        if isinstance(self.judged, str):
            require(names, self.judged, "--prediction-column")


@with_any_input
def evaluate(
    dataset: ray.data.Dataset,
    model: str | PathLike[str] | None = None,
    *,
    prediction_column: str | None = None,
    length_split: int | Sequence[int] | None = None,
    short_class: object = None,
    whole_text: bool = False,
    label_map: Mapping[str, object] | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    half: bool = False,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
) -> dict[str, Any]:
    """Judge a classifier on labelled rows, and return what `lengthwise evaluate --json` prints.

    With `prediction_column` no model runs, and `model` only lends its tokenizer and length split.
    """
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    evaluation = Evaluation.prepare(
        model, prediction_column, whole_text, label_map, length_split, short_class
    )
    connect()
    schema = arrow_schema(dataset)
    evaluation.check_columns(schema.names)
    source = Source.of(dataset, Named(text_column, pair_column, label_column, prediction_column), schema)
    return evaluate_source(source, evaluation, half, resources, SILENT)


def evaluate_source(
    source: Source, evaluation: Evaluation, half: bool, resources: Resources, progress: Progress
) -> dict[str, Any]:
    judged, choice = evaluation.judged, evaluation.choice
    if isinstance(judged, str):
        answers = _column_answers(source, judged, evaluation, progress)
        by_length = choice.classifier(_histogram(answers), evaluation.renamed)
    else:
        rows = LabelledRows.gather([None, None, source], 0, progress, evaluation.tokenizer)
        by_length = choice.classifier(rows.histogram(TEST), evaluation.renamed)
        answers = _model_answers(rows, judged, half, resources, progress)
    if by_length and choice.guesses_order:
        progress.notice(
            f"{by_length.labels[0]!r} is the shortest class in these rows. "
            "If another was in the training rows, name it with --short-class."
        )

    labels = sorted_labels({name for label, predicted, _ in answers for name in (label, predicted)})
    numbers = {label: number for number, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)), np.int64)
    for (label, predicted, _), found in answers.items():
        counts[numbers[label], numbers[predicted]] += found
    shortened = isinstance(judged, Description) and judged.recipe is not None
    return summarise(counts, labels) | accuracy_by_length(answers, by_length) | {"shortened": shortened}


def _model_answers(
    rows: LabelledRows, description: Description, half: bool, resources: Resources, progress: Progress
) -> Answers:
    by_class = description.labels_matching(set(rows.counts[TEST]))
    steps = [*classifying_steps(description, rows.columns, half), Step.ready(count_answers)]
    progress.step("Classifying", rows.total)
    answers = Answers()
    for table in tables(map_steps(rows.dataset, steps, resources, rows.total)):
        for entry in table.to_pylist():
            answers[entry["label"], by_class[entry["predicted"]], entry["length"]] += entry["rows"]
        progress.advance(sum(table["rows"].to_pylist()))
    return answers


def _column_answers(source: Source, column: str, evaluation: Evaluation, progress: Progress) -> Answers:
    progress.step("Measuring lengths")
    written = Answers()
    stage = partial(count_lengths, source.columns, evaluation.tokenizer, column)
    for table in tables(map_tasks(source.dataset, stage)):
        for entry in table.to_pylist():
            written[entry["label"], entry["predicted"], entry["length"]] += entry["rows"]
        progress.advance(sum(table["rows"].to_pylist()))
    if not written:
        raise UsageError("There are no test rows.")
    for place, name in enumerate((source.columns.label, column)):
        if missing := sum(rows for key, rows in written.items() if key[place] is None):
            raise UsageError(
                f"{missing:,} of the {written.total():,} rows have nothing in {name!r}. Fill or remove them."
            )

    found, own = {key[0] for key in written}, sorted_labels({key[1] for key in written})
    if len(own) > MOST_CLASSES:
        raise UsageError(f"{column!r} has {len(own):,} different values. It should hold labels, not scores.")
    names = dict(
        zip(own, respelled([evaluation.renamed.get(name, name) for name in own], found), strict=True)
    )
    if found.isdisjoint(names.values()):
        raise UsageError(
            f"The predictions are {listed(own)}, but the labels are {listed(sorted_labels(found))}. "
            + label_map_hint(own, found)
        )
    if strangers := sorted_labels(set(names.values()) - found):
        progress.notice(f"No row has the predicted labels {listed(strangers)}, so they count as wrong.")
    answers = Answers()
    for (label, predicted, length), rows in written.items():
        answers[label, names[predicted], length] += rows
    return answers


def _histogram(answers: Answers) -> Histogram:
    tally = Tally()
    for (label, _, length), rows in answers.items():
        tally[label, length] += rows
    return Histogram.of(tally)
