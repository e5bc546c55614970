"""What `train` prints."""

from collections.abc import Sequence
from typing import Any

from lengthwise.classification.regression.reports import length_lines
from lengthwise.classification.reports.evaluation import (
    abstaining_lines,
    format_scores,
    metric_title,
    share_lines,
)
from lengthwise.core.columns import listed

_MIN_FIRST_STAGE_ACCURACY = 0.85
_METRIC_NAMES = {"accuracy": "accuracy", "macro-f1": "macro-F1", "micro-f1": "micro-F1"}


def training_lines(result: dict[str, Any], stage_lines: Sequence[Sequence[str]], output: str) -> list[str]:
    """Return the summary of `train`. `stage_lines` holds the lines of each stage that was tried."""
    lines = _column_lines(result["columns"])
    for number, (stage, own_lines) in enumerate(zip(result["stages"], stage_lines, strict=True)):
        lines += own_lines
        if number:
            lines.append("  " + _stage_outcome(stage, result["metric"]))
    if len(result["stages"]) > 1 and result["kind"] != "cascade":
        lines.append(f"No later stage is worth its cost, so the saved model is the {result['kind']} one")
    if result["metric"] == "macro-f1":
        lines.append("The classes' thresholds were chosen for macro-F1")
    for part in ("validation", "test"):
        lines += _score_lines(result, part)
    if own := result["label_min_scores"]:
        thresholds = ", ".join(f"{label!r} {score:.3f}" for label, score in own.items())
        lines.append(f"These labels were under --min-precision, and got higher thresholds: {thresholds}")
    if never := result["never_answered"]:
        lines.append(f"Never answered: {listed(never)}")
    return [*lines, *_budget_lines(result), f"Wrote the model and its card to {output}"]


def never_answered_warning(labels: Sequence[str]) -> str:
    return (
        f"The model never answers {listed(labels)}, since no threshold is sure to bring those answers up to "
        "--min-precision. Lower that, or give more rows of those labels."
    )


def one_text_warning(labels: Sequence[str]) -> str:
    subject = f"The class {labels[0]!r} has" if len(labels) == 1 else f"Each of {listed(labels, 10)} has"
    return (
        f"{subject} one distinct text, so it can't be judged. (Copies, texts that differ only in their "
        "numbers, and the rows of one group count as one.)"
    )


def _column_lines(columns: dict[str, Any] | None) -> list[str]:
    if columns is None:
        return []
    pair = f", its pair from {columns['pair']!r}," if columns["pair"] else ""
    return [f"Read the text from {columns['text']!r}{pair} and the label from {columns['label']!r}"]


def _stage_outcome(stage: dict[str, Any], metric: str) -> str:
    title = f"The {stage['title']}"
    if not stage["trained"]:
        return f"{title} was not trained, since every held-out row is already answered correctly"
    if not stage["kept"]:
        return f"{title} adds too little on held-out rows, and is left out ({stage['seconds']:,.0f} s)"
    if metric == "rmse":
        return (
            f"{title} lowers the RMSE by {stage['gain']:.3g}, and reads every row ({stage['seconds']:,.0f} s)"
        )
    return (
        f"{title} adds {100 * stage['gain']:.1f} points of {_METRIC_NAMES[metric]}, and answers "
        f"{stage['share_of_rows']:.0%} of the rows ({stage['seconds']:,.0f} s)"
    )


def _score_lines(result: dict[str, Any], part: str) -> list[str]:
    if not (scores := result[part]):
        return []
    repeated = scores["rows_also_in_training"]
    if not scores["rows"]:
        return [
            f"No {part} {metric_title(result)}: {repeated:,} of {repeated + scores['rows_without_text']:,} "
            f"{part} rows were trained on"
        ]
    name = "Cross-validated" if scores.get("cross_validated") else part.capitalize()
    lines = [f"{name} {metric_title(result)}: {format_scores(scores)}"]
    if repeated:
        lines.append(f"  {repeated:,} more {part} rows were trained on, and are left out")
    first = result["stages"][0]
    alone = result.get(f"{first['name']}_alone", {}).get(part)
    if result["task"] == "regression":
        if alone:
            lines.append(f"  The {first['title']} alone: RMSE {alone['rmse']:.4g}")
        return lines + [f"  {line}" for line in length_lines(scores)]
    if alone:
        lines.append(
            f"  The {first['title']} alone: {alone['accuracy']:.1%}, macro-F1 {alone['macro_f1']:.1%}"
        )
    return lines + [f"  {line}" for line in (*share_lines(scores), *abstaining_lines(scores))]


def _budget_lines(result: dict[str, Any]) -> list[str]:
    """Return advice to raise `--budget`, if the first stage is often wrong on the rows that it keeps."""
    first = result["stages"][0]
    scores = result["validation"] or {}
    right = scores.get(f"accuracy_of_{first['name']}_answers")
    if (
        result.get("budget", 1) in (1, "auto")
        or right is None
        or right >= _MIN_FIRST_STAGE_ACCURACY
        or "micro_f1" in scores
    ):
        return []
    return [
        f"A small budget is likely to cost accuracy here: the {first['title']} gets {right:.1%} of the "
        "validation rows that are left to it. Try a larger --budget, or none."
    ]
