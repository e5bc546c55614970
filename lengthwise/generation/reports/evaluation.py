"""The measures of generated text, as a table and in words."""

from typing import Any

from lengthwise.reports.formatting import in_cell, percent

_DIVERSITY = {
    "distinct_1": "different words",
    "distinct_2": "different word pairs",
    "distinct_texts": "different texts",
    "repeated_trigrams": "three words repeated within a text",
}


def generation_table(result: dict[str, Any]) -> list[list[str]]:
    sides = result["diversity"]
    rows = [["", *sides]]
    if result["label_agreement"] is not None:
        names = ["label_agreement", "original_accuracy"][: len(sides)]
        cells = [
            "" if result[name] is None else in_cell(result[name], result[f"{name}_interval"])
            for name in names
        ]
        rows.append(["the classifier agrees with the label", *cells])
    rows.append(["words a text", *(f"{side['mean_words']:.0f}" for side in sides.values())])
    return rows + [
        [words, *(percent(side[name]) for side in sides.values())] for name, words in _DIVERSITY.items()
    ]


def generation_lines(result: dict[str, Any]) -> list[str]:
    lines = []
    if result["f1"] is not None:
        lines.append(
            f"BERTScore ({result['bertscore_model']}, layer {result['bertscore_layer']}): {_scores(result)}"
        )
        if result["shuffled"]["f1"] is not None:
            lines.append(f"  for shuffled pairs: {_scores(result['shuffled'])}")
        if result["truncated_pairs"]:
            lines.append(f"  {result['truncated_pairs']:,} pairs were cut to the model's length.")
    if result["keyword_coverage"] is not None:
        lines.append(f"Keywords used: {result['keyword_coverage']:.1%}")
    for name, origin in (("copied_from_source", "the source"), ("copied_from_training", "the training rows")):
        if copied := result[name]:
            lines.append(
                f"Copied from {origin}, in runs of {result['copy_run_words']} words or more: "
                f"{copied['words'] or 0:.1%} of the words, in {copied['texts']:.1%} of the texts"
            )
    if result["blank_texts"]:
        lines.append(f"{result['blank_texts']:,} of the {result['rows']:,} generated texts are blank.")
    return lines


def ratings_table(ratings: dict[str, Any]) -> list[list[str]]:
    def cell(of: dict[str, Any], quality: str) -> str:
        return "" if of[quality] is None else f"{of[quality]:.2f} ({of[f'{quality}_ratings']:,} scores)"

    qualities = ["fluency", "cohesion"]
    return [
        ["", *qualities],
        *([source, *(cell(of, name) for name in qualities)] for source, of in ratings.items()),
    ]


def _scores(of: dict[str, float]) -> str:
    return f"precision {of['precision']:.3f}, recall {of['recall']:.3f}, F1 {of['f1']:.3f}"
