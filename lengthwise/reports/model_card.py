"""The sections that all model cards share: metadata, labels, results and the loss curve."""

import json
from pathlib import Path
from typing import Any

from lengthwise.networks.model_folder import CARD_FILE

_CURVE_FILE = "loss_curve.png"


def card_metadata(library: str, task: str, more_tags: str = "") -> str:
    return f"---\nlibrary_name: {library}\npipeline_tag: {task}\ntags:\n- lengthwise\n{more_tags}---"


def write_card(
    folder: Path, record: dict[str, Any], front_matter: str, title: str, use: list[str], results: list[str]
) -> None:
    texts = "pairs of texts" if record.get("sides") == 2 else "texts"
    sections = [
        front_matter,
        f"# {title}\n\nTrained with lengthwise on {record['rows']['training']:,} {texts}.",
        f"## Labels\n\n{verbatim(record['labels'])}",
        "## Use",
        *use,
        "## Results\n\n" + ("\n".join(results) or "No rows were held out."),
    ]
    if history := record["history"]:
        _draw_loss_curve(folder / _CURVE_FILE, history)
        used = {"learning_rate": history["learning_rate"], "epochs": history["epochs_run"]}
        settings = record["settings"] | used | record.get("choices", {})
        sections.append(f"## Training\n\n{verbatim(settings)}\n\n![Loss curve]({_CURVE_FILE})")
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _draw_loss_curve(path: Path, history: dict[str, Any]) -> None:
    from lengthwise.reports.plots import Line, Panel, draw  # imported late: a linear model has no loss curve

    steps, losses = zip(*history["losses"], strict=True)
    lines = [Line("training", steps, losses, dots=False)]
    if epochs := history["epochs"]:
        lines.append(
            Line("validation", [epoch["step"] for epoch in epochs], [epoch["loss"] for epoch in epochs])
        )
    path.write_bytes(draw([Panel("Loss", "step", "loss", lines)]))


def verbatim(value: object) -> str:
    """Format a value as JSON in an indented code block, so that no label is read as Markdown."""
    return "\n".join("    " + line for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"))
