"""Out-of-fold scores: each row is scored by models that saw neither it, its copies nor its group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.calibration import LogitCalibrator, fit_calibrator
from lengthwise.classification.context import TrainingContext, TrainingPlan
from lengthwise.classification.decision import Decision
from lengthwise.classification.evaluation.metrics import sigmoid
from lengthwise.classification.inference import no_network
from lengthwise.classification.regression.task import Regression
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.stages.base import Stage, StageFit
from lengthwise.classification.task import Floats, Task
from lengthwise.classification.training import train_classifier
from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.columns import Columns
from lengthwise.core.progress import Progress
from lengthwise.core.scratch import scratch_folder
from lengthwise.engines.base import Engine, Rows
from lengthwise.jobs.templates import template_hashes
from lengthwise.linear.folds import hash_folds
from lengthwise.linear.hashing import text_hashes

DISPUTED_CHANCE = 0.01  # a number is disputed if so large an error is less likely

_MEDIANS_A_DEVIATION = 1.4826  # of the absolute values of a normal distribution
_HASHED = pa.schema({"hash": pa.int64(), "fold": pa.int8()})
_MAX_CALIBRATION_ROWS = 20_000
_NOISE_ROUNDS = 6
_INITIAL_NOISE = 0.05  # the first guess at the share of labels that have nothing to do with their text


@dataclass(frozen=True)
class ByText:
    """Values that are looked up by the hash of a row's text, which its copies share."""

    hashes: Ints  # in rising order
    values: np.ndarray

    @classmethod
    def of(cls, hashes: Ints, values: np.ndarray) -> Self:
        distinct, firsts = np.unique(hashes, return_index=True)
        return cls(distinct, values[firsts])

    def fill(self, hashes: Ints, out: np.ndarray) -> Mask:
        """Write the known values into `out`, and return a mask of the rows that have one."""
        indices = self.hashes.searchsorted(hashes)
        is_known = indices < len(self.hashes)
        is_known[is_known] = self.hashes[indices[is_known]] == hashes[is_known]
        out[is_known] = self.values[indices[is_known]]
        return is_known


@dataclass(frozen=True)
class CrossFitted:
    """The fold models of several stages, and the calibrator that combines them.

    Unlike in a cascade, every stage reads every row, since a wrong label is no likelier where a model is
    unsure.
    """

    task: Task
    decision: Decision
    calibrator: LogitCalibrator
    fold_stages: Sequence[Sequence[Stage]]  # by stage, then by the fold that was left out
    known_logits: Mapping[str, ByText]  # by stage, so that no network reads a row twice
    grouped_folds: ByText  # of the rows whose fold is their group's, and not their own text's
    typical_error: float  # of a regressor, as a standard deviation

    @classmethod
    def train(cls, plan: TrainingPlan, rows: LabelledRows, engine: Engine, progress: Progress) -> Self:
        """Train each of the plan's stages as `train` would by itself."""
        fits: list[StageFit] = []
        for name in plan.choices.stage_names:
            alone = replace(plan, choices=plan.choices.changed(stages=[name]), keeps_fold_stages=True)
            with scratch_folder() as workspace:
                trained = train_classifier(alone, rows, engine, progress, workspace)
            fits += filter(None, [trained.reports[0].fit])
        context = trained.context
        hashes, _ = _hashes_and_folds(context.sample.rows, rows.columns, only_grouped=False)
        known_logits = {
            candidate.stage.name: ByText.of(hashes[candidate.rows], candidate.output.logits)
            for candidate in (fit.candidates[0] for fit in fits)
            if candidate.stage.has_network
        }
        calibrator, decision = _calibrated(fits, context)
        grouped_folds = ByText.of(*_hashes_and_folds(rows.held, rows.columns, only_grouped=True))
        fold_stages, task = [fit.fold_stages for fit in fits], context.task
        return cls(
            task,
            decision,
            calibrator,
            fold_stages,
            known_logits,
            grouped_folds,
            _typical_error(fits, context, calibrator),
        )

    def label_scores(self, probabilities: Floats, y_true: np.ndarray) -> Floats:
        """Return each label's probability. For a number, that is the chance of so large an error."""
        task = (
            replace(self.task, scale=self.typical_error) if isinstance(self.task, Regression) else self.task
        )
        return task.label_scores(probabilities, y_true)

    def is_disputed(self, probabilities: Floats, y_true: np.ndarray) -> Mask:
        if self.task.is_regression:
            return self.label_scores(probabilities, y_true) < DISPUTED_CHANCE
        return ~self.task.is_right(y_true, self.decision.predictions(probabilities))

    def probabilities(self, batch: TextBatch, networks: Mapping[str, Forward]) -> Floats:
        """Return each row's out-of-fold probabilities, or NaN for a row without text."""
        hashes, is_blank = text_hashes(*batch.utf8), batch.is_blank
        self.grouped_folds.fill(hashes, folds := hash_folds(template_hashes(*batch.utf8, hashes)))
        logits = np.zeros((len(self.fold_stages), len(batch), len(self.task.labels)))
        for stages, out in zip(self.fold_stages, logits, strict=True):
            name, is_pending = stages[0].name, ~is_blank
            if name in self.known_logits:
                is_pending &= ~self.known_logits[name].fill(hashes, out)
            for fold, stage in enumerate(stages):
                if len(rows := np.flatnonzero(is_pending & (folds == fold))):
                    out[rows] = stage.logits(batch.take(rows), networks.get(name, no_network)).logits
        probabilities = self.task.probabilities(self.calibrator(*logits))
        probabilities[is_blank] = np.nan
        return probabilities


def _scored_by_all(fits: Sequence[StageFit], context: TrainingContext) -> tuple[list[Floats], np.ndarray]:
    """Return each stage's logits for the rows that all have scored, and those rows' targets."""
    sample, candidates = context.sample, [fit.candidates[0] for fit in fits]
    eval_mask = reduce(np.logical_and, (candidate.eval_mask for candidate in candidates), sample.is_known)
    eval_mask = sample.at_most(_MAX_CALIBRATION_ROWS, eval_mask)
    logits = [candidate.output.logits[eval_mask[candidate.rows]] for candidate in candidates]
    return logits, sample.y_true[eval_mask]


def _typical_error(fits: Sequence[StageFit], context: TrainingContext, calibrator: LogitCalibrator) -> float:
    """Go by the median error, which wrong labels hardly move."""
    if not isinstance(task := context.task, Regression):
        return 0
    logits, y_true = _scored_by_all(fits, context)
    errors = np.abs(task.probabilities(calibrator(*logits))[:, 0] - y_true)
    return (
        max(_MEDIANS_A_DEVIATION * float(np.median(errors)), task.scale / 100) if len(errors) else task.scale
    )


def _calibrated(fits: Sequence[StageFit], context: TrainingContext) -> tuple[LogitCalibrator, Decision]:
    """Fit the calibrator that combines the stages, and the decision, on the rows that all have scored.

    Wrong labels have a high loss, which would flatten the probabilities. So a share of the labels is assumed
    to be random noise, and expectation-maximisation weights each row by the probability that its label is
    clean.
    """
    task, objective = context.task, context.objective
    logits, y_true = _scored_by_all(fits, context)
    calibrator = LogitCalibrator([1 / len(logits)] * len(logits))
    if task.is_regression:
        return fit_calibrator(logits, y_true, np.ones(len(y_true)), task, objective)[0], task.decision_type()
    shares = (task.flags(y_true).sum(axis=0) + 0.5) / (len(y_true) + 1)
    prior_logits = np.log(shares / (1 - shares) if task.is_multi_label else shares)
    random_losses = task.losses(np.broadcast_to(prior_logits, logits[0].shape), y_true)
    noise = _INITIAL_NOISE
    for _ in range(_NOISE_ROUNDS if len(y_true) else 0):
        clean_probability = sigmoid(
            random_losses - task.losses(calibrator(*logits), y_true) + np.log((1 - noise) / noise)
        )
        noise = (np.sum(1 - clean_probability) + 1) / (len(y_true) + 1 / _INITIAL_NOISE)
        calibrator, _ = fit_calibrator(logits, y_true, clean_probability, task, objective)

    def score_fn(predictions: np.ndarray) -> float:
        return task.metric(y_true, predictions, objective.metric, np.ones(len(y_true)))

    return calibrator, task.decision_type.tuned(task.probabilities(calibrator(*logits)), score_fn, objective)


def _hashes_and_folds(rows: Rows, columns: Columns, only_grouped: bool) -> tuple[Ints, Ints]:
    """Return the rows' text hashes and folds. `only_grouped` keeps those whose group decided their fold."""
    tables = list(rows.map_batches(partial(_hashed, columns, only_grouped)).tables())
    whole = pa.concat_tables([_HASHED.empty_table(), *tables])
    return whole["hash"].to_numpy(), whole["fold"].to_numpy()


def _hashed(columns: Columns, only_grouped: bool, table: pa.Table) -> pa.Table:
    texts = TextBatch.of(table, columns).utf8
    hashes, folds = text_hashes(*texts), table["fold"].to_numpy()
    hashed = pa.table([hashes, folds], schema=_HASHED)
    return hashed.filter(folds != hash_folds(template_hashes(*texts, hashes))) if only_grouped else hashed
