"""The interface that every stage of a classifier implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from lengthwise.actors import Forward
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.calibration import LogitCalibrator
from lengthwise.classification.explanations import ClauseScores
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.linear.model import LinearModel
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.settings import LongText, TrainSettings
from lengthwise.networks.tokenizer import Tokenizer

EVERY_ROW, NO_ROW = 1e9, -1e9  # thresholds past any margin

StageRecord = dict[str, Any]  # what a model's record says of a stage


@dataclass(frozen=True)
class StageOutput:
    """A stage's raw result for some rows."""

    logits: Floats
    tokens: Ints  # that its network read of each row
    cut: Mask  # the rows that were too long to be read in full
    similarity: Floats | None = None  # to the nearest training row, in a model that rejects unfamiliar rows

    @classmethod
    def without_network(cls, logits: Floats) -> Self:
        return cls(logits, np.zeros(len(logits), np.int64), np.zeros(len(logits), bool))


@dataclass(frozen=True)
class Candidate:
    """One way to use a trained stage, with its output for rows of the sample that it didn't learn from."""

    stage: "Stage"
    rows: Ints  # their indices in the sample
    output: StageOutput
    eval_mask: Mask  # the sample rows to evaluate it on, chosen without regard to their margins
    limit: float = EVERY_ROW  # every evaluation row whose margin is below it is among `rows`
    lengths: Ints | None = None  # of each evaluation row of the sample, whole, in this stage's tokens
    is_balanced: bool = False  # whether class weights have made the class priors uniform
    min_threshold: float | None = None  # if given, the stage is kept, and reads the rows below this margin


@dataclass(frozen=True)
class StageFit:
    """The result of training a stage: the candidates to choose from, and what to report."""

    candidates: Sequence[Candidate]
    figures: Mapping[str, Any] = field(default_factory=dict)  # for the result of `train`
    summary: Sequence[str] = ()
    history: Mapping[str, Any] | None = None  # of fine-tuning
    fold_stages: Sequence["Stage"] = ()  # by fold, the stage as it was fitted without that fold's rows


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One model in a classifier.

    It reads the rows whose margin so far is below its `threshold`, and its `calibrator` combines its logits
    with the earlier ones.

    Code outside a stage never checks which stage it has. It uses what the stage declares here.
    """

    name: ClassVar[str]
    title: ClassVar[str]  # as in "the linear model"
    has_network: ClassVar[bool] = False
    cost: ClassVar[float] = 1  # of a byte of text, where shortening's is 1; it decides when Ray is started
    model_option: ClassVar[str | None] = None  # the option that names its pretrained model
    cross_validates: ClassVar[bool] = True  # or else it is fitted once, and evaluated on validation rows
    fine_tunes: ClassVar[bool] = False  # whether it fine-tunes the model that `TrainSettings` names
    depends_on_seed: ClassVar[bool] = False
    finds_unfamiliar_rows: ClassVar[bool] = False  # whether it can give a `similarity`
    takes_shortener: ClassVar[bool] = False  # whether it can be trained on texts that a shortener has cut

    threshold: float = EVERY_ROW
    calibrator: LogitCalibrator = field(default_factory=LogitCalibrator)

    @classmethod
    def prepare(cls, settings: TrainSettings, choices: ClassifierSettings) -> dict[str, Any]:
        """Fetch and check any pretrained model, and return what must be unchanged to resume the run."""
        return {}

    @classmethod
    def max_training_length(cls, settings: TrainSettings) -> int | None:
        """Return the number of tokens at which texts are truncated in training, or None if they aren't."""
        return None

    @classmethod
    @abstractmethod
    def load(cls, folder: ModelFolder, entry: StageRecord, earlier: Sequence["Stage"]) -> Self:
        """Open what `save` or `export` wrote. The caller restores the threshold and the calibrator."""

    @abstractmethod
    def save(self, folder: Path) -> StageRecord: ...

    def export(self, folder: Path) -> StageRecord:
        """Save it in a form that predicts without torch."""
        return self.save(folder)

    @abstractmethod
    def digest(self) -> str:
        """Return a short fingerprint of the weights."""

    @abstractmethod
    def logits(self, batch: TextBatch, forward: Forward) -> StageOutput:
        """Return the batch's raw logits. `forward` runs this stage's `network`, wherever it is loaded."""

    def logits_of_one(self, text: str, pair: str | None) -> Floats | None:
        """Return one row's logits without building a batch, or None if the stage has no such fast path."""
        return None

    @abstractmethod
    def explain(self, batch: TextBatch, forward: Forward) -> ClauseScores: ...

    def network(self, half: bool | None) -> Callable[[str | None], Forward] | None:
        """Return a function that loads this stage's network on a device, if it has one."""
        return None

    @property
    def uses_gpus(self) -> bool:
        return False

    @property
    def gains_by_export(self) -> bool:
        """Whether an exported copy would be faster on a CPU."""
        return self.uses_gpus

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The tokenizer of this stage's network, if it has one."""
        return None

    @property
    def linear_model(self) -> LinearModel | None:
        """A model whose evidence a later stage can use to pick the clauses that it reads."""
        return None

    def work(self, characters: int, texts_per_row: int, explain: bool) -> float:
        """Estimate, generously, the tokens that its network reads for a row of this size."""
        return 0

    def reading(self, long_text: LongText | None = None, whole_text: bool = False) -> Self:
        """Return the stage with another way to read long texts, or with its shortening turned off."""
        return self

    def cut_note(self) -> str:
        """Return the end of the warning "N of M rows are ...", about the rows that were truncated."""
        return "too long to be read in full."

    def figures(self) -> dict[str, Any]:
        """Return what was chosen for this stage, for the result of `train`."""
        return {}

    def notes(self) -> list[str]:
        """Return what was chosen for this stage as sentences, for the summary and the model card."""
        return []
