"""`inspect`: what the reader decided about an input."""

import json
from collections import Counter
from typing import Any

from lengthwise.core.columns import UnclearColumn
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import sorted_labels
from lengthwise.corpus.arrow_types import json_lines
from lengthwise.corpus.label_columns import FoundLabels, shown_name
from lengthwise.engines.base import is_ray_dataset
from lengthwise.jobs.commands import Inspect
from lengthwise.jobs.input_columns import label_of, texts_for_training
from lengthwise.jobs.inputs import Input
from lengthwise.jobs.run import Run
from lengthwise.reports.result import Result

_CELL_CHARACTERS, _SHOWN_LABELS = 60, 20


def run(options: Inspect, run: Run) -> Result:
    if is_ray_dataset(options.data):
        raise UsageError("A Ray dataset has been read already. Ask it for its schema().")
    found = _inspected(run.open(), options.show, run)
    cells = [[_clipped(row[name]) for name in found["columns"]] for row in found["first_rows"]]
    return Result(found, table=[found["columns"], *cells] if cells else [], answer=["", *_lines(found)])


def _inspected(source: Input, rows: int, run: Run) -> dict[str, Any]:
    """Describe how the input is read.

    An ambiguous column is listed under `questions`, and raises no error.
    """
    assert source.corpus is not None
    found: dict[str, Any] = source.corpus.files[0].decisions() | {
        "labelling_tool": source.export.tool,
        "files": len(source.corpus.files),
        "rows": source.corpus.rows,
        "columns": source.schema.names,
        **dict.fromkeys(("text_column", "pair_column", "label_column", "labels")),
        "questions": [],
    }
    try:
        source, named = texts_for_training(source, run.named, run.progress)
        texts = named.any_texts_in(source.schema)
        found |= {"text_column": texts.text, "pair_column": texts.pair}
        found["label_column"] = column = label_of(source, named, texts, run.progress)
        ((source, labels),) = run.label_reading.applied([(source, column)])
        assert labels is not None
        found |= _label_counts(labels)
        if source.export.tool and (not_accepted := found["rows"] - _rows_read(source, labels)):
            found["rows_not_accepted"] = not_accepted
    except UnclearColumn as question:
        found["questions"].append(str(question))
    assert source.corpus is not None
    return found | {"first_rows": list(map(json.loads, json_lines(source.corpus.head(rows))))}


def _rows_read(source: Input, labels: FoundLabels) -> int:
    """Count the rows, including those that were skipped for having no label."""
    return (source.count or 0) + (labels.counts[None] if labels.column.empty == "skip" else 0)


def _label_counts(labels: FoundLabels) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for label, count in labels.rows_by_label().items():
        rows[shown_name(label)] += count
    found: dict[str, Any] = {
        "labels": {label: rows[label] for label in sorted_labels(rows)},
        "unlabelled_rows": labels.counts[None],
    }
    if lists := labels.without_one_label():
        found["rows_with_several_labels"] = sum(count for several, count in lists if several)
        found["rows_where_no_label_applies"] = sum(count for several, count in lists if not several)
    return found


def _clipped(value: object) -> str:
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 3] + "..."


def _lines(found: dict[str, Any]) -> list[str]:
    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int):
            return f"{value:,}"
        return str(value) if len(str(value)) > 1 else repr(value)

    facts = {name: v for name, v in found.items() if v is not None and not isinstance(v, list | dict)}
    lines = [f"{name.replace('_', ' ')}: {shown(value)}" for name, value in facts.items()]
    labels = [f"{label} ({rows:,})" for label, rows in (found["labels"] or {}).items()]
    if labels:
        more = f" and {len(labels) - _SHOWN_LABELS:,} more" if len(labels) > _SHOWN_LABELS else ""
        lines.append(f"labels: {', '.join(labels[:_SHOWN_LABELS])}{more}")
    return lines + found["questions"]
