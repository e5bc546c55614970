"""Prodigy's `db-out`. A row's `answer` says whether its `label` or its choices in `accept` were accepted."""

from collections import Counter
from collections.abc import Set
from functools import partial

import pyarrow as pa

from lengthwise.core.columns import UnclearColumn
from lengthwise.core.labels import label_name, spelling_key
from lengthwise.core.progress import Progress
from lengthwise.corpus.edits import Computed, Edit, Source, WithoutRows, first_cells
from lengthwise.corpus.tools.base import Export, holds

TITLE = "Prodigy"

_MARKS = {"_view_id", "_input_hash", "_task_hash", "_session_id", "_annotator_id"}
_ANSWERS = ("accept", "reject", "ignore")


def has_marks(source: Source) -> bool:
    names = source.schema.names
    return "answer" in names and (not _MARKS.isdisjoint(names) or holds(source, "accept", list))


def read(source: Source) -> Export | None:
    names = source.schema.names
    if "answer" not in names:
        return None
    answers = [name for name in ("accept", "label") if name in names][:1]
    return Export(TITLE, answers=answers, label_edits=_label_edits)


def ask_if_unmarked(source: Source, column: str) -> None:
    """Ask the user if a table has Prodigy's `answer` values but none of its other columns, as a trimmed
    export would.
    """
    if column != "label" or "answer" not in source.schema.names:
        return
    answers, labels = ({*map(label_name, first_cells(source, name))} - {None} for name in ("answer", column))
    if {"accept"} < answers <= set(_ANSWERS) and not labels & answers:
        raise UnclearColumn(
            "Does the column 'answer' say whether each row's label was accepted, as Prodigy's does? Then "
            "give --labelling-tool prodigy. To read every label as it is, give --labelling-tool none."
        )


def _label_edits(source: Source, column: str, known: Set[str] | None, progress: Progress) -> list[Edit]:
    if column not in ("accept", "label"):
        return []
    edits: list[Edit] = []
    left_out = ["reject", "ignore"]
    label = _only_label(source) if column == "label" else None
    if label and (known is None or spelling_key(f"not {label}") in map(spelling_key, known)):
        progress.notice(f"Every row asks about {label!r}, so a rejected row has the label 'not {label}'.")
        fields = [pa.field(column, pa.string())]
        edits.append(Computed(["answer"], partial(_yes_or_no, label), fields))
        left_out = ["ignore"]
    if rows := sum(count for answer, count in source.cell_counts("answer") if answer in left_out):
        progress.warn(f"{rows:,} rows are left out, since their 'answer' is {' or '.join(left_out)}.")
        edits.append(WithoutRows("answer", left_out))
    return edits


def _only_label(source: Source) -> str | None:
    """Return the label that every row asks about, or None if there are several.

    With several, a rejection doesn't tell which is right. "not LABEL" is allowed too, since lengthwise's
    outputs have it.
    """
    rows: Counter[str] = Counter()
    for cell, count in source.cell_counts("label"):
        rows[label_name(cell) or ""] += count
    keys = sorted(set(map(spelling_key, rows)), key=len)
    if not keys or keys[1:] not in ([], [f"not {keys[0]}"]):
        return None
    return next(name for name, _ in rows.most_common() if spelling_key(name) == keys[0])


def _yes_or_no(label: str, answer: str | None) -> dict[str, str | None]:
    return {"label": {"accept": label, "reject": f"not {label}"}.get(answer or "")}
