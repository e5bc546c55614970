"""What `evaluate` prints."""

from collections.abc import Mapping
from typing import Any

from lengthwise.classification.evaluation.metrics import has_learnt
from lengthwise.classification.regression.reports import format_errors
from lengthwise.reports.formatting import with_interval

MANY_CLASSES = 20

_WEAKEST_CLASSES = 10
_SHOWN_PAIRS = 5
_SHOWN_SPLITS = 5
_NOTABLE_DIFFERENCE = 0.05  # in accuracy, between the intervals of two bands of lengths
_PARTITIONS = {"gap": "right", "reverse": "wrong"}


def class_table(result: dict[str, Any], whole: bool = False) -> list[list[str]]:
    """Return the table of scores by class. With many classes, show only the weakest unless `whole`."""
    classes, heading = list(result["classes"].items()), "label"
    if len(classes) > MANY_CLASSES:
        classes.sort(key=lambda entry: (entry[1]["f1"], -entry[1]["rows"]))
        heading = "label, the weakest first"
        if not whole:
            heading = f"weakest {_WEAKEST_CLASSES} of {len(classes):,} labels"
            classes = classes[:_WEAKEST_CLASSES]
    return [[heading, "rows", "precision", "recall", "F1"]] + [
        [label, f"{scores['rows']:,}", *(f"{scores[name]:.1%}" for name in ("precision", "recall", "f1"))]
        for label, scores in classes
    ]


def evaluation_lines(result: dict[str, Any], with_lengths: bool = False) -> list[str]:
    """Return the summary lines. Length is mentioned only if it affects accuracy, or if `with_lengths`."""
    accuracy = with_interval(result["accuracy"], result["accuracy_interval"])
    rows = f"{result['rows']:,} rows" + (" of shortened text" if result["shortened"] else "")
    if "micro_f1" in result:
        lines = [f"Micro-F1: {result['micro_f1']:.1%} on {rows}", f"Rows with every label right: {accuracy}"]
    else:
        lines = [f"Accuracy: {accuracy} on {rows}"]
    lines.append(f"Macro-F1: {result['macro_f1']:.1%}")
    if result["majority_accuracy"] is not None:
        lines.append(f"Always answering the commonest class: {result['majority_accuracy']:.1%}")
    lines += [*abstaining_lines(result), *_probability_lines(result), *share_lines(result)]
    lines += _confusion_lines(result)
    shows_partitions = with_lengths or (result["leans_on_length"] and has_learnt(result))
    if shows_partitions or _varies_with_length(result["by_length"]):
        bands = (f"{band['from']:,}-{band['to']:,}: {band['accuracy']:.1%}" for band in result["by_length"])
        lines.append(f"Accuracy by length in {result['length_unit']}: {', '.join(bands)}")
    return lines + _partition_lines(result) if shows_partitions and "micro_f1" not in result else lines


def _varies_with_length(bands: list[dict[str, Any]]) -> bool:
    """Return whether one band of lengths is clearly more accurate than another."""
    lows, highs = zip(*(band["accuracy_interval"] for band in bands), strict=True)
    return max(lows) - min(highs) >= _NOTABLE_DIFFERENCE


def _confusion_lines(result: dict[str, Any]) -> list[str]:
    """With two classes the table already shows them."""
    mistakes = worst_mistakes(result)
    return (
        ["Most confused:", *(f"  {line}" for line in mistakes)]
        if mistakes and len(result["classes"]) > 2
        else []
    )


def worst_mistakes(result: dict[str, Any]) -> list[str]:
    """Describe the commonest kinds of mistake.

    With several labels a row, those are a label that was given wrongly, and one that was missed.
    """
    classes, found = result["classes"], list[tuple[int, str]]()
    for label, of_class in classes.items() if "micro_f1" in result else ():
        right = round(of_class["recall"] * of_class["rows"])
        spurious, missed = of_class["predicted"] - right, of_class["rows"] - right
        found.append((spurious, f"{label!r} given to {spurious:,} rows that lack it"))
        found.append((missed, f"{label!r} missed in {missed:,} of its {of_class['rows']:,} rows"))
    for pair in () if "micro_f1" in result else result["confusions"]:
        answer = "given no answer" if pair["predicted"] is None else f"taken for {pair['predicted']!r}"
        of_rows = f"{pair['rows']:,} of its {classes[pair['label']]['rows']:,} rows"
        found.append((pair["rows"], f"{pair['label']!r} {answer}: {of_rows}"))
    return [line for rows, line in sorted(found, key=lambda entry: -entry[0])[:_SHOWN_PAIRS] if rows]


def abstaining_lines(scores: dict[str, Any]) -> list[str]:
    """Return lines on the rows that get no answer."""
    lines, rejections = [], scores.get("out_of_scope") or {}
    if rejections.get("rows"):
        caught = with_interval(rejections["caught"], rejections["caught_interval"])
        lines.append(
            f"It rejects {caught} of the {rejections['rows']:,} rows labelled {rejections['label']!r}"
        )
    if rejections.get("others_rejected") is not None:
        others = "other rows" if rejections["rows"] else "rows"
        lines.append(
            f"It rejects {rejections['others_rejected']:.1%} of the {others} as out of scope, which counts "
            "as wrong"
        )
    if scores.get("precision") is not None:
        lines.append(
            f"It answers {scores['coverage']:.1%} of the rows, with a precision of {scores['precision']:.1%}"
        )
    elif "coverage" in scores:
        lines.append("It abstains on every row")
    return lines


def _probability_lines(scores: dict[str, Any]) -> list[str]:
    if scores["auc"] is None:
        return []
    return [f"AUC: {scores['auc']:.3f}. Calibration error: {100 * scores['calibration_error']:.1f} points"]


def share_lines(scores: dict[str, Any]) -> list[str]:
    """Return a line with the share of rows that each stage of a cascade answered."""
    answering = {name: rows for name, rows in (scores.get("answered_by") or {}).items() if rows}
    if len(answering) < 2:
        return []
    shares = ", ".join(f"{name} {rows / scores['rows']:.0%}" for name, rows in answering.items())
    return [f"Answered by: {shares}. The last stage read {scores['share_of_tokens_read']:.1%} of the tokens"]


def metric_title(record: Mapping[str, Any]) -> str:
    """Return the name of the figure that `format_scores` begins with."""
    return "RMSE" if record["task"] == "regression" else "accuracy"


def format_scores(scores: dict[str, Any]) -> str:
    if "rmse" in scores:
        return format_errors(scores)
    words = f"{with_interval(scores['accuracy'], scores['accuracy_interval'])} on {scores['rows']:,} rows"
    if "micro_f1" in scores:
        f1 = f"Micro-F1 {scores['micro_f1']:.1%}; macro-F1 {scores['macro_f1']:.1%}"
        return f"{words}, with every label right. {f1}"
    return f"{words}. Macro-F1 {scores['macro_f1']:.1%}; commonest class {scores['majority_accuracy']:.1%}"


def _partition_lines(result: dict[str, Any]) -> list[str]:
    if result["length_split"] is None:
        return ["For gap and reverse accuracy, give the --length-split from the training rows' audit."]
    split = result["length_split"]
    if split == -1:  # no split beats giving every row one class
        return [
            "Length alone doesn't tell the classes apart, so there is no gap or reverse accuracy to show."
        ]
    if isinstance(split, list) and len(split) > _SHOWN_SPLITS:
        split = f"{len(split):,} splits from {split[0]:,} to {split[-1]:,}"
    unit = result["length_unit"]
    lines = [f"Length split: {split} {unit}, with {result['short_class']!r} as the short class"]
    for name, how in _PARTITIONS.items():
        rows = result[f"{name}_rows"]
        figure = (
            with_interval(result[f"{name}_accuracy"], result[f"{name}_accuracy_interval"]) if rows else "none"
        )
        lines.append(
            f"{name.capitalize()} accuracy: {figure} on the {rows:,} rows that length alone gets {how}"
        )
    if not has_learnt(result):
        lines.append("Gap and reverse say nothing about length bias until the model has learnt every class.")
    elif result["leans_on_length"]:
        lines.append(length_reliance_warning(result))
    return lines


def length_reliance_warning(scores: Mapping[str, Any]) -> str:
    return (
        f"The model leans on length: within a class, it is {100 * scores['gap_lead']:.1f} points less "
        "accurate on the rows whose length misleads. Run `lengthwise audit` on its training rows."
    )
