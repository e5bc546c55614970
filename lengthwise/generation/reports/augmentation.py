"""What `augment` prints."""

from typing import Any

from lengthwise.core.columns import listed

_REASONS = {"blank": "blank", "copied": "copied", "repeated": "repeated", "other_class": "of another class"}
ENOUGH_SHARE = 0.9


def classes_table(classes: dict[str, dict[str, int]]) -> list[list[str]]:
    header = ["class", "rows", "wanted", "generated", *_REASONS.values()]
    rows = [[label, *(f"{count:,}" for count in counts.values())] for label, counts in classes.items()]
    return [header, *rows]


def filtering_line(texts: dict[str, Any]) -> str:
    dropped = ", ".join(f"{texts['dropped'][reason]:,} {words}" for reason, words in _REASONS.items())
    return f"Kept {texts['generated']:,} of {texts['written']:,} generated texts. Dropped: {dropped}."


def shortfall(classes: dict[str, dict[str, int]]) -> str | None:
    short = [label for label, rows in classes.items() if rows["generated"] < ENOUGH_SHARE * rows["wanted"]]
    if not short:
        return None
    return (
        f"Too many texts were dropped to fill out {listed(short)}. Try another --sampling or a larger "
        "--generator. A class of a few rows may be too small for the linear model to recognise."
    )
