"""What `evaluate` prints."""

from typing import Any

from lengthwise.reports.figures import with_interval

_PARTITIONS = {"gap": "right", "reverse": "wrong"}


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
        f"Accuracy by length in tokens: {by_length}",
        *_partition_lines(result),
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
    if (
        result["reverse_rows"]
        and result["gap_rows"]
        and result["reverse_accuracy_interval"][1] < result["gap_accuracy_interval"][0]
    ):
        lead = 100 * (result["gap_accuracy"] - result["reverse_accuracy"])
        lines.append(
            f"The model is {lead:.1f} points worse where length misleads. See `lengthwise compare remedies`."
        )
    return lines
