"""Fitting the shortening methods that learn from labels to rows on an engine."""

from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import read_every_label
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.jobs.linear_training import LinearTraining
from lengthwise.jobs.split import splitmix
from lengthwise.linear.folds import hash_folds
from lengthwise.linear.hashing import text_hashes
from lengthwise.linear.model import LinearModel
from lengthwise.shortening.scoring.evidence_guide import EvidenceGuide
from lengthwise.shortening.scoring.guide import ClassCounts
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import COUNTS, CountTokens


def fit_fold_models(
    rows: Rows, columns: Columns, progress: Progress, labels: list[str] | None = None
) -> LinearModel:
    """Fit a linear model for each fold of labelled rows. Rows are assigned to folds by their text."""
    return _fit_evidence(rows, columns, progress, labels).model


def _fit_evidence(
    rows: Rows, columns: Columns, progress: Progress, labels: list[str] | None = None
) -> EvidenceGuide:
    progress.step("Reading the rows")
    held = rows.apply(partial(_as_labelled_rows, columns)).materialize(progress)
    tables = list(held.map_batches(_count_labels).tables())
    if not tables:
        raise UsageError("There are no rows to fit on.")
    counts = pa.concat_tables(tables)
    names = pa.array(labels or sorted(counts["label"].unique().to_pylist()), pa.string())
    shape = Columns("text", columns.pair and "pair")
    training = LinearTraining(
        held, sum(counts["rows"].to_pylist()), shape, len(names), partial(_numbers, names)
    )
    fitted = training.run(progress, with_fold_models=True, one_way_folds=True)
    hashes = pa.concat_tables(held.map_batches(methodcaller("select", ["text_hash"])).tables())
    return EvidenceGuide.of(fitted, hashes["text_hash"].to_numpy())


def _as_labelled_rows(columns: Columns, table: pa.Table) -> pa.Table:
    hashes = text_hashes(*arrow.read_utf8(table, columns))
    return pa.table(
        dict(zip(("text", "pair"), table.select(columns.text_inputs).columns, strict=False))
        | {
            "label": read_every_label(table, str(columns.label)),
            "part": np.zeros(len(table), np.int8),
            "text_hash": hashes,
            "key": splitmix(hashes),
            "fold": hash_folds(hashes),
            "weight": np.ones(len(table)),
        }
    )


def _count_labels(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.select(["label"]))


def _numbers(names: pa.Array, labels: pa.ChunkedArray) -> np.ndarray:
    return pc.index_in(labels, names).to_numpy().astype(np.int32)


def fit_guide(
    shortener: ShortenerSpec, rows: Rows, columns: Columns, progress: Progress, total: int | None
) -> ShortenerSpec:
    """Return the shortener with its guide fitted to the rows. Only counts or features leave the workers."""
    if shortener.settings.method == "evidence":
        return replace(shortener, guide=_fit_evidence(rows, columns, progress))
    progress.step("Counting each class's words", total)
    counts = ClassCounts(shortener.tokenizer.size)
    for table in rows.apply(CountTokens(shortener.tokenizer, columns)).tables():
        for label, *arrays in zip(*(table[name] for name in COUNTS.names), strict=True):
            hashes, cells, document_frequency = (array.values.to_numpy() for array in arrays)
            counts.add(label.as_py(), hashes, cells, document_frequency)
            progress.advance(len(hashes))
    return replace(shortener, guide=counts.guide())
