"""The `rebalance` pipeline."""

from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any, TypedDict, Unpack

import pyarrow as pa
import ray.data

from lengthwise.actors.rebalancing import Rebalance, rebalanced_schema
from lengthwise.core.columns import Columns, origin_column, refuse_clashes
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.remedy_settings import RebalanceSettings, RemedyMethod
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.writer import Output, record_of
from lengthwise.methods.lengths.audit import FLAGGED, bias_of
from lengthwise.methods.lengths.classifier import LengthClassifier
from lengthwise.methods.lengths.histogram import Histogram
from lengthwise.methods.lengths.measuring import SavedSplit
from lengthwise.methods.remedies.matching import ENOUGH_ROWS
from lengthwise.methods.remedies.plan import Plan, filling_tokenizer
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.pipelines.auditing import measure, measure_labelled
from lengthwise.pipelines.chunked import RowJob, column_sums, run_to_output
from lengthwise.pipelines.labelled import Source
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.sources import rows_of
from lengthwise.pipelines.stages import Step, arrow_schema, map_lightly, numbered
from lengthwise.runtime.start import connect


class RebalanceOptions(TypedDict, total=False):
    method: RemedyMethod
    model: str | PathLike[str]
    fill_model: str | PathLike[str]
    rounds: int
    replace: bool
    seed: int
    half: bool


@with_any_input
def rebalance(
    dataset: ray.data.Dataset,
    *,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    column_prefix: str = "",
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    **options: Unpack[RebalanceOptions],
) -> ray.data.Dataset:
    """The rebalanced rows, in order, with `source_row` and `edit`. Lengths are measured at once."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    settings = RebalanceSettings.of(**options)
    tokenizer, filling = Tokenizer.load(settings.measuring_model), filling_tokenizer(settings)
    connect()
    schema = arrow_schema(dataset)
    source = Source.of(dataset, Named(text_column, pair_column, label_column), schema)
    check_added_columns(schema, column_prefix)
    held = numbered(dataset)
    rows = held.count()
    plan = Plan.of(
        settings, measure_labelled(replace(source, dataset=held), tokenizer, SILENT, rows), tokenizer, filling
    )
    warn_of_few_rows(plan, SILENT)
    return map_lightly(held, [remedy_step(plan, source.columns, column_prefix)], resources, rows)


def check_added_columns(schema: pa.Schema, prefix: str) -> None:
    refuse_clashes(schema.names, [prefix + "source_row", prefix + "edit"])


def remedy_step(plan: Plan, columns: Columns, prefix: str) -> Step:
    return Step(partial(Rebalance, plan, columns, prefix), has_model=plan.remedy == "mlm")


def warn_of_few_rows(plan: Plan, progress: Progress) -> None:
    if plan.remedy == "overlap" and plan.matching.expected_rows < ENOUGH_ROWS:
        progress.warn(
            f"Only about {plan.matching.expected_rows:,} rows have shared lengths, and fine-tuning needs "
            f"some {ENOUGH_ROWS:,}. Consider --method windows."
        )


def rebalance_corpus(
    corpus: Corpus,
    source: Source,
    output: Output,
    plan: Plan,
    prefix: str,
    resources: Resources,
    progress: Progress,
) -> dict[str, Any]:
    warn_of_few_rows(plan, progress)
    split = split_before_remedy(corpus) or SavedSplit.of(
        LengthClassifier.fit(plan.histogram), plan.settings.measuring_model, plan.tokenizer
    )
    job = RowJob(
        command="rebalance",
        identity={
            "settings": plan.identity(),
            "columns": asdict(source.columns) | {"prefix": prefix},
            "length_classifier": split.stored(),
        },
        steps=[remedy_step(plan, source.columns, prefix)],
        schema=rebalanced_schema(corpus.schema, source.columns, prefix),
        totals=partial(column_sums, {}),
        numbered=True,
    )
    rows = run_to_output(corpus, job, output, resources, progress, "Rebalancing").totals["rows"]
    before = after = _stage(plan.histogram)
    if plan.remedy != "none":
        written = replace(source, dataset=rows_of(Corpus.open(str(output.target))))
        after = _stage(measure(written, plan.tokenizer, progress, rows, "Measuring the result")[0])
    if plan.remedy != "none" and after["verdict"] in FLAGGED:
        cure = (
            "Try more --rounds with --replace, or --method windows."
            if plan.remedy == "mlm"
            else "See `lengthwise audit`."
        )
        progress.warn(
            f"Length still tells the classes apart: their overlap is {after['overlap']:.0%}. {cure}"
        )
    return {
        "method": plan.remedy,
        "reason": plan.reason,
        "rows": rows,
        "overlap": after["overlap"],
        "before": before,
        "after": after,
    }


def split_before_remedy(corpus: Corpus) -> SavedSplit | None:
    """If `rebalance` wrote this corpus, the length classifier of the rows that it was made from."""
    record = record_of(corpus.path)
    if record is None or origin_column(corpus.schema.names) is None:
        return None
    return SavedSplit.restore(record["job"].get("length_classifier"))


def _stage(histogram: Histogram) -> dict[str, Any]:
    return bias_of(histogram) | {"classes": dict(zip(histogram.labels, histogram.rows.tolist(), strict=True))}
