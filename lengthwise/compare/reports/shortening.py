"""The report of `compare shortening`."""

from typing import Any

from lengthwise.compare.reports.notes import trial_note, unlearnt_warnings
from lengthwise.reports.formatting import percent, points
from lengthwise.reports.page import Page
from lengthwise.reports.plots import Line, Panel

_BASELINES = {"whole": "whole text", "linear": "linear"}  # maps a variant's name to its name in a plot


def shortening_page(results: dict[str, Any]) -> Page:
    entries = results["variants"]
    by_f1 = results["metric"] == "macro-f1"
    measure = "macro_f1" if by_f1 else "accuracy"
    header = [
        "variant",
        "kept",
        "tokens",
        "validation F1" if by_f1 else "validation",
        "test",
        "macro-F1",
        "vs whole (95%)",
        "whole test",
        "train s",
        "total s",
    ]
    rows = [
        [
            entry["name"],
            f"{entry['kept']:.1%}",
            f"{entry['tokens']:,}" if entry["tokens"] else "",
            percent(entry[f"validation_{measure}"]),
            f"{entry['accuracy']:.1%}",
            percent(entry["macro_f1"]),
            points(**entry["against_whole"]) if "against_whole" in entry else "",
            f"{entry['whole_text_accuracy']:.1%}",
            f"{entry['training_seconds']:.0f}",
            f"{entry['seconds']:.0f}",
        ]
        for entry in entries
    ]
    return Page(
        title="What shortening costs",
        verdict=_shortening_verdict(results),
        panels=_shortening_panels(entries, measure),
        table=[header, *rows],
        notes=[
            trial_note(results),
            "Validation and test are accuracies on text shortened like the training text; whole test is on "
            "the same test rows, uncut. Differences are in points, paired by row.",
            "Tokens are those trained on, over all epochs. Times are for one worker. The total adds scoring "
            "and cutting the training rows to the training loop.",
            "For a cascade, kept is the share of the test tokens that its transformer reads: none if the "
            "transformer adds nothing. It trains on all of the workers, and its total includes the linear "
            "model.",
        ],
    )


def _shortening_panels(entries: list[dict[str, Any]], measure: str) -> list[Panel]:
    baselines = {_BASELINES[entry["name"]]: entry for entry in entries if entry["name"] in _BASELINES}
    methods: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        if entry["name"] not in _BASELINES:
            methods.setdefault(entry["method"], []).append(entry)

    def panel(title: str, cost: str, figure: str, names: list[str]) -> Panel:
        by_time = cost == "seconds"
        lines = [
            Line(
                name,
                [entry[cost] if by_time else 100 * entry[cost] for entry in methods[name]],
                [100 * entry[figure] for entry in methods[name]],
            )
            for name in names
        ]
        return Panel(
            title,
            "seconds" if by_time else "tokens kept, %",
            "macro-F1, %" if figure == "macro_f1" else "accuracy, %",
            lines,
            levels={name: 100 * entry[figure] for name, entry in baselines.items()},
            level_xs={name: entry[cost] for name, entry in baselines.items() if by_time},
        )

    shorteners = [name for name in methods if name != "cascade"]
    return [
        panel("By what the transformer reads", "kept", measure, list(methods)),
        panel("By training time", "seconds", measure, list(methods)),
        panel("Tested on whole text", "kept", "whole_text_accuracy", shorteners),
    ]


def _shortening_verdict(results: dict[str, Any]) -> list[str]:
    named = {entry["name"]: entry for entry in results["variants"]}
    if results["recommended"] is None:
        return unlearnt_warnings(results)
    whole, best = named["whole"], named[results["recommended"]]
    within = (
        f"within {results['tolerance']:.1%} of the best validation {results['metric']} of the whole text, "
        "a cascade and the linear model"
    )
    if best is whole:
        lines = ["Recommended: the whole text.", f"No other variant is both quicker and {within}."]
    else:
        lines = [
            f"Recommended: {best['name']}.",
            f"It is the quickest variant {within}. On test rows it gets "
            f"{best['accuracy']:.1%} against the whole text's {whole['accuracy']:.1%}, "
            f"{whole['seconds'] / best['seconds']:.1f} times as fast with the scoring counted.",
            f"To use it, add to `lengthwise train`: {_training_options(best, results['paper'])}",
        ]
    lines += unlearnt_warnings(results)
    if (rows := results["rows"]["validation"]) * (results["tolerance"] or 0.01) < 1:
        lines.append(
            f"Treat this as a guess: one of the {rows} validation rows moves accuracy by {1 / rows:.1%}. "
            "Give more training rows, or a --validation file."
        )
    return lines


def _training_options(entry: dict[str, Any], paper: bool) -> str:
    method, *modifiers = entry["method"].split("+")
    if method == "linear":
        return "--linear"
    if method == "cascade":
        return f"--stages linear,transformer --budget {entry['keep']:g}"
    if paper and method != "evidence":
        modifiers.append("paper")
    flags = [f"--{name}" for name in dict.fromkeys(modifiers)]
    return " ".join([f"--shorten {method} --keep {entry['keep']:g}", *flags])
