"""The `audit` pipeline, and the one pass over the rows that `skew` and `rebalance` begin with too."""

from functools import partial
from os import PathLike
from typing import Any

import ray.data

from lengthwise.actors.lengths import count_lengths
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.remedy_settings import AuditSettings
from lengthwise.core.settings import BERT_BASE
from lengthwise.corpus.naming import Named
from lengthwise.methods.lengths.audit import audit as audit_histogram
from lengthwise.methods.lengths.histogram import Histogram, Tally
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.labelled import Source
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import map_tasks, tables
from lengthwise.runtime.start import connect


@with_any_input
def audit(
    dataset: ray.data.Dataset,
    *,
    model: str | PathLike[str] = BERT_BASE,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure length bias in the tokens of `model`, and return what `lengthwise audit --json` prints."""
    settings = AuditSettings.of(model=model, seed=seed)
    tokenizer = Tokenizer.load(settings.model)
    connect()
    source = Source.of(dataset, Named(text_column, pair_column, label_column))
    return audit_source(source, tokenizer, seed, SILENT)[0]


def audit_source(
    source: Source, tokenizer: Tokenizer, seed: int, progress: Progress, rows: int | None = None
) -> tuple[dict[str, Any], Histogram]:
    histogram, unlabelled = measure(source, tokenizer, progress, rows)
    room = tokenizer.limit - tokenizer.template(len(source.columns.sides)).size
    found = audit_histogram(histogram, room, seed)
    return found | {"limit": tokenizer.limit, "unlabelled_rows": unlabelled}, histogram


def measure(
    source: Source,
    tokenizer: Tokenizer,
    progress: Progress,
    rows: int | None,
    doing: str = "Measuring lengths",
) -> tuple[Histogram, int]:
    """Also gives the count of rows without a label. Only counts reach the driver."""
    progress.step(doing, rows)
    tally, unlabelled = Tally(), 0
    for table in tables(map_tasks(source.dataset, partial(count_lengths, source.columns, tokenizer, None))):
        for entry in table.to_pylist():
            if entry["label"] is None:
                unlabelled += entry["rows"]
            else:
                tally[entry["label"], entry["length"]] += entry["rows"]
        progress.advance(sum(table["rows"].to_pylist()))
    return Histogram.of(tally), unlabelled


def measure_labelled(source: Source, tokenizer: Tokenizer, progress: Progress, rows: int | None) -> Histogram:
    histogram, unlabelled = measure(source, tokenizer, progress, rows)
    if unlabelled:
        raise UsageError(
            f"{unlabelled:,} rows have no label in {source.columns.label!r}. Label or remove them."
        )
    return histogram.require_two_classes()
