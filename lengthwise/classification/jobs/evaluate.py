"""`evaluate`: evaluating a classifier, or a column of predictions."""

from typing import Any

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import TEST
from lengthwise.classification.commands import Evaluate
from lengthwise.classification.evaluation.evaluator import evaluate_rows
from lengthwise.classification.evaluation.metrics import design_effect_of, score_warnings, with_design_effect
from lengthwise.classification.evaluation.outcomes import Outcomes, confusions, scores_of_outcomes
from lengthwise.classification.evaluation.prediction_column import read_outcomes, spelled_like_labels
from lengthwise.classification.jobs.predict import check_language, warn_of_cut_rows
from lengthwise.classification.reports.evaluation import class_table, evaluation_lines
from lengthwise.classification.reports.evaluation_page import evaluation_page
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.short_texts import fitted_to_column
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import require
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import write_whole
from lengthwise.core.settings import BERT_BASE
from lengthwise.corpus.label_columns import KnownLabels
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout, split_groups
from lengthwise.length_bias.length_split import SplitChoice
from lengthwise.length_bias.lengths.histogram import Histogram, Tally
from lengthwise.length_bias.lengths.measuring import SavedSplit, length_unit
from lengthwise.length_bias.lengths.partitions import PredictionCounts, accuracy_by_length
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.tokenizer_files import read_tokenizer
from lengthwise.reports.result import Result

Evaluation = tuple[dict[str, Any], Outcomes, SplitChoice]

# These figures need a model, and can't be computed from a column of predictions.
_MODEL_ONLY_FIGURES = (
    *("auc", "calibration_error", "calibration", "precision_by_coverage"),
    *("share_of_tokens_read", "rows_cut"),
)


def run(options: Evaluate, run: Run) -> Result:
    if options.model is None and options.prediction_column is None:
        raise UsageError("Give a MODEL to evaluate, or name the --prediction-column that holds its answers.")
    run.progress.step("Loading the model")
    evaluate = _evaluate_model if options.prediction_column is None else _evaluate_column
    scores, outcomes, choice = evaluate(options, run)
    multi_label = "micro_f1" in scores
    answers, by_length = _answers(outcomes, multi_label), None
    if not multi_label:  # a row of several labels has no one class to be short or long for
        by_length = choice.classifier(_histogram(answers), options.label_map or {})
    elif options.length_split:
        raise UsageError("--length-split takes one label a row, and these rows have several. Leave it out.")
    if by_length and choice.guesses_order:
        run.progress.warn(
            f"{by_length.labels[0]!r} is the shortest class in these rows. "
            "If another was in the training rows, name it with --short-class."
        )
    design_effect = scores["rows"] / scores["independent_rows"]
    figures = (
        scores | {"confusions": confusions(outcomes)} | accuracy_by_length(answers, by_length, design_effect)
    )
    for warning in score_warnings(figures):
        run.progress.warn(warning)
    result = Result(
        figures,
        table=class_table(figures),
        answer=evaluation_lines(figures, with_lengths=bool(options.length_split)),
    )
    if options.report is not None:
        write_whole(target_path(options.report), evaluation_page(figures).html())
        result.summary = [f"Wrote the report to {options.report}"]
    return result


def _evaluate_model(options: Evaluate, run: Run) -> Evaluation:
    spec = ClassifierSpec.load(str(options.model), options.whole_text, options.label_map, options.long_text)
    run.cost = spec.cost
    known = KnownLabels(set(spec.task.labels.names), spec.task.is_multi_label)
    source = run.one_labelled("test", multi_label=True, record=spec.folder.record, known=known)
    spec = fitted_to_column(spec, source.columns, options.whole_text)
    choice, run.uses_gpus = _split_choice(options, spec.folder), spec.uses_gpus
    if spec.reads_short_text and spec.shortener:  # its stored split is between shortened texts' lengths
        choice = SplitChoice.of(options, None)
    check_language(run, spec, source.input, source.columns)
    rows = LabelledRows.gather(
        [None, None, source], Holdout(), run.engine, run.progress, spec.task.is_multi_label
    )
    spec.task.labels.spelled_like(set(rows.counts[TEST]), run.progress)  # which warns of labels that it lacks
    tokenizer = choice.tokenizer(spec.length_tokenizer())
    evaluator = evaluate_rows(spec, rows, TEST, run.progress, options.half, tokenizer)
    scores: dict[str, Any] = evaluator.scores() | {
        "calibration": evaluator.by_score.calibration(),
        "precision_by_coverage": evaluator.by_score.precision_by_coverage(),
        "length_unit": length_unit(tokenizer),
        "shortened": spec.shortener is not None,
        "rows_without_text": rows.left_out(TEST)["rows_without_text"],
    }
    warn_of_cut_rows(run, spec, scores["rows_cut"], scores["rows"])
    return scores, evaluator.outcomes, choice


def _evaluate_column(options: Evaluate, run: Run) -> Evaluation:
    source = run.one_labelled("test", multi_label=True)
    folder, schema = ModelFolder.open(options.model or BERT_BASE, "classifier"), source.input.schema
    column = require(schema.names, str(options.prediction_column), "--prediction-column")
    choice, run.uses_gpus = _split_choice(options, folder), False
    rows, tokenizer = source.input.rows(), choice.tokenizer(read_tokenizer(folder.source))
    run.progress.step("Measuring lengths", source.input.count)
    outcomes, without_text = read_outcomes(rows, source.columns, column, tokenizer, run.progress)
    outcomes = spelled_like_labels(outcomes, column, options.label_map or {}, run.progress)
    multi_label = arrow.is_list(source.label_type) or arrow.is_list(schema.field(column).type)
    scores = scores_of_outcomes(outcomes, multi_label) | dict.fromkeys(_MODEL_ONLY_FIGURES)
    scores = with_design_effect(scores, design_effect_of(split_groups(rows, source.columns)))
    if "coverage" in scores:
        run.progress.notice(f"An empty {column!r} is an abstention. The accuracy counts it as wrong.")
    scores |= {"shortened": False, "rows_without_text": without_text, "length_unit": length_unit(tokenizer)}
    return scores, outcomes, choice


def _split_choice(options: Evaluate, folder: ModelFolder) -> SplitChoice:
    return SplitChoice.of(options, SavedSplit.restore(folder.record.get("length_classifier")))


def _answers(outcomes: Outcomes, multi_label: bool) -> PredictionCounts:
    """Count the rows by true label, prediction and length. Multi-label rows count as right or wrong."""
    answers = PredictionCounts()
    for (labels, predictions, length), rows in outcomes.items():
        if multi_label:
            is_right = predictions is not None and set(labels) == set(predictions)
            answers["right", "right" if is_right else "wrong", length] += rows
        else:
            answers[labels[0], predictions[0] if predictions else "", length] += rows
    return answers


def _histogram(answers: PredictionCounts) -> Histogram:
    tally = Tally()
    for (label, _, length), rows in answers.items():
        tally[label, length] += rows
    return Histogram.of(tally)
