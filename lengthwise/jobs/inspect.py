"""`inspect`: what the reader decided about an input."""

import json
from collections import Counter
from typing import Any

from lengthwise.core.columns import UnclearColumn, find_label
from lengthwise.core.commands import Inspect
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import sorted_labels
from lengthwise.corpus.arrow_types import json_lines
from lengthwise.corpus.label_columns import FoundLabels, shown_name, spelled_alike
from lengthwise.corpus.reader import Corpus
from lengthwise.engines.base import is_ray_dataset
from lengthwise.jobs.common.run import Run
from lengthwise.reports.result import Result

_CELL_CHARACTERS, _SHOWN_LABELS = 60, 20


def run(options: Inspect, run: Run) -> Result:
    if is_ray_dataset(options.data) or (corpus := run.open().corpus) is None:
        raise UsageError("A Ray dataset has been read already. Ask it for its schema().")
    found = _inspected(corpus, options.show, run)
    cells = [[_clipped(row[name]) for name in found["columns"]] for row in found["first_rows"]]
    return Result(found, table=[found["columns"], *cells] if cells else [], answer=["", *_lines(found)])


def _inspected(corpus: Corpus, rows: int, run: Run) -> dict[str, Any]:
    """A column that is unclear is a question here, not an error."""
    found: dict[str, Any] = corpus.files[0].decisions() | {
        "files": len(corpus.files),
        "rows": corpus.rows,
        "columns": corpus.schema.names,
        **dict.fromkeys(("text_column", "pair_column", "label_column", "labels")),
        "questions": [],
    }
    try:
        named = run.named.completed(corpus, run.progress, with_label=True)
        texts = named.any_texts_in(corpus.schema)
        found |= {"text_column": texts.text, "pair_column": texts.pair}
        found["label_column"] = find_label(corpus.schema.names, texts, named.label).label
    except UnclearColumn as question:
        found["questions"].append(str(question))
    if column := found["label_column"]:
        stored = FoundLabels.of(corpus.schema, column, corpus.cell_counts, run.label_separator)
        (labels,) = spelled_alike([stored], run.progress)
        found |= _label_counts(labels)
        if not labels.changes_nothing:
            corpus = corpus.with_labels(labels.column)
    return found | {"first_rows": list(map(json.loads, json_lines(corpus.head(rows))))}


def _label_counts(labels: FoundLabels) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for label, count in labels.rows_by_label().items():
        rows[shown_name(label)] += count
    found: dict[str, Any] = {
        "labels": {label: rows[label] for label in sorted_labels(rows)},
        "unlabelled_rows": labels.counts[None] + labels.rows_not_accepted,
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
