"""What a stage is given while it is trained: the plan, the rows, and the earlier stages' answers."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, arrow
from lengthwise.actors.labelled_rows import with_lengths
from lengthwise.actors.shortening import scoring_steps
from lengthwise.classification.batch import Batch
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.remembering import RememberingForward
from lengthwise.classification.routing import HeldOut
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.running import gpu_networks
from lengthwise.classification.sample import Sample
from lengthwise.classification.stages import stage_class
from lengthwise.classification.stages.base import Output, Stage
from lengthwise.classification.task import Task
from lengthwise.core.columns import Columns
from lengthwise.core.progress import Progress
from lengthwise.core.training_settings import CHECKPOINT_STEPS, ClassifierSettings, TrainSettings
from lengthwise.engines.base import Engine
from lengthwise.methods.devices import usable_gpus
from lengthwise.methods.linear.model import LinearModel
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.methods.tokens import Ints, Mask

_LONG_SECONDS = 60
_SHARE_OF_PEAK = 0.6  # of a plain matrix product's speed, which a network reaches


@dataclass(frozen=True)
class TrainingPlan:
    """All that decides a trained classifier, besides its rows."""

    settings: TrainSettings
    choices: ClassifierSettings
    shortener: ShortenerSpec | None = None
    checkpoint_steps: int = CHECKPOINT_STEPS
    keeps_fold_stages: bool = False  # whether each stage that cross-validates must give its `fold_stages`

    @property
    def stages(self) -> list[type[Stage]]:
        return list(map(stage_class, self.choices.stage_names))

    @property
    def needs_validation_rows(self) -> bool:
        return any(stage.needs_validation_rows for stage in self.stages)

    def prepare(self) -> dict[str, Any]:
        """Fetch and check the pretrained models. Give what a run must share with this one to be continued."""
        settings = self.settings.stored()
        for stage in self.stages:
            settings |= stage.prepare(self)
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
    held_out: HeldOut | None = None  # what those make of the sample; None before the first
    fold_models: LinearModel | None = None

    def shortening_steps(self) -> list[Step]:
        """Give the steps after which `Batch.of` can shorten the rows as the plan says."""
        return [] if self.rows.is_scored else scoring_steps(self.plan.shortener, self.rows.columns)

    def lengths(self, tokenizer: Tokenizer, wanted: Mask) -> Ints:
        """Measure the wanted rows of the sample, whole and with their special tokens. The others get 0."""
        lengths = np.zeros(len(wanted), np.int64)
        special = tokenizer.template(self.rows.sides).size
        if wanted.any():
            measure = partial(_lengths, tokenizer, self.rows.columns)
            for table in self.sample.select(wanted, self.engine).apply(measure).tables():
                lengths[table["place"].to_numpy()] = table["length"].to_numpy() + special
        return lengths

    def outputs(self, stages: Sequence[Stage], wanted: Sequence[Mask], doing: str) -> list[Output]:
        """Run some stages that share one network, each on its wanted rows of the sample, in one pass."""
        anywhere = np.any(wanted, axis=0)
        tables = []
        if anywhere.any():
            self.progress.step(doing, int(np.sum(wanted)))
            shared = self.engine.shared(np.array(wanted))
            build = partial(_RunStages, stages, shared, self.rows.columns, self.plan.shortener)
            steps = [*self.shortening_steps(), Step(build, networks=gpu_networks((stages[0],), self.half))]
            for table in self.sample.select(anywhere, self.engine).map(steps, int(anywhere.sum())).tables():
                tables.append(table)
                self.progress.advance(len(table))
        if not tables:
            return [Output.without_network(np.zeros((0, len(self.task.labels))))] * len(stages)
        whole = pa.concat_tables(tables)
        parts = [whole.filter(whole["stage"].to_numpy() == number) for number in range(len(stages))]
        return [
            Output(arrow.matrix(part["logits"]), part["tokens"].to_numpy(), part["cut"].to_numpy())
            for part in parts
        ]

    @property
    def half(self) -> bool | None:
        """The precision to predict in.

        Mixed precision in training says nothing of it, unless it is turned off.
        """
        return None if self.plan.settings.half else self.plan.settings.half

    def say_if_long(self, stage: type[Stage], operations: float, doing: str = "Training") -> None:
        """Before a later stage's work of so many floating-point operations, say how long it takes."""
        if not self.earlier or usable_gpus():
            return
        if (seconds := operations / (_SHARE_OF_PEAK * _operations_a_second())) < _LONG_SECONDS:
            return
        duration = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
        names = self.plan.choices.stage_names
        self.progress.notice(
            f"{doing} the {stage.title} may take {duration} on this machine's cores. To leave it "
            f"out, give --stages {','.join(name for name in names if name != stage.name)}. Ctrl-C saves the "
            "model so far."
        )


def _operations_a_second() -> float:
    matrix = np.ones((768, 768), np.float32)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * 768**3 / min(times)


def _lengths(tokenizer: Tokenizer, columns: Columns, table: pa.Table) -> pa.Table:
    return with_lengths(tokenizer, columns, table.select([*columns.sides, "place"])).select(
        ["place", "length"]
    )


@dataclass(frozen=True)
class _RunStages:
    stages: Sequence[Stage]
    wanted: Callable[[], Mask]  # stage by place in the sample
    columns: Columns
    shortener: ShortenerSpec | None
    networks: Mapping[str, Forward]

    def __call__(self, table: pa.Table) -> pa.Table:
        batch = Batch.in_training(table, self.columns, self.shortener)
        wanted = self.wanted()[:, table["place"].to_numpy()]
        forward = self.networks[self.stages[0].name]
        if len(self.stages) > 1:
            forward = RememberingForward(forward)  # a short row is the same in several views
        parts = []
        for number, stage in enumerate(self.stages):
            if len(rows := np.flatnonzero(wanted[number])):
                output = stage.logits(batch.take(rows), forward)
                columns = {"logits": arrow.rows_of(output.logits), "tokens": output.tokens, "cut": output.cut}
                parts.append(pa.table({"stage": np.full(len(rows), number), **columns}))
        return pa.concat_tables(parts)
