"""The README in a classifier's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lengthwise.classification.reports.evaluation import format_scores, metric_title
from lengthwise.networks.model_folder import CARD_FILE
from lengthwise.reports.model_card import card_metadata, verbatim, write_card

_CALL = """\
    lengthwise predict FOLDER texts.csv -o predictions.csv

In Python:

    lengthwise.Classifier.load(FOLDER).predict(texts)"""
_CASCADE_NOTE = (
    "Each stage answers the rows that it is sure of, and passes on the others. **A plain transformers "
    "pipeline runs one stage at most**, and gives worse answers. The calls above apply all of it."
)
_COMBINED_NOTE = (
    "Every stage reads every row. **A plain transformers pipeline runs one stage at most**, and gives other "
    "numbers. The calls above apply all of it."
)
_SHORTENER_NOTE = (
    "It learnt from shortened text. **A plain transformers pipeline skips the shortener**, and gives other "
    "answers. The calls above apply it, from this folder alone:"
)


def write_classifier_card(folder: Path, record: dict[str, Any], stage_notes: Sequence[str]) -> None:
    use = [_call(record), f"Its stages: {', '.join(stage['name'] for stage in record['stages'])}."]
    if len(record["stages"]) > 1:
        use += [
            _COMBINED_NOTE if record["task"] == "regression" else _CASCADE_NOTE,
            *(f"{note}." for note in stage_notes),
        ]
    if record["rejection"] and record["rejection"]["label"]:
        use.append("Its stages have one more output than it has labels, for the rows that are out of scope.")
    if record["shortener"]:
        use += [_SHORTENER_NOTE, verbatim(record["shortener"])]
    if any(record["decision"].values()) or record["rejection"]:
        use.append("The calls above also apply its thresholds, which the probabilities alone don't show.")
    results = {name: record[name.lower()] for name in ("Validation", "Test")}
    lines = [
        f"- {name}: {metric_title(record)} {format_scores(of)}"
        for name, of in results.items()
        if of and of["rows"]
    ]
    if teacher := record.get("labelled_by"):
        lines.append(
            "\nIts labels came from this teacher, so any accuracy here is agreement with "
            f"it:\n\n{verbatim(teacher)}"
        )
    library = (
        "transformers" if (folder / "config.json").is_file() and len(record["stages"]) == 1 else "lengthwise"
    )
    write_card(folder, record, card_metadata(library, "text-classification"), _title(record), use, lines)


def write_export_card(folder: Path, record: dict[str, Any]) -> None:
    sections = [
        card_metadata("lengthwise", "text-classification", "- onnx\n"),
        f"# {_title(record)}, exported",
        f"## Labels\n\n{verbatim(record['labels'])}",
        "## Use",
        _call(record),
        "Any network here is an int8 graph for ONNX Runtime on a CPU. **Run alone, it skips any shortener "
        "and the other stages**; the calls above apply all of it. Its answers can differ a little from "
        "those of the model that it was made from.",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _title(record: dict[str, Any]) -> str:
    return (
        f"{record['kind'].capitalize()} text "
        f"{'regressor' if record['task'] == 'regression' else 'classifier'}"
    )


def _call(record: dict[str, Any]) -> str:
    return _CALL.replace("Classifier", "Regressor") if record["task"] == "regression" else _CALL
