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
    by_kind = result["diversity"]
    rows = [["", *by_kind]]
    if result["label_agreement"] is not None:
        names = ["label_agreement", "original_accuracy"][: len(by_kind)]
        cells = [
            "" if result[name] is None else in_cell(result[name], result[f"{name}_interval"])
            for name in names
        ]
        rows.append(["the classifier agrees with the label", *cells])
    rows.append(["words per text", *(f"{measures['mean_words']:.0f}" for measures in by_kind.values())])
    return rows + [
        [words, *(percent(measures[name]) for measures in by_kind.values())]
        for name, words in _DIVERSITY.items()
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
    def cell(scores: dict[str, Any], quality: str) -> str:
        return (
            ""
            if scores[quality] is None
            else f"{scores[quality]:.2f} ({scores[f'{quality}_ratings']:,} scores)"
        )

    qualities = ["fluency", "cohesion"]
    return [
        ["", *qualities],
        *([source, *(cell(scores, name) for name in qualities)] for source, scores in ratings.items()),
    ]


def _scores(scores: dict[str, float]) -> str:
    return f"precision {scores['precision']:.3f}, recall {scores['recall']:.3f}, F1 {scores['f1']:.3f}"
