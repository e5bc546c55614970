"""`evaluate`: evaluating a classifier, or a column of predictions."""

from collections.abc import Mapping, Set
from typing import Any

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import TEST
from lengthwise.classification.commands import Evaluate
from lengthwise.classification.drift import drift_warning
from lengthwise.classification.evaluation.evaluator import (
    evaluate_regressor,
    evaluate_rows,
    out_of_scope_name,
)
from lengthwise.classification.evaluation.metrics import (
    design_effect_of,
    few_groups_warnings,
    has_learnt,
    precision_warnings,
    score_warnings,
    with_design_effect,
)
from lengthwise.classification.evaluation.outcomes import Outcomes, confusions, scores_of_outcomes
from lengthwise.classification.evaluation.prediction_column import (
    read_numbers,
    read_outcomes,
    spelled_like_labels,
)
from lengthwise.classification.jobs.predict import checked_texts, warn_of_cut_rows
from lengthwise.classification.regression.evaluation import plotted_rows, regression_scores
from lengthwise.classification.regression.reports import (
    regression_lines,
    regression_page,
    regression_warnings,
)
from lengthwise.classification.reports.evaluation import (
    class_table,
    evaluation_lines,
    length_reliance_warning,
)
from lengthwise.classification.reports.evaluation_page import evaluation_page, next_step
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.short_texts import fitted_to_column
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import listed, require
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import match_spelling, sorted_labels
from lengthwise.core.locations import write_whole
from lengthwise.core.settings import BERT_BASE
from lengthwise.corpus.label_columns import KnownLabels
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.run import LabelledInput, Run
from lengthwise.jobs.split import Holdout, split_groups
from lengthwise.length_bias.length_split import SplitChoice
from lengthwise.length_bias.lengths.histogram import Histogram, Tally
from lengthwise.length_bias.lengths.measuring import SavedSplit, length_unit
from lengthwise.length_bias.lengths.partitions import PredictionCounts, accuracy_by_length
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.tokenizer_files import read_tokenizer
from lengthwise.reports.formatting import short_name
from lengthwise.reports.page import Page
from lengthwise.reports.result import Result

Evaluation = tuple[dict[str, Any], Outcomes, SplitChoice]
Points = tuple[list[float], list[float]]  # some rows' labels and predictions

# These figures need a model, and can't be computed from a column of predictions.
_MODEL_ONLY_FIGURES = (
    *("auc", "calibration_error", "calibration", "precision_by_coverage"),
    *("share_of_tokens_read", "rows_cut", "drift"),
)


def run(options: Evaluate, run: Run) -> Result:
    if options.model is None and options.prediction_column is None:
        raise UsageError("Give a MODEL to evaluate, or name the --prediction-column that holds its answers.")
    run.progress.step("Loading the model")
    if options.prediction_column is not None:
        if options.out_of_scope_label is not None:
            raise UsageError("--out-of-scope-label needs the model. Leave out --prediction-column.")
        source = run.one_labelled("test", multi_label=True, numbers=options.labels_are_numbers)
        if source.has_numbers:
            return _numbers_result(options, run, *_evaluate_column_of_numbers(options, run, source), {})
        return _classes_result(options, run, *_evaluate_column(options, run, source), {})
    spec = ClassifierSpec.load(str(options.model), options.whole_text, options.label_map, options.long_text)
    record, is_regression = spec.folder.record, spec.task.is_regression
    if options.labels_are_numbers not in (None, is_regression):
        raise UsageError(f"{options.model} was not trained for {options.task}. Leave out --task.")
    run.cost = spec.cost
    known = KnownLabels(set(spec.task.labels.names), spec.task.is_multi_label)
    source = run.one_labelled("test", multi_label=True, record=record, known=known, numbers=is_regression)
    spec, run.uses_gpus = fitted_to_column(spec, source.columns, options.whole_text), spec.uses_gpus
    if is_regression:
        return _numbers_result(options, run, *_evaluate_regressor(options, run, spec, source), record)
    return _classes_result(options, run, *_evaluate_model(options, run, spec, source), record)


def _classes_result(
    options: Evaluate,
    run: Run,
    scores: dict[str, Any],
    outcomes: Outcomes,
    choice: SplitChoice,
    record: Mapping[str, Any],
) -> Result:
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
    promised = record.get("choices", {}).get("min_precision")
    warnings = _warned(run, figures, [*score_warnings(figures), *precision_warnings(figures, promised)])
    result = Result(
        figures,
        table=class_table(figures),
        answer=evaluation_lines(figures, with_lengths=bool(options.length_split)),
    )
    if options.report is not None:
        if unknown := figures.get("unknown_labels"):
            warnings.append(f"The model lacks the labels {listed(unknown)}, so their rows count as wrong.")
        if figures["leans_on_length"] and has_learnt(figures):
            warnings.append(length_reliance_warning(figures))
        page = evaluation_page(figures, _title(options), warnings, next_step(figures, options.model, record))
        _write_report(result, options.report, page)
    return result


def _numbers_result(
    options: Evaluate, run: Run, scores: dict[str, Any], points: Points, record: Mapping[str, Any]
) -> Result:
    warnings = _warned(run, scores, [*few_groups_warnings(scores), *regression_warnings(scores)])
    result = Result(scores, answer=regression_lines(scores))
    if options.report is not None:
        page = regression_page(
            scores, points, _title(options), warnings, next_step(scores, options.model, record)
        )
        _write_report(result, options.report, page)
    return result


def _warned(run: Run, scores: Mapping[str, Any], warnings: list[str]) -> list[str]:
    warnings = [*warnings, *filter(None, [drift_warning(scores["drift"])])]
    for warning in warnings:
        run.progress.warn(warning)
    return warnings


def _title(options: Evaluate) -> str:
    model = (
        f"The column {options.prediction_column}" if options.prediction_column else short_name(options.model)
    )
    return f"{model} on {short_name(options.data)}"


def _write_report(result: Result, name: str, page: Page) -> None:
    write_whole(target_path(name), page.html())
    result.summary = [f"Wrote the report to {name}"]


def _test_rows(
    run: Run, spec: ClassifierSpec, source: LabelledInput
) -> tuple[LabelledRows, dict[str, float]]:
    """Gather the rows. Also return what the measures of drift count in their texts."""
    text_totals = checked_texts(run, spec, source.input, source.columns)
    rows = LabelledRows.gather(
        [None, None, source], Holdout(), run.engine, run.progress, spec.task.is_multi_label
    )
    return rows, text_totals


def _evaluate_model(options: Evaluate, run: Run, spec: ClassifierSpec, source: LabelledInput) -> Evaluation:
    choice = _split_choice(options, spec.folder)
    if spec.reads_short_text and spec.shortener:  # its stored split is between shortened texts' lengths
        choice = SplitChoice.of(options, None)
    rows, text_totals = _test_rows(run, spec, source)
    labels = set(rows.counts[TEST])
    out_of_scope = out_of_scope_name(spec, options.out_of_scope_label, labels)
    if options.out_of_scope_label is not None:
        _check_out_of_scope_label(spec, str(out_of_scope), labels)
    spec.task.labels.spelled_like(
        labels - {out_of_scope}, run.progress
    )  # which warns of labels that it lacks
    tokenizer = choice.tokenizer(spec.length_tokenizer())
    evaluator = evaluate_rows(spec, rows, TEST, run.progress, options.half, tokenizer, out_of_scope)
    scores: dict[str, Any] = evaluator.scores() | {
        "calibration": evaluator.by_score.calibration(),
        "precision_by_coverage": evaluator.by_score.precision_by_coverage(),
        "length_unit": length_unit(tokenizer),
    }
    return (
        scores | _model_figures(run, spec, rows, scores, {**evaluator.drift, **text_totals}),
        evaluator.outcomes,
        choice,
    )


def _check_out_of_scope_label(spec: ClassifierSpec, name: str, labels: Set[str]) -> None:
    if spec.task.is_multi_label:
        raise UsageError("--out-of-scope-label takes one label a row, and this model gives several.")
    if name not in labels:
        raise UsageError(
            f"No row has the --out-of-scope-label {name!r}. They have {listed(sorted_labels(labels))}."
        )
    if name in match_spelling(spec.task.labels.names, labels):
        raise UsageError(f"{name!r} is a class of this model. Give --out-of-scope-label to `train` too.")


def _evaluate_regressor(
    options: Evaluate, run: Run, spec: ClassifierSpec, source: LabelledInput
) -> tuple[dict[str, Any], Points]:
    for name in ("length_split", "short_class", "out_of_scope_label"):
        if getattr(options, name):
            spec.require_classes(f"--{name.replace('_', '-')}")
    rows, text_totals = _test_rows(run, spec, source)
    evaluator = evaluate_regressor(spec, rows, TEST, run.progress, options.half)
    scores = evaluator.scores()
    scores |= _model_figures(run, spec, rows, scores, {**evaluator.drift, **text_totals})
    return scores, plotted_rows(*evaluator.columns[:2])


def _model_figures(
    run: Run, spec: ClassifierSpec, rows: LabelledRows, scores: Mapping[str, Any], drift: Mapping[str, float]
) -> dict[str, Any]:
    warn_of_cut_rows(run, spec, scores["rows_cut"], scores["rows"])
    return {
        "shortened": spec.shortener is not None,
        "rows_without_text": rows.left_out(TEST)["rows_without_text"],
        "drift": spec.profile and spec.profile.compared(drift, spec.task.labels.names),
    }


def _evaluate_column(options: Evaluate, run: Run, source: LabelledInput) -> Evaluation:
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


def _evaluate_column_of_numbers(
    options: Evaluate, run: Run, source: LabelledInput
) -> tuple[dict[str, Any], Points]:
    column = require(source.input.schema.names, str(options.prediction_column), "--prediction-column")
    run.uses_gpus = False
    (y_true, predictions, groups, lengths), without_text = read_numbers(
        source.input.rows(), source.columns, column
    )
    scores = regression_scores(y_true, predictions, groups, lengths, None)
    scores |= {"shortened": False, "rows_without_text": without_text, "drift": None}
    return scores, plotted_rows(y_true, predictions)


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
