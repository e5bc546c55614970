"""`evaluate`: judging a classifier, or a column of predictions."""

from functools import partial
from typing import Any

import numpy as np

from lengthwise.actors.labelled_rows import TEST
from lengthwise.actors.lengths import count_lengths
from lengthwise.core.columns import listed, require
from lengthwise.core.commands import Evaluate
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MOST_CLASSES, label_map_hint, respelled, sorted_labels
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import BERT_BASE
from lengthwise.jobs.classifying.judging import judge
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.length_split import SplitChoice
from lengthwise.jobs.common.run import LabelledInput, Run
from lengthwise.methods.classifying.description import Description, model_record
from lengthwise.methods.classifying.metrics import doubts, summarise
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.lengths.partitions import Answers, accuracy_by_length
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.evaluation import class_table, cut_warning, evaluation_lines
from lengthwise.reports.result import Result


def run(options: Evaluate, run: Run) -> Result:
    column, renamed, progress = options.prediction_column, options.label_map or {}, run.progress
    if options.model is None and column is None:
        raise UsageError("Give a MODEL to judge, or name the --prediction-column that holds its answers.")
    source, name, shortened = run.one_labelled("test"), options.model or BERT_BASE, False
    progress.step("Loading the model")
    choice = SplitChoice.of(options, SavedSplit.restore(model_record(name).get("length_classifier")))
    if column is not None:
        column, run.uses_gpus = require(source.input.schema.names, column, "--prediction-column"), False
        answers = _column_answers(source, column, choice.tokenizer(Tokenizer.load(name)), renamed, progress)
        by_length, scores = choice.classifier(_histogram(answers), renamed), _scores(answers)
    else:
        model = Description.load(name, options.whole_text, renamed, options.long_text)
        tokenizer, run.uses_gpus = choice.tokenizer(own := model.tokenizer()), model.uses_gpus
        rows = LabelledRows.gather([None, None, source], 0, progress, tokenizer)
        by_length, shortened = choice.classifier(rows.histogram(TEST), renamed), model.recipe is not None
        scores, answers = judge(rows, TEST, model, options.half, progress, _all_tokens(rows, tokenizer, own))
        if scores["rows_cut"] and model.encoder:
            progress.warn(
                cut_warning(scores["rows_cut"], rows.total, model.encoder.max_length, model.long_text)
            )
    if by_length and choice.guesses_order:
        progress.notice(
            f"{by_length.labels[0]!r} is the shortest class in these rows. "
            "If another was in the training rows, name it with --short-class."
        )

    result = scores | accuracy_by_length(answers, by_length) | {"shortened": shortened}
    for doubt in doubts(result):
        progress.warn(doubt)
    return Result(result, table=class_table(result), answer=evaluation_lines(result))


def _all_tokens(rows: LabelledRows, measured_by: Tokenizer, own: Tokenizer) -> int:
    """In the model's own tokens, which a length split from `rebalance` may not count in."""
    if measured_by is own:
        return rows.tokens(TEST, own)
    lengths = rows.held.apply(partial(count_lengths, rows.columns, own, None)).tallies(SILENT)
    return sum((entry["length"] + own.template(rows.sides).size) * entry["rows"] for entry in lengths)


def _scores(answers: Answers) -> dict[str, Any]:
    labels = sorted_labels({name for label, predicted, _ in answers for name in (label, predicted)})
    numbers = {label: number for number, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)), np.int64)
    for (label, predicted, _), found in answers.items():
        counts[numbers[label], numbers[predicted]] += found
    return summarise(counts, labels) | dict.fromkeys(
        ["auc", "calibration_error", "share_of_tokens_read", "rows_cut"]
    )


def _column_answers(
    source: LabelledInput, column: str, tokenizer: Tokenizer, renamed: dict[str, str], progress: Progress
) -> Answers:
    counts, written = (
        source.input.rows().apply(partial(count_lengths, source.columns, tokenizer, column)),
        Answers(),
    )
    progress.step("Measuring lengths", source.input.count)
    for entry in counts.tallies(progress):
        written[entry["label"], entry["predicted"], entry["length"]] += entry["rows"]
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
    names = dict(zip(own, respelled([renamed.get(name, name) for name in own], found), strict=True))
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
