"""What `train` and `evaluate` print."""

from typing import Any

from lengthwise.methods.classifying.metrics import has_learnt
from lengthwise.reports.figures import with_interval

_PARTITIONS = {"gap": "right", "reverse": "wrong"}
_LONG_TEXT = {
    "head": "Only their start is read: see --long-text.",
    "head-tail": "Their middle is not read.",
    "shorten": "They were shortened to fit.",
}
_SURE_ENOUGH = 0.85


def class_table(result: dict[str, Any]) -> list[list[str]]:
    return [["label", "rows", "precision", "recall", "F1"]] + [
        [label, f"{scores['rows']:,}", *(f"{scores[name]:.1%}" for name in ("precision", "recall", "f1"))]
        for label, scores in result["classes"].items()
    ]


def evaluation_lines(result: dict[str, Any]) -> list[str]:
    by_length = ", ".join(
        f"{own['from']:,}-{own['to']:,}: {own['accuracy']:.1%}" for own in result["by_length"]
    )
    return [
        f"Accuracy: {with_interval(result['accuracy'], result['accuracy_interval'])} "
        f"on {result['rows']:,} rows{' of shortened text' * result['shortened']}",
        f"Macro-F1: {result['macro_f1']:.1%}",
        f"Always answering the commonest class: {result['majority_accuracy']:.1%}",
        *_probability_lines(result),
        *_share_lines(result),
        f"Accuracy by length in tokens: {by_length}",
        *_partition_lines(result),
    ]


def _probability_lines(scores: dict[str, Any]) -> list[str]:
    if scores["auc"] is None:
        return []
    return [f"AUC: {scores['auc']:.3f}. Calibration error: {100 * scores['calibration_error']:.1f} points"]


def _share_lines(scores: dict[str, Any]) -> list[str]:
    if not (counts := scores.get("answered_by")) or not all(counts.values()):
        return []
    return [
        f"The transformer answered {counts['transformer'] / scores['rows']:.0%} of the rows, "
        f"and read {scores['share_of_tokens_read']:.1%} of the tokens"
    ]


def scores_in_words(scores: dict[str, Any]) -> str:
    majority = max(own["rows"] for own in scores["classes"].values()) / scores["rows"]
    return (
        f"{with_interval(scores['accuracy'], scores['accuracy_interval'])} on {scores['rows']:,} rows. "
        f"Macro-F1 {scores['macro_f1']:.1%}; commonest class {majority:.1%}"
    )


def cut_warning(cut: int, rows: int, limit: int, long_text: str) -> str:
    return f"{cut:,} of {rows:,} rows are past the model's limit of {limit:,} tokens. {_LONG_TEXT[long_text]}"


def training_lines(result: dict[str, Any], output: str) -> list[str]:
    rows = f"{result['rows']['training']:,} rows of {len(result['labels'])} classes"
    loop = f"{result['steps']:,} steps in {result['training_seconds']:.0f} s, "
    loop += f"{result['tokens_per_second']:,.0f} tokens a second"
    lines = [f"Trained on {rows}: {loop}"]
    if "features" in result:
        lines = [f"Fitted the linear model on {rows} in {result['linear_seconds']:.1f} s"]
    if "hard_rows" in result:
        lines += [
            f"Trained the transformer on the {result['hard_rows']:,} hardest rows: {loop}",
            _choice(result),
        ]
    if result["class_weights"]:
        lines.append(f"The classes were weighted, and their thresholds chosen for {result['metric']}")
    if (
        result["kind"] == "transformer"
        and (result["validation"] or {}).get("step", result["steps"]) < result["steps"]
    ):
        lines.append(f"Kept epoch {result['best_epoch']}, which did best on the validation rows")
    for part in ("validation", "test"):
        if scores := result[part]:
            lines.append(f"{part.capitalize()} accuracy: {scores_in_words(scores)}")
            if alone := result.get("linear_alone", {}).get(part):
                figures = f"The linear model alone: {alone['accuracy']:.1%}, macro-F1 {alone['macro_f1']:.1%}"
                lines.append("  " + ". ".join([figures, *_share_lines(scores)]))
    return [*lines, *_budget_lines(result), f"Wrote the model and its card to {output}"]


def _choice(result: dict[str, Any]) -> str:
    if result["cascade"] is None:
        return "The transformer adds nothing on the validation rows, so the saved model is the linear one"
    reading = result["cascade"]["reading"]
    return f"It reads up to {reading['tokens']} tokens of a hard row, chosen by {reading['method']}"


def _budget_lines(result: dict[str, Any]) -> list[str]:
    """Where the linear model is often wrong even on its surest rows, the budget is what limits accuracy."""
    scores = result["validation"]
    if result.get("budget", 1) == 1 or (right := scores["accuracy_of_linear_answers"] or 1) >= _SURE_ENOUGH:
        return []
    return [
        f"Word counts know little here, so a small budget is likely to cost accuracy: the linear model gets "
        f"{right:.1%} of the validation rows that are left to it. Try a larger --budget, or no --cascade."
    ]


def _partition_lines(result: dict[str, Any]) -> list[str]:
    if result["length_split"] is None:
        return ["For gap and reverse accuracy, give the --length-split from the training rows' audit."]
    lines = [
        f"Length split: {result['length_split']} tokens, with {result['short_class']!r} as the short class"
    ]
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
    elif (
        result["reverse_rows"]
        and result["gap_rows"]
        and result["reverse_accuracy_interval"][1] < result["gap_accuracy_interval"][0]
    ):
        lead = 100 * (result["gap_accuracy"] - result["reverse_accuracy"])
        lines.append(
            f"The model is {lead:.1f} points worse where length misleads. See `lengthwise compare remedies`."
        )
    return lines
