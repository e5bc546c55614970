"""The report of `compare remedies`."""

from typing import Any

from lengthwise.compare.reports.notes import trial_note, unlearnt_warnings
from lengthwise.length_bias.lengths.audit import FLAGGED
from lengthwise.length_bias.lengths.histogram import MIN_ROWS
from lengthwise.reports.formatting import percent, points
from lengthwise.reports.page import Page
from lengthwise.reports.plots import Line, Panel

_MEASURES = {"all": "accuracy", "gap": "gap_accuracy", "reverse": "reverse_accuracy"}


def remedies_page(results: dict[str, Any]) -> Page:
    entries = results["variants"]
    bars = [
        Line(name, range(len(entries)), [100 * entry[measure] for entry in entries])
        for name, measure in _MEASURES.items()
        if entries[0][measure] is not None
    ]
    header = [
        "remedy",
        "rows",
        "overlap",
        "validation",
        "worst group",
        "test",
        "macro-F1",
        "vs none (95%)",
        "gap",
        "reverse",
        "total s",
    ]
    rows = [
        [
            _name(entry),
            f"{entry['rows']:,}",
            *(
                percent(entry[name])
                for name in ("overlap", "validation_accuracy", "worst_group_accuracy", "accuracy", "macro_f1")
            ),
            points(**entry["against_none"]) if "against_none" in entry else "",
            percent(entry["gap_accuracy"]),
            percent(entry["reverse_accuracy"]),
            f"{entry['seconds']:.0f}",
        ]
        for entry in entries
    ]
    return Page(
        title="What each remedy for length bias wins back",
        verdict=[*_recommendation(results), *unlearnt_warnings(results), *_cautions(results)],
        panels=[
            Panel("Test rows", "remedy", "accuracy, %", bars, bar_groups=[entry["name"] for entry in entries])
        ],
        table=[header, *rows],
        notes=[
            trial_note(results),
            f"The length split is {results['length_split']} tokens, with {results['short_class']!r} as the "
            f"short class. Length alone gets {results['gap_rows']:,} test rows right (gap) and "
            f"{results['reverse_rows']:,} wrong (reverse). A model that reads meaning does alike on both.",
            "Rows and overlap are those trained on. The worst group is the lowest validation accuracy of any "
            "class's gap or reverse rows. Differences are in points, paired by row.",
        ],
    )


def _name(entry: dict[str, Any]) -> str:
    return entry["name"] if entry["name"] == entry["method"] else f"{entry['name']} ({entry['method']})"


def _recommendation(results: dict[str, Any]) -> list[str]:
    smallest = min(results["validation_groups"], key=lambda group: group["rows"])
    if not any(entry["has_learnt"] for entry in results["variants"]):
        return []
    if results["recommended"] is None:
        return [
            "No recommendation.",
            f"No validation row of {smallest['label']!r} is in the "
            f"{smallest['partition']} partition, so these rows can't tell length from meaning. "
            "Give unbiased rows as --validation FILE.",
        ]
    none = results["variants"][0]
    best = next(entry for entry in results["variants"] if entry["name"] == results["recommended"])
    by_group = results["chosen_by"] == "worst_group_accuracy"
    where = "its worst class-by-length group of validation rows" if by_group else "the validation rows"
    if best is none:
        lines = ["Recommended: no fix.", f"No remedy does better on {where}."]
    else:
        settings = results["remedies"][best["name"]]
        options = f"--method {best['method']}"
        if settings["rounds"] > 1:
            options += f" --rounds {settings['rounds']}"
        if settings["replace"]:
            options += " --replace"
        lines = [
            f"Recommended: {_name(best)}.",
            f"It does best on {where}. On test rows it gets "
            f"{best['accuracy']:.1%} against {none['accuracy']:.1%} with no fix.",
            f"To use it, give `lengthwise rebalance`: {options}",
        ]
    if by_group and smallest["rows"] < MIN_ROWS:
        lines.append(
            f"That choice is uncertain: the smallest group has {smallest['rows']} rows, and needs "
            f"{MIN_ROWS}. Hold out more rows with --validation-share, or give unbiased rows as "
            "--validation FILE."
        )
    return lines


def _cautions(results: dict[str, Any]) -> list[str]:
    lines = [
        f"{_name(entry)} hurts: {points(**entry['against_none'])} points of test accuracy."
        for entry in results["variants"]
        if entry["hurts"]
    ]
    lines += [f"{method} was not trained: {reason}." for method, reason in results["skipped"].items()]
    parts = ["test"] if results["chosen_by"] == "worst_group_accuracy" else ["test", "validation"]
    return lines + [
        f"The {part} rows are length-biased themselves (overlap {bias['overlap']:.0%}), so their accuracy "
        "favours no fix. Compare gap with reverse."
        for part in parts
        if (bias := results["length_bias"][part])["verdict"] in FLAGGED
    ]
