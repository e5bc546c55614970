"""The README in a generator's folder."""

from pathlib import Path
from typing import Any

from lengthwise.reports.model_card import card_metadata, verbatim, write_card


def write_generator_card(folder: Path, record: dict[str, Any]) -> None:
    use = [
        "    lengthwise generate FOLDER texts.csv -o generated.csv",
        "It writes a text from a label and a few keywords, and can repeat passages of its training texts: "
        "share it only with those who may read them. A prompt is each of these headings and then its value.",
        verbatim(record["prompt"]),
        "This shortener chose the keywords:",
        verbatim(record["shortener"]),
    ]
    lines = [
        f"- Validation: perplexity {last['perplexity']:.1f} on {last['rows']:,} rows"
        for last in record["history"]["epochs"][-1:]
    ]
    write_card(folder, record, card_metadata("transformers", "text-generation"), "Text generator", use, lines)
