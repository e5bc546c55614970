"""Reading predictions that were made elsewhere, from a column beside the labels."""

import json
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import TEST, with_sizes
from lengthwise.classification.evaluation.outcomes import Names, Outcomes
from lengthwise.core.columns import Columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import MAX_CLASSES, label_map_hint, match_spelling, sorted_labels
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.jobs.split import KEPT, ToLabelledRows
from lengthwise.networks.tokenizer import Tokenizer, row_lengths


def read_outcomes(
    rows: Rows, columns: Columns, prediction_column: str, tokenizer: Tokenizer, progress: Progress
) -> tuple[Outcomes, int]:
    """Return the rows' outcomes, and the number left out for having neither text nor prediction."""
    outcomes, without_text, unlabelled = Outcomes(), 0, 0
    for entry in rows.apply(partial(_counted, columns, prediction_column, tokenizer)).tallies(progress):
        labels, predictions = _names(entry["label"]), _names(entry["predicted"])
        if predictions is None and not entry["length"]:
            without_text += entry["rows"]
        elif labels is None:
            unlabelled += entry["rows"]
        else:
            outcomes[labels, predictions, entry["length"]] += entry["rows"]
    if unlabelled:
        total = outcomes.total() + without_text + unlabelled
        raise UsageError(
            f"{unlabelled:,} of the {total:,} rows have nothing in {columns.label!r}. Fill or remove them."
        )
    if not outcomes:
        raise UsageError("There are no test rows.")
    return outcomes, without_text


def read_numbers(rows: Rows, columns: Columns, prediction_column: str) -> tuple[list[np.ndarray], int]:
    """Return the labels, predictions, groups and sizes of rows with a text, and how many have none."""
    tables = list(rows.map_batches(partial(_as_numbers, columns, prediction_column)).tables())
    if not (
        tables
        and len(table := (whole := pa.concat_tables(tables)).filter(pc.equal(whole["drop_reason"], KEPT)))
    ):
        raise UsageError("There are no test rows.")
    for name, column in (("label", columns.label), ("predicted", prediction_column)):
        if empty := table[name].null_count:
            raise UsageError(
                f"{empty:,} of the {len(table):,} rows have nothing in {column!r}. Fill or remove them."
            )
    return [table[name].to_numpy() for name in ("label", "predicted", "text_hash", "size")], len(whole) - len(
        table
    )


def _as_numbers(columns: Columns, prediction_column: str, table: pa.Table) -> pa.Table:
    rows = with_sizes(ToLabelledRows(columns, TEST, pa.null(), multi_label=False, has_numbers=True)(table))
    return rows.select(["label", "text_hash", "size", "drop_reason"]).append_column(
        "predicted", table[prediction_column]
    )


def spelled_like_labels(
    outcomes: Outcomes, column: str, label_map: Mapping[str, str], progress: Progress
) -> Outcomes:
    """Respell the predictions to match the labels, and refuse them if none matches."""
    true_labels = {name for labels, _, _ in outcomes for name in labels}
    written = sorted_labels({name for _, predictions, _ in outcomes for name in predictions or ()})
    if len(written) > MAX_CLASSES:
        raise UsageError(
            f"{column!r} has {len(written):,} different values. It should hold labels, not scores."
        )
    if not (true_labels or written):
        raise UsageError("Every list of labels and of predictions is empty. Check --label-column.")
    renamed = match_spelling([label_map.get(name, name) for name in written], true_labels)
    if written and true_labels.isdisjoint(renamed):
        raise UsageError(
            f"The predictions are {listed(written)}, but the labels are "
            f"{listed(sorted_labels(true_labels))}. " + label_map_hint(written, true_labels)
        )
    if unknown := sorted_labels(set(renamed) - true_labels):
        progress.warn(f"No row has the predicted labels {listed(unknown)}, so they count as wrong.")
    new_names, result = dict(zip(written, renamed, strict=True)), Outcomes()
    for (labels, predictions, length), rows in outcomes.items():
        result[labels, predictions and tuple({new_names[name] for name in predictions}), length] += rows
    return result


def _counted(columns: Columns, prediction_column: str, tokenizer: Tokenizer, table: pa.Table) -> pa.Table:
    """Count the rows by label, prediction and length. Names become JSON, as Arrow can't group by lists."""
    as_json = {
        name: pa.array(map(json.dumps, arrow.label_names(table[column]).to_pylist()), pa.string())
        for name, column in (("label", columns.label), ("predicted", prediction_column))
    }
    return arrow.tallied(
        pa.table(as_json | {"length": row_lengths(tokenizer, *arrow.read_texts(table, columns))})
    )


def _names(cell: str) -> Names | None:
    names = json.loads(cell)
    if isinstance(names, list):
        return tuple(set(filter(None, names)))
    return None if names is None else (names,)
