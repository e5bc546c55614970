"""The `skew` pipeline."""

from dataclasses import asdict
from functools import partial
from os import PathLike
from typing import Any

import ray.data

from lengthwise.actors.lengths import skewed
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.remedy_settings import SkewSettings
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.writer import Output
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.methods.lengths.skew import Skew
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.auditing import measure_labelled
from lengthwise.pipelines.chunked import RowJob, column_sums, run_to_output
from lengthwise.pipelines.labelled import Source
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, map_tasks
from lengthwise.runtime.start import connect


@with_any_input
def skew(
    dataset: ray.data.Dataset,
    *,
    overlap: float | None = None,
    lower: int | None = None,
    upper: int | None = None,
    model: str | PathLike[str] | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
) -> ray.data.Dataset:
    """The rows that are left, in order. Lengths are measured at once, and rows dropped lazily."""
    settings = SkewSettings.of(overlap=overlap, lower=lower, upper=upper, model=model)
    tokenizer = Tokenizer.load(settings.model)
    connect()
    source = Source.of(dataset, Named(text_column, pair_column, label_column))
    found = _thresholds(settings, measure_labelled(source, tokenizer, SILENT, None))
    return map_tasks(dataset, partial(skewed, found, source.columns, tokenizer))


def skew_corpus(
    corpus: Corpus,
    source: Source,
    output: Output,
    settings: SkewSettings,
    tokenizer: Tokenizer,
    resources: Resources,
    progress: Progress,
) -> dict[str, Any]:
    histogram = measure_labelled(source, tokenizer, progress, corpus.rows)
    found = _thresholds(settings, histogram)
    job = RowJob(
        command="skew",
        identity={"settings": asdict(found) | {"model": settings.model}, "columns": asdict(source.columns)},
        steps=[Step.ready(partial(skewed, found, source.columns, tokenizer))],
        schema=corpus.schema,
        totals=partial(column_sums, {}),
    )
    finished = run_to_output(corpus, job, output, resources, progress, "Dropping rows")

    def stage(skew: Skew) -> dict[str, Any]:
        rows = skew.applied(histogram).rows.tolist()
        return {"overlap": skew.overlap(histogram), "classes": dict(zip(histogram.labels, rows, strict=True))}

    before, after = stage(Skew.between(histogram, None, None)), stage(found)
    return asdict(found) | {
        "rows": finished.totals["rows"],
        "overlap": after["overlap"],
        "before": before,
        "after": after,
    }


def _thresholds(settings: SkewSettings, histogram: Histogram) -> Skew:
    if settings.overlap is None:
        return Skew.between(histogram, settings.lower, settings.upper)
    return Skew.towards(histogram, settings.overlap)
