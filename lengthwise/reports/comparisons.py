"""The reports of `compare shortening` and `compare layers`."""

from typing import Any

from lengthwise.reports.figures import in_cell, percent, points
from lengthwise.reports.page import Page
from lengthwise.reports.plots import Line, Panel


def trial_note(results: dict[str, Any]) -> str:
    rows, settings, seeds = results["rows"], results["settings"], len(results["seeds"])
    model = (
        f"{settings['model']}, epochs: {settings['epochs']}" if "epochs" in settings else "The linear model"
    )
    return (
        f"{model}, {rows['training']:,} training, "
        f"{rows['validation']:,} validation and {rows['test']:,} test rows; "
        f"{'one seed' if seeds == 1 else f'mean of {seeds} seeds'}."
    )


def shortening_page(results: dict[str, Any]) -> Page:
    entries, by_f1 = results["variants"], results["metric"] == "macro-f1"
    named = {entry["name"]: entry for entry in entries}
    curves = [entry for entry in entries if entry["name"] not in ("whole", "linear", "tf-idf")]

    def lines(own: list[dict[str, Any]], cost: str, scale: float, measure: str) -> list[Line]:
        methods = {entry["method"]: [e for e in own if e["method"] == entry["method"]] for entry in own}
        return [
            Line(method, [scale * entry[cost] for entry in its], [100 * entry[measure] for entry in its])
            for method, its in methods.items()
        ]

    def panel(title: str, x_label: str, measure: str, found: list[Line]) -> Panel:
        levels = {"whole text": 100 * named["whole"][measure], "linear": 100 * named["linear"][measure]}
        return Panel(title, x_label, "macro-F1, %" if measure == "macro_f1" else "accuracy, %", found, levels)

    measure = "macro_f1" if by_f1 else "accuracy"
    tested_whole = lines([e for e in curves if e["method"] != "cascade"], "kept", 100, "whole_text_accuracy")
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
        panels=[
            panel(
                "By what the transformer reads",
                "tokens kept, %",
                measure,
                lines(curves, "kept", 100, measure),
            ),
            panel(
                "By training time",
                "seconds",
                measure,
                lines([*curves, named["whole"], named["linear"]], "seconds", 1, measure),
            ),
            panel("Tested on whole text", "tokens kept, %", "whole_text_accuracy", tested_whole),
        ],
        table=[header, *rows],
        notes=[
            trial_note(results),
            "Validation and test are accuracies on text shortened like the training text; whole test is on "
            "the same test rows, uncut. Differences are in points, paired by row.",
            "Tokens are those trained on, over all epochs. Times are for one worker. The total adds scoring "
            "and cutting the training rows to the training loop.",
            "A cascade keeps the share of the test tokens that its transformer reads, and none if that adds "
            "nothing. It trains on all of the workers, and its total includes the linear model.",
        ],
    )


def _shortening_verdict(results: dict[str, Any]) -> list[str]:
    named = {entry["name"]: entry for entry in results["variants"]}
    whole, best, lines = named["whole"], named.get(results["recommended"]), doubted(results)
    if best is None:
        return lines
    within = f"within {results['tolerance']:.1%} of the best validation {results['metric']} of the whole text"
    within += ", a cascade and the linear model"
    method, *modifiers = best["method"].split("+")
    flags = "".join(
        f" --{name}"
        for name in dict.fromkeys(modifiers + ["paper"] * (results["paper"] and method != "evidence"))
    )
    usage = {"linear": "--linear", "cascade": f"--cascade --budget {best['keep']:g}"}
    if best is whole:
        lines.insert(0, f"Recommended: the whole text. No other variant is both quicker and {within}.")
    else:
        lines[:0] = [
            f"Recommended: {best['name']}, the quickest variant {within}. On test rows it gets "
            f"{best['accuracy']:.1%} against the whole text's {whole['accuracy']:.1%}, "
            f"{whole['seconds'] / best['seconds']:.1f} times as fast with the scoring counted.",
            "To use it, add to `lengthwise train`: "
            + usage.get(method, f"--shorten {method} --keep {best['keep']:g}{flags}"),
        ]
    if (rows := results["rows"]["validation"]) * (results["tolerance"] or 0.01) < 1:
        lines.append(
            f"Treat this as a guess: one of the {rows} validation rows moves accuracy by {1 / rows:.1%}. "
            "Give more training rows, or a --validation file."
        )
    return lines


def doubted(results: dict[str, Any]) -> list[str]:
    """The majority rate, and the variants that no recommendation may rest on."""
    entries = results["variants"]
    lines = [f"Always answering the commonest class gets {entries[0]['majority_accuracy']:.1%} on test rows."]
    poor = [entry["name"] for entry in entries if not entry["has_learnt"]]
    fault = "clearly beat that answer on the validation rows, or never predict some class"
    if len(poor) == len(entries):
        cure = "Try more rows, more --epochs or another --model."
        return [*lines, f"No recommendation: all of the variants fail to {fault}. {cure}"]
    return lines + [f"These fail to {fault}, so they are not considered: {', '.join(poor)}."] * bool(poor)


def layers_page(results: dict[str, Any]) -> Page:
    by_keep = {
        control["keep"]: [entry for entry in results["layers"] if entry["keep"] == control["keep"]]
        for control in results["random"]
    }
    numbers = [entry["layer"] for entry in next(iter(by_keep.values()))]
    panels = [
        Panel(
            f"Keeping {keep:.0%} of the tokens",
            "layer",
            "accuracy, %",
            [Line("attention", numbers, [100 * entry["accuracy"] for entry in own])],
            {"whole text": 100 * results["whole"]["accuracy"], "random": 100 * control["accuracy"]},
            x_ticks=numbers,
        )
        for (keep, own), control in zip(by_keep.items(), results["random"], strict=True)
    ]
    columns = [[*own, control] for own, control in zip(by_keep.values(), results["random"], strict=True)]
    rows = [
        [str(name), *(in_cell(entry["accuracy"], entry["accuracy_interval"]) for entry in entries)]
        for name, *entries in zip([*numbers, "random"], *columns, strict=True)
    ]
    best = {keep: max(own, key=lambda entry: entry["accuracy"]) for keep, own in by_keep.items()}
    return Page(
        title="Which layer's attention filters best",
        verdict=[
            f"At keep {keep:g}, layer {entry['layer']} does best with {entry['accuracy']:.1%}; layer 1 gets "
            f"{by_keep[keep][0]['accuracy']:.1%}, and the whole text {results['whole']['accuracy']:.1%}."
            for keep, entry in best.items()
        ],
        panels=panels,
        table=[["layer", *(f"keep {keep:g} (95% interval)" for keep in by_keep)], *rows],
        notes=[
            f"{results['classifier']} on {results['rows']['test']:,} rows, "
            f"filtered by {results['scorer_model']}."
        ],
    )
