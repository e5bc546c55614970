"""The student: an ordinary classifier, trained in this process on the units that have a label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from lengthwise.actors.labelled_rows import row_columns
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.inference import StageRunner
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.task import Floats
from lengthwise.classification.training import TrainedClassifier, train_classifier
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.hashing import stable_hash
from lengthwise.core.progress import Progress
from lengthwise.corpus.memory import open_table
from lengthwise.engines.base import PLAIN_BATCH_ROWS
from lengthwise.engines.local import LocalEngine
from lengthwise.jobs.inputs import Input, LabelledInput
from lengthwise.jobs.split import MAX_VALIDATION_ROWS, Holdout
from lengthwise.labelling.commands import Label
from lengthwise.labelling.label_set import LabelSet
from lengthwise.labelling.texts import CorpusTexts
from lengthwise.networks.remembering import RememberedOutputs
from lengthwise.networks.settings import TrainSettings

MAX_LEARNT_UNITS = 50_000
MAX_LOGITS = 2**23  # of the rows that are learnt from, and of the pool


class _Mute(Progress):
    """A round's warnings about its few rows mean nothing to the user."""

    def warn(self, message: str) -> None:
        pass


def student_plan(options: Label) -> TrainingPlan:
    choices = ClassifierSettings.of(
        stages=options.stages,
        embedding_model=options.embedding_model,
        class_weight="none",
        metric="accuracy",
        budget=1 if len(options.stages) > 1 else None,  # a teacher's call costs more than any stage's
    )
    settings = TrainSettings.of(model=options.model, seed=options.seed)
    return TrainingPlan(settings, choices, embedding_memory=RememberedOutputs())


@dataclass(frozen=True)
class School:
    """What stays the same from one student to the next."""

    plan: TrainingPlan
    texts: CorpusTexts
    labels: LabelSet
    engine: LocalEngine
    workspace: Path

    def for_rounds(self) -> Self:
        """Leave out a stage that is too slow to be trained in every round."""
        quick = [stage.name for stage in self.plan.stages if stage.cross_validates] or ["linear"]
        return replace(self, plan=replace(self.plan, choices=self.plan.choices.changed(stages=quick)))

    def fit(
        self, given: Ints, is_random: Mask | None = None, progress: Progress | None = None
    ) -> "TrainedStudent":
        """Train on the units that have a class in `given`. With `is_random`, evaluate on those alone."""
        units = np.flatnonzero(given >= 0)
        if is_random is not None:
            units = units[np.argsort(~is_random[units], kind="stable")]
        units = np.sort(
            units[: min(MAX_LEARNT_UNITS, MAX_LOGITS // len(self.labels))]
        )  # their order is random
        if len(np.unique(given[units])) < 2:
            return TrainedStudent(self, units, given[units], None)
        table = self.texts.table(units)
        columns = row_columns(table.num_columns)
        table = table.append_column("label", self.labels.labels.column.take(given[units]))
        if is_random is not None:
            table = table.append_column("chosen", pa.array(~is_random[units]))
        corpus = open_table(table)
        source = LabelledInput(
            Input(table, corpus.schema, corpus, lambda: self.engine),
            columns,
            not_random=None if is_random is None else "chosen",
        )
        holdout = (
            Holdout()
            if self.plan.cross_validates
            else Holdout(self.plan.settings.validation_share, MAX_VALIDATION_ROWS)
        )
        rows = replace(LabelledRows.gather([source], holdout, self.engine, _Mute()), are_classes=True)
        # A transformer would go on from any checkpoint that it found in its folder.
        workspace = self.workspace / f"{stable_hash(units.tobytes(), is_random is None):016x}"
        trained = train_classifier(self.plan, rows, self.engine, progress or _Mute(), workspace)
        return TrainedStudent(self, units, given[units], trained)


@dataclass(frozen=True)
class TrainedStudent:
    school: School
    units: Ints  # that it learnt from
    classes: Ints  # theirs
    trained: TrainedClassifier | None  # None if they are all of one class, which is then its every answer

    @property
    def spec(self) -> ClassifierSpec | None:
        return self.trained.spec if self.trained else None

    @cached_property
    def class_numbers(self) -> Ints:
        """The number among the labels of each of the model's classes."""
        if self.spec is None:
            return self.classes[:1]
        return np.array([self.school.labels.names.index(name) for name in self.spec.task.labels.names])

    def answers(self, units: Ints, advance: Callable[[int], None] = lambda rows: None) -> tuple[Floats, Ints]:
        """Return each unit's probabilities of all the labels, and the number of the stage that answered."""
        probabilities, stages = (
            np.zeros((len(units), len(self.school.labels)), np.float32),
            np.zeros(len(units), np.int8),
        )
        if self.spec is None:
            probabilities[:, self.class_numbers] = (len(self.units) + 1) / (len(self.units) + 2)
            return probabilities, stages
        runner = StageRunner(self.spec, device=self.school.engine.device)
        for start in range(0, len(units), PLAIN_BATCH_ROWS):
            rows = slice(start, start + PLAIN_BATCH_ROWS)
            outputs, _ = runner.answer(TextBatch(self.school.texts.table(units[rows])))
            probabilities[rows, self.class_numbers], stages[rows] = outputs.probabilities, outputs.answered_by
            advance(len(outputs.cut))
        return probabilities, stages

    def probabilities(self, units: Ints) -> Floats:
        return self.answers(units)[0]

    def held_out(self) -> tuple[Ints, Floats]:
        if self.trained is None:
            return self.units, self.probabilities(self.units)
        held_out, context = self.trained.held_out, self.trained.context
        # Rows of a class in one fold are no evaluation rows, but they are errors like any other.
        rows = held_out.eval_mask | (~context.sample.is_known & held_out.is_scored)
        probabilities = np.zeros((rows.sum(), len(self.school.labels)))
        probabilities[:, self.class_numbers] = context.task.probabilities(held_out.logits[rows])
        return self.units[rows], probabilities
