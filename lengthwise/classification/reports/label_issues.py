"""What `check-labels` prints."""

from typing import Any

_SHOWN_CHARACTERS = 100


def label_issue_lines(result: dict[str, Any]) -> list[str]:
    lines = ["The most doubted rows:"]
    for row in result["most_doubted"]:
        lines += [
            f"Row {row['row']:,}: {_one_line(row['text'])}",
            f"  is labelled {row['label']!r}, with a score of {row['label_score']:.2g}. "
            f"Suggested: {row['suggested_label']!r}",
        ]
    scored = (
        result["rows"] - result["unlabelled_rows"] - result["rows_without_text"] - result["unscored_rows"]
    )
    how = "is unusually far from" if result["task"] == "regression" else "differs from"
    lines.append(
        f"The suggestion {how} the label in {result['disputed_rows']:,} of {scored:,} rows. The "
        "models make mistakes too, so sort by the score and read from the lowest up."
    )
    if result["unlabelled_rows"]:
        lines.append(f"Rows without a label, which get only a suggestion: {result['unlabelled_rows']:,}")
    return [*lines, f"Wrote {result['rows']:,} rows to {result['output']}"]


def _one_line(text: str) -> str:
    """Return a text on one line, escaped so that it can't imitate the summary or reverse its direction."""
    words = " ".join(text.split())
    return repr(words if len(words) <= _SHOWN_CHARACTERS else words[:_SHOWN_CHARACTERS] + "...")
