"""The report of `compare layers`."""

from typing import Any

from lengthwise.reports.formatting import in_cell
from lengthwise.reports.page import Page
from lengthwise.reports.plots import Line, Panel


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
            [Line("attention", numbers, [100 * entry["accuracy"] for entry in layers])],
            {"whole text": 100 * results["whole"]["accuracy"], "random": 100 * control["accuracy"]},
            x_ticks=numbers,
        )
        for (keep, layers), control in zip(by_keep.items(), results["random"], strict=True)
    ]
    columns = [
        [*layers, control] for layers, control in zip(by_keep.values(), results["random"], strict=True)
    ]
    rows = [
        [str(name), *(in_cell(entry["accuracy"], entry["accuracy_interval"]) for entry in entries)]
        for name, *entries in zip([*numbers, "random"], *columns, strict=True)
    ]
    best = {keep: max(layers, key=lambda entry: entry["accuracy"]) for keep, layers in by_keep.items()}
    verdict = []
    for keep, entry in best.items():
        verdict += [
            f"At keep {keep:g}, layer {entry['layer']} does best with {entry['accuracy']:.1%}.",
            f"There layer 1 gets {by_keep[keep][0]['accuracy']:.1%}, "
            f"and the whole text {results['whole']['accuracy']:.1%}.",
        ]
    return Page(
        title="Which layer's attention filters best",
        verdict=verdict,
        panels=panels,
        table=[["layer", *(f"keep {keep:g} (95% interval)" for keep in by_keep)], *rows],
        notes=[
            f"{results['classifier']} on {results['rows']['test']:,} rows, "
            f"filtered by {results['scorer_model']}."
        ],
    )
