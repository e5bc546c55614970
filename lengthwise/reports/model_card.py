"""A trained model's README and loss curve."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lengthwise.classification.reports.evaluation import scores_in_words
from lengthwise.networks.model_folder import CARD_FILE

_CURVE_FILE = "loss_curve.png"
_CALL = """\
    lengthwise predict FOLDER texts.csv -o predictions.csv

In Python:

    lengthwise.Classifier.load(FOLDER).predict(texts)"""
_CASCADE_NOTE = (
    "Each stage answers the rows that it is sure of, and passes on the others. **A plain transformers "
    "pipeline runs one stage at most**, and gives worse answers. The calls above apply all of it."
)
_SHORTENER_NOTE = (
    "It learnt from shortened text. **A plain transformers pipeline skips the shortener**, and gives other "
    "answers. The calls above apply it, from this folder alone:"
)


def write_classifier_card(folder: Path, record: dict[str, Any], stage_notes: Sequence[str]) -> None:
    use = [_CALL, f"Its stages: {', '.join(stage['name'] for stage in record['stages'])}."]
    if len(record["stages"]) > 1:
        use += [_CASCADE_NOTE, *(f"{note}." for note in stage_notes)]
    if record["shortener"]:
        use += [_SHORTENER_NOTE, _verbatim(record["shortener"])]
    if any(record["decision"].values()):
        use.append("The calls above also apply its thresholds, which the probabilities alone don't show.")
    results = {name: record[name.lower()] for name in ("Validation", "Test")}
    lines = [f"- {name}: accuracy {scores_in_words(of)}" for name, of in results.items() if of and of["rows"]]
    library = (
        "transformers" if (folder / "config.json").is_file() and len(record["stages"]) == 1 else "lengthwise"
    )
    _write_card(folder, record, _front_matter(library, "text-classification"), _title(record), use, lines)


def write_generator_card(folder: Path, record: dict[str, Any]) -> None:
    use = [
        "    lengthwise generate FOLDER texts.csv -o generated.csv",
        "It writes a text from a label and a few keywords, and can repeat passages of its training texts: "
        "share it only with those who may read them. A prompt is each of these headings and then its value.",
        _verbatim(record["prompt"]),
        "This shortener chose the keywords:",
        _verbatim(record["shortener"]),
    ]
    lines = [
        f"- Validation: perplexity {last['perplexity']:.1f} on {last['rows']:,} rows"
        for last in record["history"]["epochs"][-1:]
    ]
    _write_card(
        folder, record, _front_matter("transformers", "text-generation"), "Text generator", use, lines
    )


def write_export_card(folder: Path, record: dict[str, Any]) -> None:
    sections = [
        _front_matter("lengthwise", "text-classification", "- onnx\n"),
        f"# {_title(record)}, exported",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use",
        _CALL,
        "Any network here is an int8 graph for ONNX Runtime on a CPU. **Run alone, it skips any shortener "
        "and the other stages**; the calls above apply all of it. Its answers can differ a little from "
        "those of the model that it was made from.",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _title(record: dict[str, Any]) -> str:
    return f"{record['kind'].capitalize()} text classifier"


def _front_matter(library: str, task: str, more_tags: str = "") -> str:
    return f"---\nlibrary_name: {library}\npipeline_tag: {task}\ntags:\n- lengthwise\n{more_tags}---"


def _write_card(
    folder: Path, record: dict[str, Any], front_matter: str, title: str, use: list[str], results: list[str]
) -> None:
    texts = "pairs of texts" if record.get("sides") == 2 else "texts"
    sections = [
        front_matter,
        f"# {title}\n\nTrained with lengthwise on {record['rows']['training']:,} {texts}.",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use",
        *use,
        "## Results\n\n" + ("\n".join(results) or "No rows were held out."),
    ]
    if history := record["history"]:
        _draw_loss_curve(folder / _CURVE_FILE, history)
        used = {"learning_rate": history["learning_rate"], "epochs": history["epochs_run"]}
        settings = record["settings"] | used | record.get("choices", {})
        sections.append(f"## Training\n\n{_verbatim(settings)}\n\n![Loss curve]({_CURVE_FILE})")
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _draw_loss_curve(path: Path, history: dict[str, Any]) -> None:
    from lengthwise.reports.plots import Line, Panel, draw  # not before: a linear model has no need of it

    steps, losses = zip(*history["losses"], strict=True)
    lines = [Line("training", steps, losses, dots=False)]
    if epochs := history["epochs"]:
        lines.append(
            Line("validation", [epoch["step"] for epoch in epochs], [epoch["loss"] for epoch in epochs])
        )
    path.write_bytes(draw([Panel("Loss", "step", "cross-entropy", lines)]))


def _verbatim(value: object) -> str:
    """Give an indented block, which no label can break out of."""
    return "\n".join("    " + line for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"))
