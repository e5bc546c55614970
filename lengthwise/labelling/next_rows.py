"""`label --next`: choosing the rows that a person should label next."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.classification.labels import Labels
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns, UnclearColumn, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.hashing import stable_hash
from lengthwise.core.labels import sorted_labels
from lengthwise.jobs.input_columns import label_of
from lengthwise.jobs.row_output import RowJob, run_row_job
from lengthwise.jobs.run import Input, Run
from lengthwise.labelling.answers import NOT_ASKED
from lengthwise.labelling.commands import Label
from lengthwise.labelling.label_set import NO_LABEL, LabelSet
from lengthwise.labelling.names_alone import name_scores
from lengthwise.labelling.pools import Pool
from lengthwise.labelling.rounds import least_sure
from lengthwise.labelling.student import School
from lengthwise.labelling.texts import NO_UNIT, CorpusTexts
from lengthwise.reports.result import Result

_MIN_LABELLED = 20  # a student of fewer rows knows too little to choose


def labels_so_far(
    run: Run, source: Input, columns: Columns, texts: CorpusTexts, named: LabelSet | None
) -> tuple[LabelSet, Ints]:
    """Return the classes, and each unit's class if a row of it has one. A raw corpus has no labels."""
    try:
        column = label_of(source, run.named, columns, run.progress)
    except UnclearColumn:
        if len(source.schema) > len(columns.text_inputs) and named is None:
            raise
        names = pa.nulls(len(texts.unit_of_row), pa.string())
    else:
        (labelled,) = run.respelled([(source, column)])
        names = pa.concat_arrays([arrow.label_names(table[column]) for table in labelled.tables([column])])
    encoded = names.dictionary_encode()
    found = encoded.dictionary.to_pylist()
    labels = named or LabelSet.without_descriptions(Labels.named(sorted_labels(found)))
    numbers = list(map(labels.number_of, found))
    if unknown := [name for name, number in zip(found, numbers, strict=True) if number == NO_LABEL]:
        raise UsageError(
            f"Some rows have the labels {listed(unknown)}, which --labels lacks. Add or correct them."
        )
    by_row = np.array([*numbers, NOT_ASKED])[encoded.indices.fill_null(len(found)).to_numpy()]
    given, has_both = np.full(len(texts), NOT_ASKED), (by_row >= 0) & (texts.unit_of_row != NO_UNIT)
    given[texts.unit_of_row[has_both]] = by_row[has_both]
    return labels, given


def write_next_rows(
    options: Label, run: Run, source: Input, school: School, pool: Pool, given: Ints
) -> Result:
    assert options.next is not None
    if not len(pool.units):
        raise UsageError("Every text has a label already. Train on them with `lengthwise train`.")
    missing = np.setdiff1d(np.arange(len(school.labels)), given)
    by_name: Ints = np.zeros(0, np.int64)
    if len(missing):  # the best match of each such class, then the second best, and so on
        ranked = np.argsort(-name_scores(school, pool.units, run.progress)[:, missing], axis=0, kind="stable")
        by_name = pool.units[ranked[:3].reshape(-1)][: -(-options.next // 2)]
    labelled = int((given >= 0).sum())
    if labelled >= _MIN_LABELLED and len(np.unique(given[given >= 0])) > 1:
        run.progress.step("Fitting the student")
        probabilities = school.for_rounds().fit(given).probabilities(pool.units)
        others, how = (
            pool.units[least_sure(probabilities, pool.copies)],
            f"those that a model of the {labelled:,} labelled texts is least sure of",
        )
    else:
        others, how = pool.shuffled, "random ones, since there are too few labels to learn from"
    chosen = list(dict.fromkeys(np.concatenate([by_name, others]).tolist()))[: options.next]
    is_chosen = np.zeros(len(school.texts.unit_of_row), bool)
    is_chosen[school.texts.first_rows[chosen]] = True
    identity = {"next": f"{stable_hash(chosen):016x}"}
    step = Step.ready(partial(_only, run.engine.shared(is_chosen)))
    job = RowJob("label", "Writing the rows", identity, [step], source.schema, numbered=True, drops_rows=True)
    written = run_row_job(run, source, job)
    never_found = [school.labels.names[number] for number in missing]
    summary = [f"Wrote the {len(chosen):,} rows to label next to {options.output}: {how}"]
    if never_found:
        summary.append(
            f"{len(set(by_name.tolist())):,} of them resemble the labels that no row has yet: "
            f"{listed(never_found, 10)}"
        )
    figures = {
        "output": options.output,
        "rows": len(chosen),
        "labelled_texts": labelled,
        "never_found": never_found,
    }
    return Result(figures, summary=summary, rows=written.rows)


def _only(is_chosen: Callable[[], Mask], table: pa.Table) -> pa.Table:
    return table.filter(is_chosen()[table[arrow.ROW_NUMBER].to_numpy()])
