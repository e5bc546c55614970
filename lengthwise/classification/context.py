"""What a stage is given while it is trained: the plan, the rows, and the earlier stages' answers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, arrow
from lengthwise.actors.labelled_rows import with_lengths
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.inference import gpu_networks
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.routing import HeldOut
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.sample import Sample
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.stages import stage_class, stage_module
from lengthwise.classification.stages.base import Stage, StageFit, StageOutput
from lengthwise.classification.task import Task
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.labels import match_spelling
from lengthwise.core.progress import Progress, TimeLeftNotice
from lengthwise.engines.base import Engine
from lengthwise.networks.remembering import RememberedOutputs
from lengthwise.networks.settings import CHECKPOINT_STEPS, TrainSettings
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.spec import ShortenerSpec
from lengthwise.shortening.steps import scoring_steps


@dataclass(frozen=True)
class TrainingPlan:
    """Everything that determines a trained classifier, apart from its rows."""

    settings: TrainSettings
    choices: ClassifierSettings
    shortener: ShortenerSpec | None = None
    checkpoint_steps: int = CHECKPOINT_STEPS
    keeps_fold_stages: bool = False  # whether each stage that cross-validates must give its `fold_stages`
    embedding_memory: RememberedOutputs | None = None  # shared by trainings on much the same rows

    @property
    def stages(self) -> list[type[Stage]]:
        return list(map(stage_class, self.choices.stage_names))

    @property
    def cross_validates(self) -> bool:
        """Whether every stage is evaluated by cross-validation, so that no row has to be held out."""
        return all(stage.cross_validates for stage in self.stages)

    @property
    def fine_tunes(self) -> bool:
        """Whether any stage fine-tunes `settings.model`."""
        return any(stage.fine_tunes for stage in self.stages)

    @property
    def depends_on_seed(self) -> bool:
        return any(stage.depends_on_seed for stage in self.stages)

    @property
    def takes_shortener(self) -> bool:
        """Whether the plan can train on shortened text. A cascade can't: it does its own shortening."""
        return len(self.stages) == 1 and self.stages[0].takes_shortener

    @property
    def passes_on_withheld_rows(self) -> bool:
        """Whether a row that would get no answer goes to the next stage. A budget leaves no room for that."""
        return self.choices.min_precision is not None and self.choices.budget in (None, 1)

    @property
    def model_options(self) -> list[str]:
        """The options that name the stages' pretrained models."""
        return [stage.model_option for stage in self.stages if stage.model_option]

    @property
    def max_training_length(self) -> int | None:
        """The number of tokens at which texts are truncated in training, or None if they aren't."""
        return None if self.shortener else self.stages[0].max_training_length(self.settings)

    def prepare(self) -> dict[str, Any]:
        """Fetch and check the pretrained models, and return what must be unchanged to resume the run."""
        settings = self.settings.stored()
        for stage in self.stages:
            settings |= stage.prepare(self.settings, self.choices)
        return {
            "settings": settings,
            "shortener": self.shortener and self.shortener.identity(),
            "choices": self.choices.model_dump(mode="json", exclude_defaults=True, exclude={"min_precision"}),
        }


@dataclass(frozen=True)
class TrainingContext:
    plan: TrainingPlan
    rows: LabelledRows
    task: Task
    objective: TrainingObjective
    sample: Sample
    engine: Engine
    progress: Progress
    workspace: Path  # for checkpoints
    earlier: tuple[Stage, ...] = ()
    held_out: HeldOut | None = None  # the earlier stages' held-out outputs; None for the first stage

    @property
    def out_of_scope_class(self) -> int | None:
        """The number of the class that the stages learn for the rows of `--out-of-scope-label`."""
        if (label := self.plan.choices.out_of_scope_label) is None:
            return None
        names = self.task.labels.names
        if (name := match_spelling([label], set(names))[0]) not in names:
            raise UsageError(
                f"No training row has the --out-of-scope-label {label!r}. They have {listed(names)}."
            )
        return names.index(name)

    def shortening_steps(self) -> list[Step]:
        """Return the steps after which `TextBatch.of` can shorten the rows as the plan says."""
        return [] if self.rows.is_scored else scoring_steps(self.plan.shortener, self.rows.columns)

    def lengths(self, tokenizer: Tokenizer, wanted: Mask) -> Ints:
        """Return the token count of each wanted sample row, special tokens included, and 0 for the rest."""
        lengths = np.zeros(len(wanted), np.int64)
        special = tokenizer.template(self.rows.texts_per_row).size
        if wanted.any():
            measure = partial(_lengths, tokenizer, self.rows.columns)
            for table in self.sample.select(wanted, self.engine).apply(measure).tables():
                lengths[table["index"].to_numpy()] = table["length"].to_numpy() + special
        return lengths

    def output(self, stage: Stage, wanted: Mask, progress_label: str) -> StageOutput:
        """Run a stage that has a network on the wanted rows of the sample."""
        if not (count := int(wanted.sum())):
            return StageOutput.without_network(np.zeros((0, len(self.task.labels))))
        self.progress.step(progress_label, count)
        build = partial(_RunStage, stage, self.rows.columns, self.plan.shortener)
        steps = [*self.shortening_steps(), Step(build, networks=gpu_networks((stage,), self.half))]
        tables = []
        for table in self.sample.select(wanted, self.engine).map(steps, count).tables():
            tables.append(table)
            self.progress.advance(len(table))
        whole = pa.concat_tables(tables)
        return StageOutput(arrow.matrix(whole["logits"]), whole["tokens"].to_numpy(), whole["cut"].to_numpy())

    @property
    def half(self) -> bool | None:
        """Whether to predict in half precision, or None for the device's default.

        Turning mixed precision off for training turns it off here too. Turning it on has no effect here.
        """
        return None if self.plan.settings.half else self.plan.settings.half

    def fit(self, stage: type[Stage]) -> StageFit:
        """Train a stage. If a later stage turns out to be slow, tell the user how to leave it out."""
        progress = self.progress
        if self.earlier:
            others = ",".join(name for name in self.plan.choices.stage_names if name != stage.name)
            advice = f"To leave out the {stage.title}, give --stages {others}. Ctrl-C saves the model so far."
            progress = TimeLeftNotice(progress, advice)
        return stage_module(stage.name).fit(replace(self, progress=progress))


def _lengths(tokenizer: Tokenizer, columns: Columns, table: pa.Table) -> pa.Table:
    return with_lengths(tokenizer, columns, table.select([*columns.text_inputs, "index"])).select(
        ["index", "length"]
    )


@dataclass(frozen=True)
class _RunStage:
    stage: Stage
    columns: Columns
    shortener: ShortenerSpec | None
    networks: Mapping[str, Forward]

    def __call__(self, table: pa.Table) -> pa.Table:
        batch = TextBatch.in_training(table, self.columns, self.shortener)
        output = self.stage.logits(batch, self.networks[self.stage.name])
        return pa.table({"logits": arrow.rows_of(output.logits), "tokens": output.tokens, "cut": output.cut})
