"""A classifier as the teacher, or an NLI model that is asked whether each label follows from the text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, Transform, chained
from lengthwise.actors.labelled_rows import row_columns
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.inference import ModelOutputs, classifying_steps, gpu_networks
from lengthwise.classification.predictions import Predictions
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.base import Stage
from lengthwise.core.columns import listed
from lengthwise.core.errors import UsageError
from lengthwise.corpus.memory import open_table
from lengthwise.engines.base import MODEL_BATCH_ROWS, Engine
from lengthwise.engines.local import LocalEngine
from lengthwise.labelling.label_set import NO_LABEL, LabelSet
from lengthwise.labelling.teachers.base import Deliver, Teacher

_HYPOTHESIS = "This example is {}."
_SEQUENCES_A_BATCH = 64  # in this process, between two saves
_POOL_SEQUENCES = 1000  # fewer don't repay starting an actor pool


class ModelTeacher(Teacher):
    def __init__(
        self, spec: ClassifierSpec, labels: LabelSet | None, texts_per_row: int, engine: Callable[[], Engine]
    ) -> None:
        spec.require_classes("--teacher")
        if spec.task.is_multi_label:
            raise UsageError(
                f"label gives one label a row, and {spec.name} gives several. Use `lengthwise predict`."
            )
        own = spec.task.labels.names
        super().__init__(spec.name, labels or LabelSet.without_descriptions(spec.task.labels))
        self.spec, self.engine, self._sequences_a_row = spec, engine, 1
        self._hypotheses: list[str] = []
        numbers = np.array([self.labels.number_of(name) for name in own])
        entailment = [number for number, name in enumerate(own) if name.lower().startswith("entail")]
        if entailment and not spec.folder.record and texts_per_row == 1:
            if labels is None:
                raise UsageError(
                    f"{spec.name} is an NLI model, which can judge any classes. Name them with --labels."
                )
            self._hypotheses = list(map(_HYPOTHESIS.format, labels.in_words()))
            self._sequences_a_row = len(labels)
            stage = spec.stages[0].reading("head")
            self.steps = [
                Step(
                    partial(_Entailed, stage, self._hypotheses, entailment[0]),
                    networks=gpu_networks((stage,), None),
                )
            ]
        elif sorted(numbers) != list(range(len(self.labels))):
            raise UsageError(
                f"{spec.name} has the labels {listed(own)}, and --labels has others. Leave out --labels, and "
                "rename the model's with --label-map if you like."
            )
        else:
            self.steps = [
                *classifying_steps(spec, row_columns(texts_per_row)),
                Step.ready(partial(_classes, spec, numbers)),
            ]

    def identity(self) -> Any:
        return [self.spec.identity(), self._hypotheses]

    def description(self) -> list[str]:
        asked = [
            "It is asked which of these follows from each text:",
            *(f"  {line}" for line in self._hypotheses),
        ]
        return super().description() + (asked if self._hypotheses else [])

    @cached_property
    def _in_this_process(self) -> Transform:
        return chained(self.steps, "cpu" if self.engine().resources.gpus_per_worker == 0 else None)

    def ask(self, texts: pa.Table, deliver: Deliver, max_calls: int) -> None:
        engine, done = self.engine(), 0
        if isinstance(engine, LocalEngine) or len(texts) * self._sequences_a_row < _POOL_SEQUENCES:
            size = max(_SEQUENCES_A_BATCH // self._sequences_a_row, 1)
            tables: Any = (
                self._in_this_process(texts.slice(start, size)) for start in range(0, len(texts), size)
            )
        else:
            size = max(MODEL_BATCH_ROWS // self._sequences_a_row, 1)
            tables = engine.read(open_table(texts)).map(self.steps, len(texts), size).tables()
        for table in tables:
            deliver(range(done, done + len(table)), table["class"].to_pylist())
            done += len(table)


def _classes(spec: ClassifierSpec, numbers: np.ndarray, table: pa.Table) -> pa.Table:
    predicted = Predictions.of(spec, ModelOutputs.of(table))
    return pa.table({"class": np.where(predicted.missing, NO_LABEL, numbers[predicted.given])})


@dataclass(frozen=True)
class _Entailed:
    stage: Stage
    hypotheses: Sequence[str]
    entailment: int
    networks: Mapping[str, Forward]

    def __call__(self, table: pa.Table) -> pa.Table:
        texts = table["text"].take(np.repeat(np.arange(len(table)), len(self.hypotheses)))
        pairs = TextBatch(pa.table({"text": texts, "pair": list(self.hypotheses) * len(table)}))
        logits = self.stage.logits(pairs, self.networks[self.stage.name]).logits
        return pa.table({"class": logits[:, self.entailment].reshape(len(table), -1).argmax(axis=1)})
