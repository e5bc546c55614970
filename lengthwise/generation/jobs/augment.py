"""`augment`: the rows, and generated ones for the rare classes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lengthwise.actors import Step
from lengthwise.actors.arrow import ROW_NUMBER
from lengthwise.actors.labelled_rows import TRAIN, VALIDATION
from lengthwise.classification.rows import LabelledRows
from lengthwise.core.columns import refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import children, is_uri
from lengthwise.core.scratch import scratch_folder
from lengthwise.core.upgrades import SPLIT_VERSION, split_version_of
from lengthwise.corpus.workspace import MANIFEST, beside, locked, target_path, workspace_for
from lengthwise.generation.commands import Augment
from lengthwise.generation.filters import REASONS
from lengthwise.generation.jobs.new_rows import (
    Augmenter,
    NewRows,
    chosen_generator,
    nothing_to_fill,
    wanted_by,
)
from lengthwise.generation.reports.augmentation import classes_table, filtering_line, shortfall
from lengthwise.generation.settings import AugmentSettings
from lengthwise.generation.steps.augmenting import AddGenerated
from lengthwise.jobs.row_output import RowJob, run_row_job
from lengthwise.jobs.run import Run
from lengthwise.jobs.split import Holdout
from lengthwise.length_bias.steps.rebalancing import rebalanced_schema
from lengthwise.reports.result import Result


def run(options: Augment, run: Run) -> Result:
    source, prefix = run.one_labelled(), options.column_prefix
    refuse_clashes(source.input.schema.names, [prefix + "source_row", prefix + "edit"])
    if source.input.corpus is None and options.output is not None:
        raise UsageError("A Ray dataset gives a Ray dataset. Leave out output, and write the result.")
    generator = chosen_generator(run, source)
    numbered = replace(source.input, content=source.input.rows().numbered())
    holdout = Holdout(options.validation_share, split_version=_split_version(options))
    # An earlier release split these rows by their numbers.
    group = source.group or (ROW_NUMBER if holdout.old_split and not source.origin else None)
    rows = LabelledRows.gather(
        [replace(source, input=numbered, group=group)], holdout, run.engine, run.progress
    )
    rows.check_trainable()
    sizes = rows.counts[TRAIN] + rows.counts[VALIDATION]
    wanted, sampling = wanted_by(options, sizes), options.sampling_named(options.sampling, options.seed)

    settings = options.model_dump(mode="json", include={*AugmentSettings.model_fields, "half"} - {"label"})
    identity = {"settings": settings | sampling.stored(), "wanted": wanted}
    with _work_folder(options, identity | {"fingerprint": rows.fingerprint}) as folder:
        new = Augmenter.prepare(run, rows, wanted, generator, folder).write(sampling) if wanted else NewRows()
        job = RowJob(
            command="augment",
            progress_label="Adding the rows",
            identity=identity
            | {"columns": asdict(source.columns) | {"prefix": prefix}, "texts": new.digest()},
            steps=[Step.ready(AddGenerated(run.engine.shared(new.texts), source.columns, prefix))],
            schema=rebalanced_schema(source.input.schema, source.columns, prefix, weights=False),
            numbered=True,
        )
        written = run_row_job(run, source.input if source.input.corpus else numbered, job)

    figures = {"output": options.output, "rows": written.totals["rows"], **new.figures()}
    figures["classes"] = {label: _class_figures(sizes[label], new.counts[label]) for label in wanted}
    if warning := shortfall(figures["classes"]) if wanted else nothing_to_fill(sizes):
        run.progress.warn(warning)
    summary = [
        filtering_line(figures),
        f"Wrote {figures['rows']:,} rows to {options.output}. "
        "To see whether the new rows help, run `lengthwise compare augmentation`.",
    ]
    if options.output is None:  # this caller gets the rows alone
        run.progress.notice(summary[0])
    return Result(figures, table=classes_table(figures["classes"]), summary=summary, rows=written.rows)


def _split_version(options: Augment) -> int:
    if options.output is None:
        return SPLIT_VERSION
    return split_version_of(beside(target_path(options.output), "draft") / MANIFEST, options.overwrite)


def _class_figures(rows: int, counts: Counter[str]) -> dict[str, int]:
    return {"rows": rows} | {name: counts[name] for name in ("wanted", "generated", *REASONS)}


@contextmanager
def _work_folder(options: Augment, job: dict[str, Any]) -> Iterator[Path]:
    """Yield a folder for unfinished work. Beside a local output, it survives an interruption."""
    if options.output is None or is_uri(options.output):
        with scratch_folder() as scratch:
            yield scratch
        return
    target = target_path(options.output)
    with (
        locked(beside(target, "draft")),  # the output's own lock is taken for writing it
        workspace_for(target, "output", job, options.overwrite, _has_work, "draft") as folder,
    ):
        yield folder


def _has_work(folder: Path) -> bool:
    return any(path.name != MANIFEST for path in children(folder))
