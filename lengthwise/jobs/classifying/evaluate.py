"""`evaluate`: judging a classifier, or a column of predictions."""

from functools import partial
from typing import Any

import numpy as np

from lengthwise.actors.labelled_rows import TEST
from lengthwise.actors.lengths import count_lengths
from lengthwise.classification.judging import judge
from lengthwise.classification.rows import Holdout, LabelledRows
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import listed, require
from lengthwise.core.commands import Evaluate
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MOST_CLASSES, label_map_hint, respelled, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.core.settings import BERT_BASE
from lengthwise.jobs.classifying.predict import check_language, warn_of_cut_rows
from lengthwise.jobs.common.length_split import SplitChoice
from lengthwise.jobs.common.run import LabelledInput, Run
from lengthwise.methods.classifying.metrics import doubts, summarise
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.lengths.partitions import Answers, accuracy_by_length
from lengthwise.methods.model_folder import ModelFolder
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokenizer_files import read_tokenizer
from lengthwise.reports.evaluation import class_table, evaluation_lines
from lengthwise.reports.result import Result


def run(options: Evaluate, run: Run) -> Result:
    if options.model is None and options.prediction_column is None:
        raise UsageError("Give a MODEL to judge, or name the --prediction-column that holds its answers.")
    source = run.one_labelled("test", several_labels=options.prediction_column is None)
    run.progress.step("Loading the model")
    judged = _judge_model if options.prediction_column is None else _judge_column
    scores, answers, choice = judged(options, run, source)
    by_length = None
    if "micro_f1" not in scores:  # a row of several labels has no one class to be short or long for
        by_length = choice.classifier(_histogram(answers), options.label_map or {})
    if by_length and choice.guesses_order:
        run.progress.warn(
            f"{by_length.labels[0]!r} is the shortest class in these rows. "
            "If another was in the training rows, name it with --short-class."
        )
    result = scores | accuracy_by_length(answers, by_length)
    for doubt in doubts(result):
        run.progress.warn(doubt)
    return Result(result, table=class_table(result), answer=evaluation_lines(result))


def _judge_model(
    options: Evaluate, run: Run, source: LabelledInput
) -> tuple[dict[str, Any], Answers, SplitChoice]:
    spec = ClassifierSpec.load(str(options.model), options.whole_text, options.label_map, options.long_text)
    choice, run.uses_gpus = _split_choice(options, spec.folder), spec.uses_gpus
    check_language(run, spec, source.input, source.columns)
    rows = LabelledRows.gather(
        [None, None, source], Holdout(), run.engine, run.progress, spec.task.is_multi_label
    )
    judgement = judge(spec, rows, TEST, run.progress, options.half, choice.tokenizer(spec.length_tokenizer()))
    scores = judgement.scores() | {"shortened": spec.shortener is not None}
    scores["rows_without_text"] = rows.left_out(TEST)["rows_without_text"]
    warn_of_cut_rows(run, spec, scores["rows_cut"], scores["rows"])
    return scores, judgement.by_length, choice


def _judge_column(
    options: Evaluate, run: Run, source: LabelledInput
) -> tuple[dict[str, Any], Answers, SplitChoice]:
    folder = ModelFolder.open(options.model or BERT_BASE, "classifier")
    column = require(source.input.schema.names, str(options.prediction_column), "--prediction-column")
    choice, run.uses_gpus = _split_choice(options, folder), False
    tokenizer = choice.tokenizer(read_tokenizer(folder.source))
    answers = _column_answers(source, column, tokenizer, options.label_map or {}, run.progress)
    return _scores(answers) | {"shortened": False}, answers, choice


def _split_choice(options: Evaluate, folder: ModelFolder) -> SplitChoice:
    return SplitChoice.of(options, SavedSplit.restore(folder.record.get("length_classifier")))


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
        progress.warn(f"No row has the predicted labels {listed(strangers)}, so they count as wrong.")
    answers = Answers()
    for (label, predicted, length), rows in written.items():
        answers[label, names[predicted], length] += rows
    return answers


def _histogram(answers: Answers) -> Histogram:
    tally = Tally()
    for (label, _, length), rows in answers.items():
        tally[label, length] += rows
    return Histogram.of(tally)
