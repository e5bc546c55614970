"""The frozen student's answer for every unit. This is the only time that it reads more than the pool."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step
from lengthwise.classification.inference import ModelOutputs, classifying_steps
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints
from lengthwise.core.columns import Columns
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import make_folder
from lengthwise.corpus.parts import Parts
from lengthwise.jobs.row_output import RowJob, commit_the_rest
from lengthwise.jobs.run import Input, Run
from lengthwise.labelling.risk import sureness_of
from lengthwise.labelling.student import TrainedStudent

_SCHEMA = pa.schema({"class": pa.int32(), "sureness": pa.float32(), "stage": pa.int8()})
_STEP = "Labelling every row with the student"


@dataclass(frozen=True)
class Scores:
    """By unit."""

    classes: Ints
    sureness: Floats
    stages: Ints


def score_units(
    run: Run, source: Input, columns: Columns, student: TrainedStudent, pool_size: int, folder: Path | None
) -> Scores:
    """Score in this process if the pool is everything, and otherwise on the engine.

    The scores of each chunk are then saved in `folder`, so that an interrupted job doesn't repeat them.
    """
    texts, spec = student.school.texts, student.spec
    if spec is None or pool_size == len(texts):
        run.progress.step(_STEP, len(texts), "texts")
        probabilities, stages = student.answers(np.arange(len(texts) if spec else 1), run.progress.advance)
        columns_of_units = probabilities.argmax(axis=1), sureness_of(probabilities), stages
        return Scores(*(np.resize(values, len(texts)) for values in columns_of_units))
    steps = [*classifying_steps(spec, columns), Step.ready(partial(_scored, student.class_numbers))]
    if source.corpus and folder:
        job = stable_hash(source.corpus.fingerprint, columns, *_identity(spec))
        make_folder((parts := Parts(folder / f"{job:016x}", b"%x" % job)).folder)
        run.engine.require_visible([parts.folder])
        commit_the_rest(run, source.corpus, RowJob("label", _STEP, {}, steps, _SCHEMA), parts)
        tables = list(parts.tables(sorted(parts.committed())))
    else:
        run.progress.step(_STEP, len(texts.unit_of_row))
        tables = []
        for table in source.rows().map(steps, source.count).tables():
            tables.append(table)
            run.progress.advance(len(table))
    whole = pa.concat_tables(tables)
    return Scores(*(whole[name].to_numpy()[texts.first_rows] for name in _SCHEMA.names))


def _identity(spec: ClassifierSpec) -> list[object]:
    return [
        spec.task.labels.names,
        *((stage.digest(), stage.threshold, stage.calibrator) for stage in spec.stages),
    ]


def _scored(class_numbers: Ints, table: pa.Table) -> pa.Table:
    outputs = ModelOutputs.of(table)
    classes = class_numbers[outputs.probabilities.argmax(axis=1)]
    return pa.table([classes, sureness_of(outputs.probabilities), outputs.answered_by], schema=_SCHEMA)
