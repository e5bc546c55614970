"""Choosing on held-out rows which rows a stage reads, how it is calibrated, and whether it is kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lengthwise.classification.calibration import LogitCalibrator, fit_calibrator
from lengthwise.classification.decision import Decision
from lengthwise.classification.inference import ModelOutputs
from lengthwise.classification.objective import TrainingObjective
from lengthwise.classification.sample import Sample
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.base import EVERY_ROW, NO_ROW, Candidate, Stage
from lengthwise.classification.task import Floats, Task
from lengthwise.core.arrays import Ints, Mask

TOLERANCE = 0.005  # how much of the metric `--budget auto` may give up to lower the cost

_ONE_SIDED_Z = 1.645  # standard errors, for a one-sided 95% confidence bound
_MIN_GAIN = 3.0  # in log-likelihood; chance gives a useless stage more in about 1 trial of 100
_SHARES_TRIED = (0.7, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)  # of the rows that a stage could read
_MAX_EVAL_LOGITS = 2**20


@dataclass(frozen=True)
class HeldOut:
    """The held-out outputs of the stages so far. Arrays are indexed by row of the sample."""

    logits: Floats
    answered_by: Ints
    tokens: Ints
    cut: Mask
    is_scored: Mask  # the rows that have logits at all, since a costly first stage scores only some
    eval_mask: Mask
    decision: Decision
    lengths: Ints | None = None  # whole, in the last stage's tokens
    similarity: Floats | None = None  # as a stage gave it

    def answers(self, spec: ClassifierSpec) -> ModelOutputs:
        """Return the outputs for the evaluation rows."""
        rows = self.eval_mask
        similarity = None if self.similarity is None else self.similarity[rows]
        return ModelOutputs.from_logits(
            spec, self.logits[rows], similarity, self.answered_by[rows], self.tokens[rows], self.cut[rows]
        )


@dataclass(frozen=True)
class _Option:
    """One way to add a stage (a candidate, a threshold and a calibrator), with its held-out results."""

    candidate: Candidate
    threshold: float
    calibrator: LogitCalibrator
    metric: float
    is_right: Mask
    likelihood_gain: float = 0
    tokens: int = 0


@dataclass(frozen=True)
class Router:
    """Calibrates each stage, and chooses the margin below which rows are routed to it."""

    task: Task
    objective: TrainingObjective
    sample: Sample

    def first(self, candidate: Candidate) -> tuple[Stage, HeldOut]:
        """Calibrate the stage that reads every row."""
        count = len(self.sample)
        classes = len(self.task.labels)
        eval_mask = self.sample.eval_mask & candidate.eval_mask
        tuning = (eval_mask & self.sample.is_known)[candidate.rows]
        rows = candidate.rows[tuning]
        calibrator, _ = self._calibrate([candidate.output.logits[tuning]], rows, candidate.is_balanced)
        zeros = np.zeros(count, np.int64)
        no_rows = np.zeros(count, bool)
        is_scored = np.isin(np.arange(count), candidate.rows)
        empty = HeldOut(
            np.zeros((count, classes)), zeros, zeros, no_rows, is_scored, eval_mask, self.task.decision_type()
        )
        return self.applied(empty, 0, candidate, EVERY_ROW, calibrator)

    def later(
        self, before: HeldOut, number: int, candidates: Sequence[Candidate], tolerance: float | None
    ) -> tuple[Stage, HeldOut] | None:
        """Choose a later stage's candidate, threshold and calibrator, or return None if it adds nothing.

        With a `tolerance`, take the cheapest option whose metric is within it of the best. Otherwise take the
        best.
        """
        eval_mask = before.eval_mask & candidates[0].eval_mask & self.sample.is_known
        eval_mask = self.sample.at_most(max(20_000, _MAX_EVAL_LOGITS // len(self.task.labels)), eval_mask)
        if not eval_mask.any():
            return None
        without = _Option(
            candidates[0], NO_ROW, LogitCalibrator(), *self._evaluate(before.logits[eval_mask], eval_mask)
        )
        is_needed = candidates[0].min_threshold is not None
        # The likelihood tells a real gain from luck with far fewer rows than the metric needs.
        options = [
            option
            for candidate in candidates
            for option in self._options(before.logits, candidate, eval_mask)
            if is_needed or (option.metric > without.metric and option.likelihood_gain > _MIN_GAIN)
        ]
        if not options:
            return None
        chosen = best = max(
            options, key=lambda option: option.metric * eval_mask.sum() + option.likelihood_gain
        )
        if tolerance is not None:
            nearly_best = [
                option
                for option in (options if is_needed else [without, *options])
                if _shortfall(option, best) <= tolerance
            ]
            chosen = min(nearly_best, key=lambda option: (option.tokens, -option.metric))
        if chosen is without:
            return None
        return self.applied(before, number, chosen.candidate, chosen.threshold, chosen.calibrator)

    def could_help(self, before: HeldOut, candidate: Candidate) -> bool:
        """Return whether a stage improves the held-out log loss at all, ignoring its cost."""
        is_evaluated = (before.eval_mask & candidate.eval_mask & self.sample.is_known)[candidate.rows]
        rows = candidate.rows[is_evaluated]
        both = [before.logits[rows], candidate.output.logits[is_evaluated]]
        return self._calibrate(both[:1], rows)[1] - self._calibrate(both, rows)[1] > _MIN_GAIN

    def _options(self, logits: Floats, candidate: Candidate, eval_mask: Mask) -> Iterator[_Option]:
        margins = self.task.margins(logits[candidate.rows])
        could_read = eval_mask[candidate.rows] & (margins < candidate.limit)
        if not could_read.any():
            return
        thresholds = [candidate.limit, *np.quantile(margins[could_read], _SHARES_TRIED).tolist()]
        if candidate.min_threshold is not None:
            thresholds = list(
                dict.fromkeys(max(threshold, candidate.min_threshold) for threshold in thresholds)
            )
        for threshold in thresholds:
            if not (is_read := could_read & (margins < threshold)).any():
                continue
            rows = candidate.rows[is_read]
            both = [logits[rows], candidate.output.logits[is_read]]
            calibrator, loss = self._calibrate(both, rows)
            combined = logits[eval_mask]
            combined[np.cumsum(eval_mask)[rows] - 1] = calibrator(*both)
            gain = self._calibrate(both[:1], rows)[1] - loss
            tokens = int(candidate.output.tokens[is_read].sum())
            yield _Option(
                candidate, threshold, calibrator, *self._evaluate(combined, eval_mask), gain, tokens
            )

    def _calibrate(
        self, logits: list[Floats], rows: Ints, is_balanced: bool = False
    ) -> tuple[LogitCalibrator, float]:
        sample = self.sample
        return fit_calibrator(
            logits, sample.y_true[rows], sample.weights[rows], self.task, self.objective, is_balanced
        )

    def _evaluate(self, logits: Floats, rows: Mask) -> tuple[float, Mask]:
        """Return the metric of these rows under a decision tuned on them, and which rows are right."""
        probabilities = self.task.probabilities(logits)
        y_true = self.sample.y_true[rows]
        predictions = self._decision(probabilities, rows).predictions(probabilities)
        metric = self.task.metric(y_true, predictions, self.objective.metric, self.sample.weights[rows])
        return metric, self.task.is_right(y_true, predictions)

    def _decision(self, probabilities: Floats, rows: Mask) -> Decision:
        y_true = self.sample.y_true[rows]
        weights = self.sample.weights[rows]
        objective = self.objective
        return self.task.decision_type.tuned(
            probabilities,
            lambda answers: self.task.metric(y_true, answers, objective.metric, weights),
            objective,
        )

    def applied(
        self,
        before: HeldOut,
        number: int,
        candidate: Candidate,
        threshold: float,
        calibrator: LogitCalibrator,
        passed_on: Mask | None = None,
    ) -> tuple[Stage, HeldOut]:
        """Return the stage with its threshold and calibrator, and the held-out outputs after it.

        A row that would be routed to the stage but has no output from it keeps its logits. Such a row is
        never an evaluation row. The rows in `passed_on` are read whatever their margin.
        """
        is_read = self.task.margins(before.logits[candidate.rows]) < threshold
        if passed_on is not None:
            is_read |= passed_on[candidate.rows]
        output = candidate.output
        rows = candidate.rows[is_read]
        logits, answered_by, tokens, cut = map(
            np.copy, (before.logits, before.answered_by, before.tokens, before.cut)
        )
        logits[rows] = (
            calibrator(logits[rows], output.logits[is_read]) if number else calibrator(output.logits[is_read])
        )
        answered_by[rows] = number
        tokens[rows] = output.tokens[is_read]
        cut[rows] = output.cut[is_read]
        similarity = before.similarity
        if output.similarity is not None:
            similarity = np.ones(len(logits))
            similarity[rows] = output.similarity[is_read]
        eval_mask = before.eval_mask & candidate.eval_mask
        tuning = self.sample.at_most(
            max(20_000, _MAX_EVAL_LOGITS // logits.shape[1]), eval_mask & self.sample.is_known
        )
        decision = self._decision(self.task.probabilities(logits[tuning]), tuning)
        after = HeldOut(
            logits,
            answered_by,
            tokens,
            cut,
            before.is_scored,
            eval_mask,
            decision,
            candidate.lengths,
            similarity,
        )
        return replace(candidate.stage, threshold=float(threshold), calibrator=calibrator), after


def _shortfall(option: _Option, best: _Option) -> float:
    """Return an upper bound on how far an option's metric may fall below the best one's on new rows."""
    noise = np.sqrt((option.is_right != best.is_right).sum()) / len(best.is_right)
    return best.metric - option.metric + _ONE_SIDED_Z * noise


def threshold_after(margins: Floats, rows: int) -> float:
    """Return the threshold that has the `rows` smallest margins below it."""
    return float(np.append(np.sort(margins), EVERY_ROW)[min(rows, len(margins))]) if rows else NO_ROW


def affordable_threshold(margins: Floats, lengths: Ints, max_tokens: int, budget: float) -> float:
    """Return the highest threshold under which a stage reads at most `budget` of such rows' tokens."""
    whole = lengths[np.argsort(margins, kind="stable")].astype(np.float64)
    read = np.minimum(whole, max_tokens)
    shares = np.cumsum(read) / whole.sum()
    squares = np.cumsum(read**2) - 2 * shares * np.cumsum(read * whole) + shares**2 * np.square(whole).sum()
    noise = np.sqrt(squares.clip(0)) / whole.sum()
    affordable = np.flatnonzero(np.minimum(shares + _ONE_SIDED_Z * noise, 1) <= budget)
    return threshold_after(margins, affordable[-1] + 1 if len(affordable) else 0)


def threshold_for_errors(margins: Floats, share: float) -> float:
    """Return the threshold below which that share of the errors is expected to lie."""
    errors = np.cumsum(np.exp(-np.logaddexp(0, np.sort(margins))))
    return threshold_after(margins, int(np.searchsorted(errors, share * errors[-1])) + 1)
