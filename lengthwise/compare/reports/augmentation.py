"""The report of `compare augmentation`."""

import shlex
from typing import Any

from lengthwise.compare.reports.notes import trial_note, unlearnt_warnings
from lengthwise.core.columns import listed
from lengthwise.generation.reports.augmentation import ENOUGH_SHARE, filtering_line
from lengthwise.reports.formatting import in_cell, percent, points
from lengthwise.reports.page import Page, Tone
from lengthwise.reports.plots import Line, Panel

_BASELINES = {"none": "the rows as they are", "weights": "class weights", "oversampling": "oversampling"}
_VERDICTS: dict[str, tuple[str, Tone]] = {
    "helped": ("Generating beat every cheap way", "good"),
    "unclear": ("Generating did not clearly beat the cheap ways", "caution"),
    "hurt": ("Generating did worse than a cheap way", "bad"),
}


def augmentation_page(results: dict[str, Any]) -> Page:
    entries = results["variants"]
    baseline = results["best_cheap_way"]
    chosen = next(entry for entry in entries if entry.get("sampling") == results["sampling"])
    header = ["variant", "rows", "validation macro-F1", "test macro-F1 (95%)", f"vs {baseline} (95%)"]
    rows = [
        [
            entry["name"],
            f"{entry['rows']:,}",
            percent(entry["validation_macro_f1"]),
            in_cell(entry["macro_f1"], entry["macro_f1_interval"]),
            points(**entry["against"][baseline]) if "against" in entry else "",
            percent(entry["filled_classes_f1"]),
            percent(entry["accuracy"]),
            f"{entry['training_seconds'] + entry.get('generating_seconds', 0):.0f}",
        ]
        for entry in entries
    ]
    bars = [
        Line(name, range(len(entries)), [100 * (entry[measure] or 0) for entry in entries])
        for name, measure in {"all classes": "macro_f1", "filled classes": "filled_classes_f1"}.items()
    ]
    headline, tone = _VERDICTS[results["verdict"]]
    gain = (
        f"On test rows it gets {points(**results['gain'])} points of macro-F1 against {_BASELINES[baseline]}."
    )
    return Page(
        title="Whether generated rows help",
        verdict=[
            f"{headline}.",
            gain,
            *_recommendation(results),
            *unlearnt_warnings(results),
            *_cautions(results, chosen),
        ],
        panels=[
            Panel("Test rows", "variant", "mean F1, %", bars, bar_groups=[entry["name"] for entry in entries])
        ],
        table=[[*header, "filled classes' F1", "accuracy", "total s"], *rows],
        notes=[
            trial_note(results),
            f"Augmented classes: {listed(results['wanted'])}. "
            f"The first seed, {results['sampling']} sampling: "
            f"{filtering_line(chosen['texts_by_seed'][0])} The generator's training took "
            f"{results['generator_training_seconds']:.0f} s more, once for all seeds.",
            "Oversampling copies rows until every class is as large as the largest. Generated rows are "
            "trained on with class weights. Every variant's thresholds are set for macro-F1, on real rows "
            "that it was not fitted to. Differences are in points, paired by row.",
        ],
        tone=tone,
    )


def _recommendation(results: dict[str, Any]) -> list[str]:
    best = results["recommended"]
    if best is None:
        return []
    if best in _BASELINES:
        return [f"Best on validation rows: {_BASELINES[best]}."]
    given = [(name, results["generation"][name]) for name in results["given"] if name != "label"]
    given += [("label", label) for label in results["wanted"] if "label" in results["given"]]
    flags = (f"--{name.replace('_', '-')} {shlex.quote(str(value))}" for name, value in given)
    return [
        f"Best on validation rows: {best}. To use it, give `lengthwise augment`: "
        + " ".join([f"--sampling {best.removeprefix('generated ')}", *flags])
    ]


def _cautions(results: dict[str, Any], chosen: dict[str, Any]) -> list[str]:
    kept, wanted = (sum(texts[name] for texts in chosen["texts_by_seed"]) for name in ("generated", "wanted"))
    cautions = {
        "The generator was trained elsewhere. If it saw validation or test rows, these figures flatter it.": (
            not results["generator_trained_here"]
        ),
        f"So many texts were dropped that only {kept / wanted:.0%} of the wanted rows were added.": (
            kept < ENOUGH_SHARE * wanted
        ),
        "With one seed, the intervals leave out the luck of sampling and training. Try --seeds 3.": (
            len(results["seeds"]) == 1
        ),
    }
    return [line for line, applies in cautions.items() if applies]
