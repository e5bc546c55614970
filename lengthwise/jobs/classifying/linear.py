"""Training the linear model, alone or with the transformer that makes it a cascade."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.actors.encoding import class_numbers
from lengthwise.actors.labelled_rows import PART_NAMES, TRAIN, VALIDATION, count_labels, only_part
from lengthwise.actors.linear import LINEAR_LOGITS, READING, CrossScore, EncodeHardRows, TryReadings
from lengthwise.core.errors import UsageError
from lengthwise.core.training_settings import ClassifierSettings
from lengthwise.engines.base import Rows
from lengthwise.jobs.common.fine_tuning import Pretrained, train_network
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.shorten import fit_on_features
from lengthwise.methods.classifying.calibration import TrainingObjective
from lengthwise.methods.classifying.cascade import Cascade, Curriculum, affordable_threshold, choose_cascade
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.linear.fitting import Fitted

_SAMPLE_ROWS = 20_000  # that plan the training, or choose the cascade


def fit_linear_model(run: Run, rows: LabelledRows, goal: TrainingObjective) -> tuple[Fitted, float]:
    """Also gives the seconds that it took."""
    started, total = time.perf_counter(), rows.rows["training"]
    fitted = fit_on_features(rows.part(TRAIN), rows.columns, run.progress, total, rows.labels, goal)
    return fitted, time.perf_counter() - started


def described(rows: LabelledRows, fitted: Fitted) -> Description:
    return Description("", "", rows.labels, False, None, None, rows.sides, linear=fitted.model)


@dataclass(frozen=True)
class CascadeTraining:
    """The linear model is fitted, and the transformer's rows are ready."""

    rows: LabelledRows
    pretrained: Pretrained
    choices: ClassifierSettings
    fitted: Fitted
    curriculum: Curriculum
    validation: Rows  # with their linear logits
    hard: Rows
    hard_counts: list[Counter[str]]  # by part

    @classmethod
    def prepare(
        cls, run: Run, rows: LabelledRows, pretrained: Pretrained, choices: ClassifierSettings, fitted: Fitted
    ) -> "CascadeTraining":
        sizes, encoder, shared = rows.rows, pretrained.encoder, run.engine.shared(fitted)
        total = sizes["training"] + sizes["validation"]
        run.progress.step("Finding the hard rows", total)
        scored = rows.held.apply(CrossScore(shared, rows.columns)).materialize(run.progress)
        sample = _gathered(_sample(scored, TRAIN, sizes["training"]))
        curriculum = Curriculum.plan(
            arrow.matrix(sample[LINEAR_LOGITS]),
            _whole_lengths(sample, pretrained, rows),
            sizes["training"],
            choices.share,
            encoder.max_length,
        )
        run.progress.step("Shortening the hard rows")
        hard = scored.apply(EncodeHardRows(curriculum, encoder, shared, rows.columns)).materialize(
            run.progress
        )
        counts: list[Counter[str]] = [Counter() for _ in PART_NAMES]
        for table in hard.map_batches(count_labels).tables():
            for entry in table.to_pylist():
                counts[entry["part"]][entry["label"]] += entry["rows"]
        validation = _sample(scored, VALIDATION, sizes["validation"])
        return cls(rows, pretrained, choices, fitted, curriculum, validation, hard, counts)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: counts.total() for name, counts in zip(PART_NAMES, self.hard_counts, strict=True)}

    def train(self, run: Run, workspace: Path, goal: TrainingObjective) -> tuple[Description, dict[str, Any]]:
        """Gives the model and the history. If the transformer adds nothing, the model is the linear one."""
        labels = self.rows.labels
        hard_rows = [max(self.hard_counts[TRAIN][label], 1) for label in labels]
        own_goal = TrainingObjective.of(hard_rows, self.choices.class_weight, goal.metric)
        load = self.pretrained.loader(labels, own_goal)
        run.progress.step("Shuffling the hard rows", sum(self.sizes.values()))
        weights, history = train_network(
            run, workspace, self.hard, self.sizes, labels, self.pretrained.settings, load, own_goal
        )
        linear = described(self.rows, self.fitted)
        model = replace(linear, model=str(weights), encoder=self.pretrained.encoder)
        if (cascade := self._choose(run, model, goal)) is None:
            return linear, history
        return replace(model, cascade=cascade), history

    def _choose(self, run: Run, model: Description, goal: TrainingObjective) -> Cascade | None:
        held_out = _gathered(self.validation)
        linear, lengths = (
            arrow.matrix(held_out[LINEAR_LOGITS]),
            _whole_lengths(held_out, self.pretrained, self.rows),
        )
        thresholds = {
            reading: affordable_threshold(linear, lengths, reading.tokens, self.choices.share)
            for reading in self.curriculum.readings
        }
        run.progress.step("Trying ways to read the hard validation rows", unit="readings")
        step, tables = Step(partial(TryReadings, model, thresholds, self.rows.columns), has_model=True), []
        for table in self.validation.map([step], len(held_out)).tables():
            tables.append(table)
            run.progress.advance(len(table))
        if not tables:
            return None
        tried = pa.concat_tables(tables).sort_by("key")
        trials = {
            reading: (threshold, arrow.matrix(tried["logits"].filter(tried[READING].to_numpy() == number)))
            for number, (reading, threshold) in enumerate(thresholds.items())
        }
        return choose_cascade(linear, class_numbers(held_out, self.rows.labels), trials, goal)


def require_validation(rows: LabelledRows) -> None:
    if not rows.rows["validation"]:
        raise UsageError(
            "A cascade is chosen on validation rows, and there are none. Give --validation FILE, or more "
            "rows and a --validation-share."
        )


def _sample(scored: Rows, part: int, rows: int) -> Rows:
    return scored.map_batches(partial(_sampled, part, _SAMPLE_ROWS / rows))


def _sampled(part: int, share: float, table: pa.Table) -> pa.Table:
    own = only_part(part, table)
    return own.filter(own["key"].to_numpy() / 2**63 <= share)


def _gathered(rows: Rows) -> pa.Table:
    return pa.concat_tables(rows.map_batches(_without_texts).tables()).sort_by("key")


def _without_texts(table: pa.Table) -> pa.Table:
    return table.select(["key", "label", "length", LINEAR_LOGITS])


def _whole_lengths(table: pa.Table, pretrained: Pretrained, rows: LabelledRows) -> np.ndarray:
    return table["length"].to_numpy() + pretrained.encoder.tokenizer.template(rows.sides).size
