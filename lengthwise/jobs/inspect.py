"""`inspect`: what the reader decided about an input."""

from typing import Any

from lengthwise.core.commands import Inspect
from lengthwise.core.errors import UsageError
from lengthwise.corpus.inspection import inspected
from lengthwise.engines.base import is_ray_dataset
from lengthwise.jobs.run import Run
from lengthwise.reports.result import Result

_CELL_CHARACTERS, _SHOWN_LABELS = 60, 20


def run(options: Inspect, run: Run) -> Result:
    if is_ray_dataset(options.data) or (corpus := run.open().corpus) is None:
        raise UsageError("A Ray dataset has been read already. Ask it for its schema().")
    found = inspected(corpus, run.named, options.show, run.progress)
    cells = [[_clipped(row[name]) for name in found["columns"]] for row in found["first_rows"]]
    return Result(found, table=[found["columns"], *cells] if cells else [], answer=["", *_lines(found)])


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
    more = f" and {len(labels) - _SHOWN_LABELS:,} more" * (len(labels) > _SHOWN_LABELS)
    return lines + [f"labels: {', '.join(labels[:_SHOWN_LABELS])}{more}"] * bool(labels) + found["questions"]
