"""What `compare models` prints, and its page."""

from collections.abc import Mapping
from typing import Any

from lengthwise.core.columns import listed
from lengthwise.reports.formatting import points, short_name
from lengthwise.reports.page import Page, Section, Tone
from lengthwise.reports.plots import Line, Panel

_SHOWN_CLASSES = 10


def comparison_page(result: Mapping[str, Any], data: object) -> Page:
    old, new, classes = result["old"], result["new"], result["classes"]
    headline, tone = _headline(result)
    verdict = [
        headline,
        f"Right answers on {result['rows']:,} rows: {old['accuracy']:.1%} before and {new['accuracy']:.1%} "
        f"now, a difference of {points(result['difference'], result['difference_interval'])} points.",
        f"It fixes {result['fixed']:,} rows, and breaks {result['broken']:,}.",
        *(_class_line(label, classes[label]) for label in result["worse_classes"][:_SHOWN_CLASSES]),
    ]
    if old["unanswered"] or new["unanswered"]:
        verdict.append(
            f"Rows without an answer count as wrong: {old['unanswered']:,} before and {new['unanswered']:,} "
            "now."
        )
    verdict += [
        f"Only the {name} model has the labels {listed(labels, 10)}."
        for name in ("old", "new")
        if (labels := result[f"only_in_{name}"])
    ]
    verdict.append(
        f"Rows a second, in one process: {old['rows_a_second']:,.0f} before and {new['rows_a_second']:,.0f} "
        "now."
    )
    lost = [(label, each) for label, each in classes.items() if each["new"] < each["old"]][:_SHOWN_CLASSES]
    shares = ([100 * each[name] / each["rows"] for each in classes.values()] for name in ("old", "new"))
    lines = [Line("a label", *shares, joined=False), Line("no change", [0, 100], [0, 100], dots=False)]  # type: ignore[arg-type,misc]
    return Page(
        title=f"{short_name(new['model'])} against {short_name(old['model'])} on {short_name(data)}",
        verdict=verdict,
        tone=tone,
        sections=[Section("Some rows that broke", list(map(_example_line, result["broken_examples"])))],
        panels=[Panel("Recall of each label", "old model (%)", "new model (%)", lines)],
        table_heading="The labels that lost most" if lost else "",
        table=[
            ["label that lost most", "rows", "found before", "found now", "fixed", "broken"],
            *(
                [label, *(f"{each[name]:,}" for name in ("rows", "old", "new", "fixed", "broken"))]
                for label, each in lost
            ),
        ]
        if lost
        else [],
        notes=[],
    )


def _headline(result: Mapping[str, Any]) -> tuple[str, Tone]:
    low, high = result["difference_interval"]
    if high < 0:
        return "The new model is clearly worse.", "bad"
    if count := len(result["worse_classes"]):
        overall = "better" if low > 0 else "level"
        return (
            f"The new model is {overall} overall, but clearly worse for {count} label{'s' * (count > 1)}.",
            "bad",
        )
    if low > 0:
        return "The new model is clearly better, and no label is clearly worse.", "good"
    return "The models don't clearly differ, and no label is clearly worse.", "neutral"


def _class_line(label: str, counts: Mapping[str, Any]) -> str:
    instead = "" if counts["now_taken_for"] is None else f", most often to {counts['now_taken_for']!r}"
    return (
        f"{label!r} lost {counts['broken']:,} of its {counts['rows']:,} rows{instead}, and gained "
        f"{counts['fixed']:,}."
    )


def _example_line(example: Mapping[str, Any]) -> str:
    answer = (
        "no answer" if example["new"] is None else listed(example["new"]) if example["new"] else "no label"
    )
    return f"Row {example['row']:,} is {listed(example['label'])}, and now gets {answer}: {example['text']!r}"
