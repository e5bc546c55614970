"""A trained model's README and loss curve."""

import json
from pathlib import Path
from typing import Any

from lengthwise.reports.evaluation import scores_in_words
from lengthwise.reports.plots import Line, Panel, draw

CARD_FILE, CURVE_FILE = "README.md", "loss_curve.png"

_CALL = """\
    lengthwise predict FOLDER texts.csv -o predictions.csv

In Python:

    lengthwise.Classifier.load(FOLDER).predict(texts)"""
_TITLES = {
    "transformer": "Text classifier",
    "linear": "Linear text classifier",
    "cascade": "Cascade text classifier",
}
_NOTES = {
    "linear": "It is a linear model of words and short phrases, which transformers can't load.",
    "cascade": "A linear model answers the rows that it is sure of, and the transformer learnt from the "
    "others alone. **A plain transformers pipeline skips the linear model and the shortening**, and gives "
    "worse answers. The calls above apply all of it:",
    "shortener": "It learnt from shortened text. **A plain transformers pipeline skips the shortener**, and "
    "gives other answers. The calls above apply it, from this folder alone:",
}


def write_model_card(folder: Path, kind: str, record: dict[str, Any]) -> None:
    history, is_linear = record["history"], record.get("kind") == "linear"
    epochs, training = history["epochs"], []
    if not is_linear:
        steps, losses = zip(*history["losses"], strict=True)
        lines = [Line("training", steps, losses, dots=False)]
        if epochs:
            lines.append(Line("validation", [own["step"] for own in epochs], [own["loss"] for own in epochs]))
        (folder / CURVE_FILE).write_bytes(draw([Panel("Loss", "step", "cross-entropy", lines)]))
        settings = (
            record["settings"] | {"learning_rate": history["learning_rate"]} | record.get("choices", {})
        )
        training = [f"## Training\n\n{_verbatim(settings)}\n\n![Loss curve]({CURVE_FILE})"]

    task, title, use = _classifier_parts(record) if kind == "classifier" else _generator_parts(record)
    judged = {
        "Validation": history.get("validation") or (epochs[-1] if epochs else None),
        "Test": history["test"],
    }
    results = [f"- {name}: {_in_words(of)}" for name, of in judged.items() if of]
    texts = "pairs of texts" if record.get("sides") == 2 else "texts"
    library = "transformers" if record.get("kind", "transformer") == "transformer" else "lengthwise"
    sections = [
        f"---\nlibrary_name: {library}\npipeline_tag: {task}\ntags:\n- lengthwise\n---",
        f"# {title}\n\nTrained with lengthwise on {record['rows']['training']:,} {texts}.",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use",
        *use,
        "## Results\n\n" + ("\n".join(results) or "No rows were held out."),
        *training,
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def write_export_card(folder: Path, record: dict[str, Any]) -> None:
    sections = [
        "---\nlibrary_name: lengthwise\npipeline_tag: text-classification\ntags:\n- lengthwise\n- onnx\n---",
        f"# {_TITLES[record.get('kind', 'transformer')]}, exported",
        f"## Labels\n\n{_verbatim(record['labels'])}",
        "## Use",
        _CALL,
        "Any transformer here is an int8 graph for ONNX Runtime on a CPU. **Run alone, it skips any "
        "shortener and linear model**; the calls above apply all of it. Its answers can differ a little from "
        "those of the model that it was made from.",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _classifier_parts(record: dict[str, Any]) -> tuple[str, str, list[str]]:
    use = [_CALL, _NOTES["linear"]] if record["kind"] == "linear" else [_CALL]
    for part in ("cascade", "shortener"):
        use += [_NOTES[part], _verbatim(record[part])] if record.get(part) else []
    return "text-classification", _TITLES[record["kind"]], use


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
        return f"perplexity {scores['perplexity']:.1f} on {scores['rows']:,} rows"
    return f"accuracy {scores_in_words(scores)}"


def _verbatim(value: object) -> str:
    """An indented block, which no label can break out of."""
    return "\n".join("    " + line for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"))
