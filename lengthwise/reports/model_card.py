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


def write_model_card(folder: Path, record: dict[str, Any]) -> None:
    history = record["history"]
    steps, losses = zip(*history["losses"], strict=True)
    lines = [Line("training", steps, losses, dots=False)]
    if epochs := history["epochs"]:
        lines.append(
            Line("validation", [epoch["step"] for epoch in epochs], [epoch["loss"] for epoch in epochs])
        )
    (folder / CURVE_FILE).write_bytes(draw([Panel("Loss", "step", "cross-entropy", lines)]))

    judged = {"Validation": epochs[-1] if epochs else None, "Test": history["test"]}
    results = [
        f"- {name}, {scores['rows']:,} rows: accuracy "
        f"{with_interval(scores['accuracy'], scores['accuracy_interval'])}, macro-F1 {scores['macro_f1']:.1%}"
        for name, scores in judged.items()
        if scores
    ]
    settings = record["settings"] | {"learning_rate": history["learning_rate"]}
    kind = "pairs of texts" if record["sides"] == 2 else "texts"
    sections = [
        "---\nlibrary_name: transformers\npipeline_tag: text-classification\ntags:\n- lengthwise\n---",
        f"# Text classifier\n\nFine-tuned with lengthwise on {record['rows']['training']:,} {kind}.",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use\n\n    lengthwise predict FOLDER texts.csv -o predictions.csv",
        *([_SHORTENER_NOTE, _verbatim(record["shortener"])] if record["shortener"] else []),
        "## Results\n\n" + ("\n".join(results) or "No rows were held out."),
        f"## Training\n\n{_verbatim(settings)}\n\n![Loss curve]({CURVE_FILE})\n",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections), encoding="utf-8")


def _verbatim(value: object) -> str:
    """An indented block, which no label can break out of."""
    return "\n".join("    " + line for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"))
