"""The reports of `compare shortening` and `compare layers`."""

from typing import Any

from lengthwise.reports.figures import in_cell, points
from lengthwise.reports.page import Page
from lengthwise.reports.plots import Line, Panel


def trial_note(results: dict[str, Any]) -> str:
    rows, settings, seeds = results["rows"], results["settings"], len(results["seeds"])
    return (
        f"{settings['model']}, epochs: {settings['epochs']}, {rows['training']:,} training, "
        f"{rows['validation']:,} validation and {rows['test']:,} test rows; "
        f"{'one seed' if seeds == 1 else f'mean of {seeds} seeds'}."
    )


def shortening_page(results: dict[str, Any]) -> Page:
    whole, *shortened, linear = entries = results["variants"]

    def panel(title: str, measure: str) -> Panel:
        lines = []
        for method in dict.fromkeys(entry["method"] for entry in shortened):
            own = [entry for entry in shortened if entry["method"] == method]
            lines.append(
                Line(method, [100 * entry["kept"] for entry in own], [100 * entry[measure] for entry in own])
            )
        levels = {"whole text": 100 * whole[measure], "TF-IDF": 100 * linear[measure]}
        return Panel(title, "training tokens kept, %", "accuracy, %", lines, levels)

    header = [
        "variant",
        "kept",
        "tokens",
        "validation",
        "test",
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
            f"{entry['validation_accuracy']:.1%}",
            f"{entry['accuracy']:.1%}",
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
            panel("Tested on text shortened alike", "accuracy"),
            panel("Tested on whole text", "whole_text_accuracy"),
        ],
        table=[header, *rows],
        notes=[
            trial_note(results),
            "Validation and test are accuracies on text shortened like the training text; whole test is on "
            "the same test rows, uncut. Differences are in points, paired by row.",
            "Tokens are those trained on, over all epochs. Times are for one worker. The total adds scoring "
            "and cutting the training rows to the training loop.",
        ],
    )


def _shortening_verdict(results: dict[str, Any]) -> list[str]:
    whole, *_, linear = entries = results["variants"]
    best = next(entry for entry in entries if entry["name"] == results["recommended"])
    within = f"within {results['tolerance']:.1%} of the whole text's accuracy on validation rows"
    if best is whole:
        lines = [f"Recommended: the whole text. No shortened variant is both quicker and {within}."]
    else:
        method, *modifiers = best["method"].split("+")
        flags = "".join(f" --{name}" for name in dict.fromkeys(modifiers + ["paper"] * results["paper"]))
        lines = [
            f"Recommended: {best['name']}, the quickest variant {within}. On test rows it gets "
            f"{best['accuracy']:.1%} against {whole['accuracy']:.1%}, "
            f"{whole['seconds'] / best['seconds']:.1f} times as fast with the scoring counted.",
            f"To use it, add to `lengthwise train`: --shorten {method} --keep {best['keep']:g}{flags}",
        ]
    if (rows := results["rows"]["validation"]) * (results["tolerance"] or 0.01) < 1:
        lines.append(
            f"Treat this as a guess: one of the {rows} validation rows moves accuracy by {1 / rows:.1%}. "
            "Give more training rows, or a --validation file."
        )
    if linear["validation_accuracy"] >= whole["validation_accuracy"] - results["tolerance"]:
        lines.append(f"A TF-IDF linear model does as well here: {linear['accuracy']:.1%} on test rows.")
    return lines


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
