"""A trained model's README and loss curve."""

import json
from pathlib import Path
from typing import Any

from lengthwise.reports.figures import with_interval
from lengthwise.reports.plots import Line, Panel, draw

CARD_FILE, CURVE_FILE = "README.md", "loss_curve.png"

_SHORTENER_NOTE = """\
It learnt from shortened text, and this folder carries its shortener, which `lengthwise predict` and
`lengthwise evaluate` apply. To use the model with transformers alone, shorten the text first:

    short = lengthwise.Shortener.load(FOLDER).shorten(texts)
"""


def write_model_card(folder: Path, kind: str, record: dict[str, Any]) -> None:
    history = record["history"]
    steps, losses = zip(*history["losses"], strict=True)
    lines = [Line("training", steps, losses, dots=False)]
    if epochs := history["epochs"]:
        lines.append(
            Line("validation", [epoch["step"] for epoch in epochs], [epoch["loss"] for epoch in epochs])
        )
    (folder / CURVE_FILE).write_bytes(draw([Panel("Loss", "step", "cross-entropy", lines)]))

    task, title, use = _classifier_parts(record) if kind == "classifier" else _generator_parts(record)
    judged = {"Validation": epochs[-1] if epochs else None, "Test": history["test"]}
    results = [f"- {name}, {of['rows']:,} rows: {_in_words(of)}" for name, of in judged.items() if of]
    settings = record["settings"] | {"learning_rate": history["learning_rate"]}
    texts = "pairs of texts" if record.get("sides") == 2 else "texts"
    sections = [
        f"---\nlibrary_name: transformers\npipeline_tag: {task}\ntags:\n- lengthwise\n---",
        f"# {title}\n\nFine-tuned with lengthwise on {record['rows']['training']:,} {texts}.",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use",
        *use,
        "## Results\n\n" + ("\n".join(results) or "No rows were held out."),
        f"## Training\n\n{_verbatim(settings)}\n\n![Loss curve]({CURVE_FILE})\n",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections), encoding="utf-8")


def _classifier_parts(record: dict[str, Any]) -> tuple[str, str, list[str]]:
    shortener = [_SHORTENER_NOTE, _verbatim(record["shortener"])] if record["shortener"] else []
    command = "    lengthwise predict FOLDER texts.csv -o predictions.csv"
    return "text-classification", "Text classifier", [command, *shortener]


def _generator_parts(record: dict[str, Any]) -> tuple[str, str, list[str]]:
    use = [
        "    lengthwise generate FOLDER texts.csv -o generated.csv",
        "It writes a text from a label and a few keywords, and can repeat passages of its training texts: "
        "share it only with those who may read them. A prompt is each of these headings and then its value.",
        _verbatim(record["prompt"]),
        "This shortener chose the keywords:",
        _verbatim(record["shortener"]),
    ]
    return "text-generation", "Text generator", use


def _in_words(scores: dict[str, Any]) -> str:
    if "perplexity" in scores:
        return f"perplexity {scores['perplexity']:.1f}"
    accuracy = with_interval(scores["accuracy"], scores["accuracy_interval"])
    return f"accuracy {accuracy}, macro-F1 {scores['macro_f1']:.1%}"


def _verbatim(value: object) -> str:
    """An indented block, which no label can break out of."""
    return "\n".join("    " + line for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"))
